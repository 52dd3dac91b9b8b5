"""`emberwatch serve`."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from emberwatch.cli import options
from emberwatch.paths import CAMERAS_FILE
from emberwatch.utils.ports import LOOPBACK_HOST

if TYPE_CHECKING:
    from emberwatch.service.application import Application

DEFAULT_PORT = 3000

Port = Annotated[int, typer.Option("--port", min=1, max=65535, help="The port to listen on.")]
Host = Annotated[str, typer.Option("--host", help="The address to listen on. Any but loopback needs EMBERWATCH_TOKEN.")]
CamerasFile = Annotated[
    Path | None, typer.Option("--cameras", help=f"The file of cameras, masks and receivers. Default: {CAMERAS_FILE}.")
]

app = typer.Typer()
logger = logging.getLogger(__name__)


@app.command("serve")
def serve_site(
    port: Port = DEFAULT_PORT,
    host: Host = LOOPBACK_HOST,
    model: options.Model = None,
    size: options.Size = None,
    threads: options.Threads = None,
    cameras: CamerasFile = None,
    state: options.StateDirectory = None,
) -> None:
    """Run a whole site: watch its cameras, send its alarms, and serve the console and the HTTP API."""
    require_serve_extra()
    from emberwatch.cameras.location import locate_site
    from emberwatch.deployment.watchdog import notify_watchdog
    from emberwatch.service.application import Application
    from emberwatch.service.launcher import format_console_url, open_listener, run_server
    from emberwatch.service.serving_directory import select_serving_directory
    from emberwatch.service.settings import load_service_settings
    from emberwatch.workspace.upgrade import prepare_serving_directory

    model_path = options.resolve_model_path(model, follow=True)
    settings = load_service_settings(model=model_path, size=size, threads=threads, cameras=cameras, state=state)
    with _log_in_background(), open_listener(host, port, settings.token) as listener:
        workspace = locate_site(settings.cameras, settings.state).workspace
        serving_directory = select_serving_directory(prepare_serving_directory(workspace))
        console_url = format_console_url(host, port)
        with closing(Application(serving_directory, settings, console_url)) as application:
            _log_startup(application, console_url)
            run_server(application, serving_directory, listener, notify_watchdog)


def require_serve_extra() -> None:
    if not find_spec("bentoml"):
        raise ModuleNotFoundError(name="bentoml")


@contextmanager
def _log_in_background() -> Iterator[None]:
    """Write the log to stderr from a thread of its own, so that a blocked stream delays no camera."""
    import queue
    from logging.handlers import QueueHandler, QueueListener

    records: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
    handler, listener = QueueHandler(records), QueueListener(records, logging.StreamHandler())
    logging.getLogger().addHandler(handler)
    logging.getLogger("emberwatch").setLevel(logging.INFO)
    listener.start()
    try:
        yield
    finally:
        logging.getLogger().removeHandler(handler)
        listener.stop()


def _log_startup(application: "Application", console_url: str) -> None:
    detector, location = application.model.detector, application.location
    sources = [camera.source for camera in application.site.config.cameras.values()]
    posting_count = sources.count(None)
    info = detector.info
    logger.info("Model     %s (%s, %s), from %s", detector.version, info.variant, info.precision, detector.path)
    if location.cameras_file.exists():
        counts = f"{len(sources) - posting_count} with a source and {posting_count} posting"
        logger.info("Cameras   %s, from %s", counts, location.cameras_file)
    else:
        logger.info("Cameras   none until %s exists", location.cameras_file)
    logger.info("State     %s", location.state_directory)
    logger.info("Console   %s/", console_url)
