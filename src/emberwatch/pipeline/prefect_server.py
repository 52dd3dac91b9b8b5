"""A Prefect server on loopback, for the duration of a command. Its history is stored in the workspace."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from emberwatch.errors import EmberwatchError
from emberwatch.paths import STATE_DIRECTORY
from emberwatch.utils.local_server import run_local_server
from emberwatch.utils.ports import LOOPBACK_HOST, find_free_port
from emberwatch.utils.processes import exit_with_parent

SERVER_NAME = "The Prefect server"
PREFECT_HOME = STATE_DIRECTORY / "prefect"
API_URL_ENV = "PREFECT_API_URL"
REQUEST_TIMEOUT_S = 10


@contextmanager
def run_prefect_server(workspace: Path, port: int | None = None, ui: bool = False) -> Iterator[str]:
    """Yield the URL of the server that `PREFECT_API_URL` names, else of a new one.

    Enter this before importing Prefect, which reads its settings from the environment once.
    """
    if os.environ.get(API_URL_ENV):
        yield require_shared_server().removesuffix("/api")
        return
    port = find_free_port(SERVER_NAME, port)
    url = f"http://{LOOPBACK_HOST}:{port}"
    home_directory = workspace.resolve() / PREFECT_HOME
    client_env = _get_client_env(home_directory, url)
    original_env = dict(os.environ)
    server_env = original_env | client_env | _get_server_env(home_directory, url, ui)
    command = [sys.executable, "-P", "-m", __name__, str(port)]
    with run_local_server(SERVER_NAME, command, f"{url}/api/health", home_directory / "server.log", server_env):
        try:
            os.environ.update(client_env)
            yield url
        finally:
            _flush_client_queues()
            os.environ.clear()
            os.environ.update(original_env)


def require_shared_server() -> str:
    """Return `PREFECT_API_URL`. Raise `EmberwatchError` if it is unset or no server responds there."""
    api_url = os.environ.get(API_URL_ENV, "").rstrip("/")
    if not api_url:
        raise EmberwatchError(f"A work pool needs a shared Prefect server. Set {API_URL_ENV} to its URL.")
    try:
        httpx.get(f"{api_url}/health", timeout=REQUEST_TIMEOUT_S)
    except (httpx.TransportError, httpx.InvalidURL) as error:
        reason = f"No Prefect server responds at {API_URL_ENV} ({type(error).__name__})."
        raise EmberwatchError(f"{reason} Start it, or unset the variable to use a local server.") from None
    return api_url


def _get_client_env(home_directory: Path, url: str) -> dict[str, str]:
    no_proxy = ",".join(filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), LOOPBACK_HOST]))
    return {"PREFECT_HOME": str(home_directory), API_URL_ENV: f"{url}/api", "no_proxy": no_proxy, "NO_PROXY": no_proxy}


def _get_server_env(home_directory: Path, url: str, ui: bool) -> dict[str, str]:
    return {
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": url,
        "PREFECT_SERVER_UI_ENABLED": str(ui),
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home_directory / "page"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
        "PREFECT_SERVER_LOGGING_LEVEL": "ERROR",
    }


def _flush_client_queues() -> None:
    """Send the logs and task states that Prefect has queued, while the server still runs."""
    if "prefect" in sys.modules:
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        for worker in (APILogWorker, EventsWorker):
            worker.drain_all(timeout=REQUEST_TIMEOUT_S)


def _serve_api(port: int) -> None:
    gc.disable()  # start-up creates almost no garbage, and collecting slows it
    import uvicorn
    from prefect.server.api.server import create_app

    from emberwatch.pipeline.origin_middleware import SameOriginMiddleware

    app = SameOriginMiddleware(create_app())
    gc.freeze()
    gc.enable()
    uvicorn.run(app, host=LOOPBACK_HOST, port=port, log_level="error")


if __name__ == "__main__":
    exit_with_parent()
    _serve_api(int(sys.argv[1]))
