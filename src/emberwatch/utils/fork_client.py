"""Run a script in the fork server, as `python fork_client.py SCRIPT ARGUMENT...`, and exit with its status.

This file runs with `python -I -S`, so it imports the standard library only.
"""

import json
import os
import socket
import sys

FORK_SERVER_ENV = "EMBERWATCH_FORK_SERVER"
STANDARD_STREAMS = (0, 1, 2)


def request_script_run(socket_path: str, arguments: list[str]) -> int:
    """Return the exit status of the script, or 1 if it was killed. Without a server, run it in a new interpreter."""
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(socket_path)
        except OSError:
            os.execv(sys.executable, [sys.executable, *arguments])
        socket.send_fds(connection, [b"\n"], STANDARD_STREAMS)
        request = {"arguments": arguments, "directory": os.path.realpath("."), "environment": dict(os.environ)}
        connection.sendall(json.dumps(request).encode() + b"\n")
        return int(connection.makefile("rb").read() or 1)


if __name__ == "__main__":
    server_socket_path = os.environ.pop(FORK_SERVER_ENV)
    if not (sys.argv[1:] and sys.argv[1].endswith(".py")):
        os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
    sys.exit(request_script_run(server_socket_path, sys.argv[1:]))
