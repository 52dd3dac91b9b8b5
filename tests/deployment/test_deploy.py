import configparser
import shlex
import shutil
import socket
import subprocess
import sys
import threading
import tomllib
from pathlib import Path

import pytest
import typer
import yaml
from typer.testing import CliRunner

from emberwatch import EmberwatchError
from emberwatch.cli import deploy, serve
from emberwatch.deployment.watchdog import notify_watchdog

REPOSITORY = Path(__file__).parents[2]


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    directory = tmp_path / "north $site 100%"
    directory.mkdir()
    for name in ("dvc.yaml", "params.yaml", "stages", "flows"):
        (directory / name).touch()
    (directory / "cameras.yaml").write_text("cameras: {}")
    monkeypatch.chdir(directory)
    return directory


def run_deploy(*arguments):
    return CliRunner().invoke(deploy.app, arguments, catch_exceptions=False).output


def parse_serve_arguments(arguments):
    return typer.main.get_command(serve.app).make_context("serve", arguments).params


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_units_pass_systemd_verification(workspace):
    run_deploy("--schedule", "--out", "units")
    units = sorted((workspace / "units").glob("*.service"))
    assert len(units) == 2
    result = subprocess.run(["systemd-analyze", "verify", "--man=no", *units], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "emberwatch" not in result.stderr


def test_unit_serves_this_site_with_watchdog(workspace):
    run_deploy("--port", "8080")
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(workspace / ".emberwatch" / "systemd" / "emberwatch.service")
    assert dict(unit["Service"]).items() >= {"type": "notify", "restart": "always", "watchdogsec": "30"}.items()
    command = shlex.split(unit["Service"]["ExecStart"].replace("%%", "%").replace("$$", "$"))
    assert command[0] == sys.executable
    options = parse_serve_arguments(command[command.index("serve") + 1 :])
    assert Path(options["cameras"]) == workspace / "cameras.yaml"
    assert Path(options["state"]) == workspace / ".emberwatch"
    assert (options["host"], options["port"]) == ("127.0.0.1", 8080)


def test_token_is_private_and_survives_second_deploy(workspace):
    output = run_deploy()
    environment_file = workspace / ".emberwatch" / "systemd" / "emberwatch.env"
    token = environment_file.read_text().split("EMBERWATCH_TOKEN=")[1].strip()
    assert len(token) == 48
    assert environment_file.stat().st_mode & 0o777 == 0o600
    assert token not in output + environment_file.with_suffix(".service").read_text()
    run_deploy()
    assert token in environment_file.read_text()


def test_missing_cameras_file_is_refused(workspace):
    with pytest.raises(EmberwatchError, match=r"absent\.yaml"):
        run_deploy("--cameras", "absent.yaml")


def test_watchdog_reaches_abstract_socket(monkeypatch):
    name = f"emberwatch-test-{threading.get_native_id()}"
    monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as receiver:
        receiver.bind(f"\0{name}")
        notify_watchdog()
        assert b"WATCHDOG=1" in receiver.recv(100, socket.MSG_DONTWAIT)


def test_compose_file_copies_all_packaged_files_and_serves_mounted_site():
    service = yaml.safe_load((REPOSITORY / "compose.yaml").read_text())["services"]["emberwatch"]
    lines = service["build"]["dockerfile_inline"].splitlines()
    copied = {name for line in lines if line.startswith("COPY") for name in line.split()[1:-1]}
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    assert copied >= project["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"].keys()
    assert [name for name in copied if not (REPOSITORY / name).exists()] == []
    options = parse_serve_arguments(service["command"][2:])
    assert {str(Path(options[name]).parent) for name in ("cameras", "state")} == {service["volumes"][0]["target"]}
