"""Ports for the servers that Emberwatch starts, all on loopback."""

import socket

from emberwatch.errors import EmberwatchError

LOOPBACK_HOST = "127.0.0.1"


def find_free_port(server: str, port: int | None) -> int:
    """Return `port` if it is free, or any free port if it is 0 or None. Some servers would change ports silently."""
    try:
        with socket.create_server((LOOPBACK_HOST, port or 0)) as listener:
            return listener.getsockname()[1]
    except (OSError, OverflowError) as error:
        raise EmberwatchError(f"{server} cannot use port {port}: {error}. Choose another port.") from error
