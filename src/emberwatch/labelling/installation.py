"""Label Studio's own Python environment. Its pinned versions conflict with the pipeline's libraries."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from filelock import FileLock

from emberwatch.errors import EmberwatchError
from emberwatch.paths import get_cache_directory

VERSION = "1.23.2"
DATABASE_FILE = "label_studio.sqlite3"
SETTINGS = {
    "COLLECT_ANALYTICS": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "LATEST_VERSION_CHECK": "false",
    "DISABLE_SIGNUP_WITHOUT_LINK": "true",
    "ALLOWED_HOSTS": "127.0.0.1,localhost",
    "LOG_LEVEL": "WARNING",
}
# Label Studio takes settings from names as generic as HOST, DEBUG and PASSWORD, so it inherits only these.
_INHERITED_VARIABLES = ("PATH", "HOME", "LANG", "TZ", "TMPDIR", "TEMP", "SYSTEMROOT", "USERPROFILE", "LOCALAPPDATA")


def get_installation_directory() -> Path:
    return get_cache_directory() / f"label-studio-{VERSION}"


def get_interpreter_path() -> Path:
    return get_installation_directory() / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def get_database_template_path() -> Path:
    """Return the empty database that saves each first start 30 s. Created last, it marks a complete install."""
    return get_installation_directory() / DATABASE_FILE


def build_environment(directory: Path, **settings: str) -> dict[str, str]:
    """Return the environment variables for a Label Studio whose data is in `directory`."""
    settings = SETTINGS | {"BASE_DATA_DIR": str(directory.resolve())} | settings
    inherited = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
    return inherited | {f"LABEL_STUDIO_{name}": value for name, value in settings.items()}


def install_label_studio() -> None:
    """Create the virtual environment if it is missing, with uv if available, else with pip."""
    directory = get_installation_directory()
    directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{directory}.lock"):
        if is_installed():
            return
        package = f"label-studio=={VERSION}"
        if uv := shutil.which("uv") or shutil.which("uv", path=sysconfig.get_path("scripts")):
            _run_subprocess([uv, "venv", "--allow-existing", "--python", sys.executable, directory])
            _run_subprocess([uv, "pip", "install", "--compile-bytecode", "--python", get_interpreter_path(), package])
        else:
            _run_subprocess([sys.executable, "-m", "venv", directory])
            _run_subprocess([get_interpreter_path(), "-m", "pip", "install", package])
        with tempfile.TemporaryDirectory(dir=directory) as scratch_directory:
            run_label_studio_command(
                ["version"], build_environment(Path(scratch_directory))
            )  # every command creates the tables first
            (Path(scratch_directory) / DATABASE_FILE).replace(get_database_template_path())


def is_installed() -> bool:
    return get_database_template_path().exists() and get_interpreter_path().exists()


def run_label_studio_command(arguments: list[str], environment: dict[str, str]) -> None:
    _run_subprocess([get_interpreter_path(), "-I", "-m", "label_studio.server", *arguments], environment)


def _run_subprocess(command: list[str | Path], environment: dict[str, str] | None = None) -> None:
    directory = get_installation_directory()
    result = subprocess.run(
        command, cwd=directory.parent, env=environment, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
    )
    if result.returncode:
        reason = " ".join(result.stderr.strip().splitlines()[-3:])
        raise EmberwatchError(f"Label Studio cannot be set up in {directory}: {reason} Fix that, and try again.")
