import os
import subprocess
import sys

import psutil
import pytest

from emberwatch.utils import fork_client
from emberwatch.utils.fork_server import run_fork_server
from tests.support.installation import wait_until_exited
from tests.support.waiting import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the fork server runs on Linux only")
CLIENT = [sys.executable, "-I", "-S", fork_client.__file__]


@pytest.fixture(scope="module", autouse=True)
def fork_server():
    with run_fork_server(["absent_module", "colorsys"]):
        yield


def run_script(directory, source, *arguments, **env):
    (directory / "script.py").write_text(source)
    command = [*CLIENT, "script.py", *arguments]
    return subprocess.run(command, cwd=directory, env=os.environ | env, input="in", capture_output=True, text=True)


def test_modules_are_preloaded(tmp_path):
    assert wait_until(lambda: run_script(tmp_path, "import sys; sys.modules['colorsys']").returncode == 0)


def test_script_gets_the_clients_context(tmp_path):
    (tmp_path / "sibling.py").write_text("VALUE = 7")
    source = (
        "import atexit, os, sys, sibling; atexit.register(print, 'exit')\n"
        "log = open('log', 'w'); log.write('unclosed')\n"
        "print(__name__, sys.argv, os.environ['COLOR'], sibling.VALUE, input())"
    )
    result = run_script(tmp_path, source, "a b", COLOR="red")
    assert (result.stdout, result.stderr) == ("__main__ ['script.py', 'a b'] red 7 in\nexit\n", "")
    assert (tmp_path / "log").read_text() == "unclosed"


@pytest.mark.parametrize(
    ("source", "status", "message"),
    [
        ("raise SystemExit(130)", 130, ""),
        ("raise SystemExit('invalid')", 1, "invalid"),
        ("1 / 0", 1, "ZeroDivisionError"),
        ("import os; os.kill(os.getpid(), 9)", 1, ""),
    ],
)
def test_failure_reaches_the_client(tmp_path, source, status, message):
    result = run_script(tmp_path, source)
    assert result.returncode == status
    assert message in result.stderr


def test_script_runs_without_a_server(tmp_path):
    result = run_script(tmp_path, "import psutil; print(1)", **{fork_client.FORK_SERVER_ENV: str(tmp_path / "absent")})
    assert result.stdout == "1\n"


def test_script_exits_with_its_client(tmp_path):
    (tmp_path / "script.py").write_text("import os, time; print(os.getpid(), flush=True); time.sleep(600)")
    with subprocess.Popen([*CLIENT, "script.py"], cwd=tmp_path, stdout=subprocess.PIPE) as client:
        script = psutil.Process(int(client.stdout.readline()))
        client.kill()
    wait_until_exited([script])
