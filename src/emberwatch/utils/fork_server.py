"""A process that imports slow libraries once, and forks to run each script that `fork_client.py` requests.

DVC starts a command for each stage, and importing torch, MLflow or Great Expectations takes longer than most stages'
work. Each script still has a process of its own, with the client's arguments, environment and standard streams.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from emberwatch.utils.fork_client import FORK_SERVER_ENV, STANDARD_STREAMS
from emberwatch.utils.processes import kill_process_tree


@contextmanager
def run_fork_server(module_names: Sequence[str]) -> Iterator[None]:
    """Set `FORK_SERVER_ENV` for the block. The server imports `module_names` in order whenever it has no request.

    Only on Linux: macOS's system libraries are not safe to use after a fork.
    """
    if sys.platform != "linux":
        yield
        return
    # A socket's path is limited to 107 bytes, which TMPDIR can exceed. Only this user can open the directory.
    with tempfile.TemporaryDirectory(dir="/tmp") as directory, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{directory}/socket")
        listener.listen()
        descriptor = listener.fileno()
        command = [sys.executable, "-P", "-m", __name__, str(descriptor), *module_names]
        with subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[descriptor]) as server:
            os.environ[FORK_SERVER_ENV] = listener.getsockname()
            listener.close()
            try:
                yield
            finally:
                os.environ.pop(FORK_SERVER_ENV, None)
                kill_process_tree(psutil.Process(server.pid))


def _accept_and_fork(listener: socket.socket, pending_modules: list[str]) -> socket.socket:
    """Return a client's connection in each forked child. The server itself exits when its standard input closes."""
    while True:
        readable, _, _ = select.select([listener, sys.stdin], [], [], 0 if pending_modules else None)
        if sys.stdin in readable:
            os._exit(0)
        if not readable:
            with suppress(Exception):  # the script that needs the module reports the error
                importlib.import_module(pending_modules.pop(0))
            gc.freeze()
            continue
        connection, _ = listener.accept()
        sys.stdout.flush()
        sys.stderr.flush()
        if os.fork() == 0:
            listener.close()
            return connection
        connection.close()
        with suppress(ChildProcessError):
            os.waitpid(-1, os.WNOHANG)


def _adopt_client_context(connection: socket.socket) -> None:
    _, descriptors, _, _ = socket.recv_fds(connection, 1, len(STANDARD_STREAMS))
    for descriptor, stream in zip(descriptors, STANDARD_STREAMS, strict=True):
        os.dup2(descriptor, stream)
        os.close(descriptor)
    request = json.loads(connection.makefile("rb").readline())
    os.chdir(request["directory"])
    os.environ.update(request["environment"])
    sys.argv = request["arguments"]
    sys.path.insert(0, str(Path(sys.argv[0]).resolve().parent))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    gc.enable()


def _exit_with_client(descriptor: int) -> None:
    select.select([descriptor], [], [])  # the client sends nothing more, so this is the end of the connection
    kill_process_tree(psutil.Process())


def _run_script(path: str) -> int:
    """Return the status with which `python PATH` would exit."""
    try:
        runpy.run_path(path, run_name="__main__")
    except SystemExit as exit_request:
        if isinstance(exit_request.code, int | None):
            return exit_request.code or 0
        print(exit_request.code, file=sys.stderr)
        return 1
    except Exception:
        traceback.print_exc()
        return 1
    return 0


def _exit_without_teardown() -> None:
    """Skip the destruction of the preloaded modules, which takes longer than a small script."""
    gc.collect()  # closes the files that the script left open
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)


if __name__ == "__main__":
    atexit.register(_exit_without_teardown)  # registered first, so it runs last
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.disable()  # imports create almost no garbage, and collecting slows them
    client_connection = _accept_and_fork(socket.socket(fileno=int(sys.argv[1])), sys.argv[2:])
    _adopt_client_context(client_connection)
    client_descriptor = client_connection.detach()  # it stays open until this process has exited
    threading.Thread(target=_exit_with_client, args=(client_descriptor,), daemon=True).start()
    os.write(client_descriptor, str(_run_script(sys.argv[0])).encode())
