"""systemd's notification protocol (sd_notify)."""

import os
import socket
from contextlib import suppress


def notify_watchdog() -> None:
    """Tell systemd that the service is ready and alive. Do nothing if systemd did not start this process."""
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    if address.startswith("@"):  # the abstract namespace
        address = "\0" + address[1:]
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as connection:
        connection.sendto(b"READY=1\nWATCHDOG=1", socket.MSG_DONTWAIT, address)
