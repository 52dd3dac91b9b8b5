"""Runs the BentoML service in the current process, so that signals, the watchdog and the exit status are its own."""

import logging
import os
import runpy
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from emberwatch.errors import EmberwatchError
from emberwatch.service.application import Application
from emberwatch.service.auth import TOKEN_REQUIRED, is_loopback
from emberwatch.service.serving_directory import SERVICE_CLASS, SERVICE_FILE
from emberwatch.utils.ports import LOOPBACK_HOST

SHUTDOWN_TIMEOUT_S = 5
BACKLOG = 2048
TICKS_PER_SECOND = 10  # of Uvicorn's main loop

logger = logging.getLogger(__name__)


def open_listener(host: str, port: int, token: str | None) -> socket.socket:
    """Listen on `host`, an IP address. Any address but loopback requires a `token`."""
    host = LOOPBACK_HOST if host == "localhost" else host
    if not token and not is_loopback(host):
        raise EmberwatchError(TOKEN_REQUIRED)
    try:
        family, *_ = socket.getaddrinfo(host, port, flags=socket.AI_NUMERICHOST)[0]
        return socket.create_server((host, port), family=family, backlog=BACKLOG)
    except socket.gaierror:
        raise EmberwatchError(f"{host} is not an IP address. Use one of this machine's, or 0.0.0.0 for all.") from None
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise EmberwatchError(
            f"Cannot listen on {host}, port {port}: {reason}. Use another --port or --host."
        ) from None


def format_console_url(host: str, port: int) -> str:
    """Return the URL at which a browser reaches a service that listens on `host`."""
    if host in ("0.0.0.0", "::"):
        host = socket.gethostname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run_server(
    application: Application, serving_directory: Path, listener: socket.socket, report_alive: Callable[[], None]
) -> None:
    """Serve until SIGINT or SIGTERM. Call `report_alive` each second while the event loop and the analysis run."""

    class Server(uvicorn.Server):
        async def on_tick(self, counter: int) -> bool:
            if counter % TICKS_PER_SECOND == 0 and not application.site.is_analysis_stalled():
                report_alive()
            return await super().on_tick(counter)

    app = _load_bentoml_service(application, serving_directory)
    config = uvicorn.Config(
        app or application,
        lifespan="on" if app else "off",
        ws="none",
        backlog=BACKLOG,
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_S,
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Uvicorn raises the signal again after its shutdown
    with suppress(KeyboardInterrupt):
        Server(config).run([listener])


def _load_bentoml_service(application: Application, serving_directory: Path) -> ASGIApp | None:
    """Return the service of `service.py` around `application`, or None if it fails: no edit may stop the alarms."""
    os.environ.setdefault("BENTOML_HOME", str(application.location.state_directory / "bentoml"))
    try:
        service = runpy.run_path(str(serving_directory / SERVICE_FILE))[SERVICE_CLASS]
        service.inner.application = application
        return service.to_asgi()
    except Exception as error:
        logger.warning("Serving without %s, which cannot be loaded: %r", serving_directory / SERVICE_FILE, error)
        return None
