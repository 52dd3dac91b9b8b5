"""systemd units for a site: the service, and the monitoring and retraining schedules of a workspace."""

import os
import secrets
import sys
from dataclasses import dataclass
from pathlib import Path

from emberwatch.errors import EmberwatchError
from emberwatch.utils.files import write_atomically

SERVICE_UNIT = "emberwatch.service"
SCHEDULE_UNIT = "emberwatch-schedule.service"
ENVIRONMENT_FILE = "emberwatch.env"
WATCHDOG_TIMEOUT_S = 30

_UNIT_TEMPLATE = """\
# Written by `emberwatch deploy`. To change a setting, use `systemctl edit {name}`.
[Unit]
Description={description}
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
User={user}
WorkingDirectory={working_directory}
EnvironmentFile={environment_file}
ExecStart={command}
Restart=always
RestartSec=3
NoNewPrivileges=yes
{settings}

[Install]
WantedBy=multi-user.target
"""
# KillMode=mixed: only the main process gets SIGTERM. LimitCORE=0: a core dump would hold the cameras' passwords.
_SERVICE_SETTINGS = f"Type=notify\nWatchdogSec={WATCHDOG_TIMEOUT_S}\nKillMode=mixed\nLimitCORE=0\nLimitNOFILE=65536"
# Training must not take CPU time or memory from the cameras.
_SCHEDULE_SETTINGS = "KillMode=mixed\nSuccessExitStatus=130\nNice=15\nCPUWeight=10\nOOMScoreAdjust=500"


@dataclass(frozen=True)
class Deployment:
    """Paths are absolute."""

    working_directory: Path
    output_directory: Path
    user: str
    serve_arguments: list[str]
    has_schedule: bool

    @property
    def environment_file(self) -> Path:
        return self.output_directory / ENVIRONMENT_FILE


def write_units(deployment: Deployment) -> list[Path]:
    """Write the units, and return their paths. An existing environment file, with its token, is kept."""
    serve_command = ["serve", *deployment.serve_arguments]
    units = {SERVICE_UNIT: ("Emberwatch fire and smoke detection", serve_command, _SERVICE_SETTINGS)}
    if deployment.has_schedule:
        units[SCHEDULE_UNIT] = ("Emberwatch monitoring and retraining", ["schedule"], _SCHEDULE_SETTINGS)
    for name, (description, arguments, settings) in units.items():
        command = [sys.executable, "-P", "-m", "emberwatch", *arguments]
        text = _UNIT_TEMPLATE.format(
            name=name,
            description=description,
            user=_escape_value(deployment.user),
            working_directory=_escape_value(str(deployment.working_directory)),
            environment_file=_escape_value(str(deployment.environment_file)),
            command=" ".join(map(_quote_argument, command)),
            settings=settings,
        )
        write_atomically(deployment.output_directory / name, text)
    if not deployment.environment_file.exists():
        _write_environment_file(deployment.environment_file)
    return [deployment.output_directory / name for name in units]


def _write_environment_file(path: Path) -> None:
    """Create the file with a random token, readable by its owner alone."""
    token = secrets.token_hex(24)
    with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as stream:
        stream.write(f"# The console's token, and each ${{NAME}} of cameras.yaml.\nEMBERWATCH_TOKEN={token}\n")


def _escape_value(value: str) -> str:
    if not value.isprintable():
        raise EmberwatchError(f"{value!r} contains a control character, which a systemd unit cannot hold.")
    return value.replace("%", "%%")


def _quote_argument(argument: str) -> str:
    escaped = _escape_value(argument).replace("\\", "\\\\").replace('"', '\\"').replace("$", "$$")
    return f'"{escaped}"' if any(character in argument for character in " \"'\\;") else escaped
