"""A local Label Studio on loopback, which runs as long as the command that started it.

Its password is passed only through the process environment. Its token is read, when needed, from its own database,
in a directory that only its owner can open.
"""

import secrets
import shutil
import sqlite3
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from emberwatch.errors import EmberwatchError
from emberwatch.labelling import installation
from emberwatch.labelling.installation import DATABASE_FILE, build_environment
from emberwatch.utils.files import write_atomically
from emberwatch.utils.local_server import run_local_server
from emberwatch.utils.ports import LOOPBACK_HOST, find_free_port

SERVER_DIRECTORY = "label-studio"
USER = "default_user@localhost"  # the only account whose password Label Studio resets from the environment
_URL_FILE, _LOCK_FILE, _LOG_FILE = "address", "running.lock", "server.log"
_LAUNCHER = """
import os, threading
threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()  # the pipe closes with the parent
from label_studio.server import main
main()
"""


@dataclass(frozen=True)
class LabelStudioServer:
    url: str
    process: subprocess.Popen[bytes]
    log_path: Path


@contextmanager
def run_label_studio(state_directory: Path, port: int, password: str | None = None) -> Iterator[LabelStudioServer]:
    """Run the server on `port`, or on a free one for 0. Without `password`, a new account gets a random one."""
    directory = state_directory / SERVER_DIRECTORY
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _lock_server_directory(directory):
        port = find_free_port("Label Studio", port)
        installation.install_label_studio()
        _prepare_database(state_directory, password)
        url, log_path = f"http://{LOOPBACK_HOST}:{port}", directory / _LOG_FILE
        command = [str(installation.get_interpreter_path()), "-I", "-c", _LAUNCHER, "start", "--no-browser"]
        command += ["--internal-host", LOOPBACK_HOST, "--port", str(port), "--enable-legacy-api-token"]
        environment = build_environment(directory, USERNAME=USER, PASSWORD=password or secrets.token_urlsafe())
        with run_local_server("Label Studio", command, f"{url}/health/", log_path, environment, directory) as process:
            write_atomically(directory / _URL_FILE, url)
            yield LabelStudioServer(url, process, log_path)


def get_local_url(state_directory: Path) -> str | None:
    """Return the URL of the Label Studio that is running for `state_directory`, if any."""
    directory = state_directory / SERVER_DIRECTORY
    if not (directory / _URL_FILE).exists():
        return None
    try:
        with FileLock(directory / _LOCK_FILE, timeout=0):
            return None
    except Timeout:
        return (directory / _URL_FILE).read_text()


def read_local_token(state_directory: Path) -> str | None:
    """Return the account's API token, or None before the first start."""
    database_path = (state_directory / SERVER_DIRECTORY / DATABASE_FILE).resolve()
    if not database_path.exists():
        return None
    query = "SELECT key FROM authtoken_token JOIN htx_user ON htx_user.id = user_id WHERE email = ?"
    with closing(sqlite3.connect(f"{database_path.as_uri()}?mode=ro", uri=True)) as connection:
        row = connection.execute(query, (USER,)).fetchone()
    return row[0] if row else None


@contextmanager
def _lock_server_directory(directory: Path) -> Iterator[None]:
    try:
        lock = FileLock(directory / _LOCK_FILE, timeout=1).acquire()
    except Timeout:
        url = get_local_url(directory.parent) or "starting"
        raise EmberwatchError(f"Label Studio already runs for {directory.parent} ({url}). Use that one.") from None
    with lock:
        (directory / _URL_FILE).unlink(missing_ok=True)
        yield


def _prepare_database(state_directory: Path, password: str | None) -> None:
    """Create the database if it is missing, and set `password` for an existing account."""
    directory = state_directory / SERVER_DIRECTORY
    if not (directory / DATABASE_FILE).exists():
        copy_path = shutil.copyfile(installation.get_database_template_path(), directory / "new.sqlite3")
        copy_path.replace(directory / DATABASE_FILE)
    if password and read_local_token(state_directory):
        arguments = ["init", "--quiet", "--enable-legacy-api-token"]
        installation.run_label_studio_command(arguments, build_environment(directory, PASSWORD=password))
