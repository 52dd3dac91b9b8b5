"""Emberwatch as a user has it: unpacked from its wheel, away from the checkout, with no git user."""

import compileall
import os
import subprocess
import sys
import time
import zipfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from hatchling.builders.wheel import WheelBuilder

from tests.support.waiting import wait_until

CHECKOUT = Path(__file__).parents[2]
EXCLUDED_ENV_PREFIXES = ("GIT_", "PREFECT_API", "MLFLOW_TRACKING", "LABEL_STUDIO", "EMBERWATCH")
CONNECTION_RECORDER = """
import os, socket

def record_hosts(call, get_host):
    def wrapper(*arguments, **options):
        if host := get_host(*arguments, **options):
            with open(os.path.join(os.path.dirname(__file__), "hosts.txt"), "a") as hosts:
                print(host.decode() if isinstance(host, bytes) else host, file=hosts)
        return call(*arguments, **options)
    return wrapper

for name in ("connect", "connect_ex"):
    method = getattr(socket.socket, name)
    setattr(socket.socket, name, record_hosts(method, lambda _, address: isinstance(address, tuple) and address[0]))
socket.getaddrinfo = record_hosts(socket.getaddrinfo, lambda host, *_, **__: host)
"""


@dataclass
class Installation:
    site: Path
    environment: dict[str, str]

    @classmethod
    def build_wheel(cls, directory):
        wheel = next(WheelBuilder(str(CHECKOUT)).build(directory=str(directory), versions=["standard"]))
        site = directory / "site packages"
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(site)
        compileall.compile_dir(site, quiet=1)
        (site / "sitecustomize.py").write_text(CONNECTION_RECORDER)
        environment = {name: value for name, value in os.environ.items() if not name.startswith(EXCLUDED_ENV_PREFIXES)}
        git_env = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull}
        return cls(site, environment | git_env | {"PYTHONPATH": str(site)})

    def read_contacted_hosts(self):
        """Return every host that Python code of this installation has looked up or connected to."""
        return set((self.site / "hosts.txt").read_text().split())

    def run(self, directory, *command, fails=False):
        """Run `python -m COMMAND` and return its output."""
        with self.start(directory, *command) as process:
            process.wait()
        assert bool(process.returncode) == fails, process.log()
        assert "Traceback" not in process.log(), process.log()
        return process.log()

    @contextmanager
    def start(self, directory, *command):
        """Yield the running process, with `log()` for its output so far."""
        log = self.site.with_name(f"{time.monotonic_ns()}.log")
        with log.open("w") as output:
            arguments = [sys.executable, "-m", *map(str, command)]
            process = psutil.Popen(
                arguments, cwd=directory, env=self.environment, stdout=output, stderr=subprocess.STDOUT
            )
        process.log = log.read_text
        try:
            yield process
        finally:
            if process.poll() is None:
                process.terminate()
                process.wait(60)


def wait_for_process_result(condition, process, timeout_s=540, interval_s=0.2):
    """Return the first true result of `condition`. Fail if `process` exits first."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert process.poll() is None, process.log()
        assert time.monotonic() < deadline, process.log()
        time.sleep(interval_s)
    return result


def find_stage_process(process, stage):
    """Return the descendant of `process` whose command line names the stage's script, or None."""
    for child in process.children(recursive=True):
        with suppress(psutil.Error):
            if f"stages/{stage}.py" in child.cmdline():
                return child
    return None


def wait_until_exited(processes):
    """Wait for all `processes` to exit. An orphan that has not been reaped counts as exited."""

    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    wait_until(lambda: not any(map(is_alive, processes)), 60)
