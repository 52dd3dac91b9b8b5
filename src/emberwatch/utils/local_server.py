"""Lifecycle of a server subprocess on loopback: start, wait until healthy, stop."""

import os
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from emberwatch.errors import EmberwatchError
from emberwatch.utils.processes import PARENT_PID_ENV

STARTUP_TIMEOUT_S = 300
SHUTDOWN_TIMEOUT_S = 10
POLL_INTERVAL_S = 0.1


@contextmanager
def run_local_server(
    name: str,
    command: Sequence[str | Path],
    health_url: str,
    log_path: Path | None,
    env: Mapping[str, str],
    cwd: Path | None = None,
) -> Iterator[subprocess.Popen[bytes]]:
    """Run `command` for the duration of the block, and yield its process once `health_url` responds with 2xx.

    `env` is the complete environment. Output goes to `log_path`, or is discarded if that is None.

    The server has its own session, so Ctrl-C reaches only the caller, which stops it last. To exit when the caller
    is killed, the server calls `exit_with_parent` or waits for end-of-file on its standard input.
    """
    if log_path:
        log_path.parent.mkdir(parents=True, exist_ok=True)
    with (log_path or Path(os.devnull)).open("wb") as log:
        process = subprocess.Popen(
            command,
            env={**env, PARENT_PID_ENV: str(os.getpid())},
            cwd=cwd,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        _wait_until_healthy(name, process, health_url, log_path)
        yield process
    finally:
        _stop_server(process)


def _wait_until_healthy(name: str, process: subprocess.Popen[bytes], health_url: str, log_path: Path | None) -> None:
    """Raise `EmberwatchError` if `process` exits, or `health_url` gives no 2xx within `STARTUP_TIMEOUT_S`."""
    deadline = time.monotonic() + STARTUP_TIMEOUT_S
    with httpx.Client(trust_env=False, timeout=30) as client:
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if client.get(health_url).is_success:
                    return
            time.sleep(POLL_INTERVAL_S)
    raise EmberwatchError(f"{name} did not start." + (f" See its log, {log_path}." if log_path else ""))


def _stop_server(process: subprocess.Popen[bytes]) -> None:
    """Send SIGTERM, then kill whatever remains of the process tree."""
    descendants = []
    if process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            descendants = psutil.Process(process.pid).children(recursive=True)
    process.terminate()
    try:
        with suppress(subprocess.TimeoutExpired):
            process.wait(SHUTDOWN_TIMEOUT_S)
    finally:
        for descendant in descendants:
            with suppress(psutil.NoSuchProcess):
                descendant.kill()
        process.kill()
        process.communicate()
