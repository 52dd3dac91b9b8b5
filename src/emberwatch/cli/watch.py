"""`emberwatch watch`."""

import logging
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from emberwatch.cli import options
from emberwatch.cli.events import print_event
from emberwatch.errors import EmberwatchError
from emberwatch.paths import CAMERAS_FILE

if TYPE_CHECKING:
    from emberwatch.cameras.site import Site
    from emberwatch.events.types import Event
    from emberwatch.runtime.model_reloader import ModelReloader

POLL_INTERVAL_S = 0.05
MAX_UNPRINTED_EVENTS = 10_000
DRAIN_TIMEOUT_S = 5.0

app = typer.Typer()


@app.command("watch")
def watch_cameras(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SOURCE...",
            help="RTSP and HTTP URLs, USB numbers, videos, directories, or a cameras file. Default: cameras.yaml.",
        ),
    ] = None,
    cameras: Annotated[Path | None, typer.Option(help="A YAML file of cameras, masks, zones and receivers.")] = None,
    webhook: Annotated[str | None, typer.Option(envvar="EMBERWATCH_WEBHOOK", help="A URL to post events to.")] = None,
    mqtt: Annotated[str | None, typer.Option(envvar="EMBERWATCH_MQTT", help="A broker, as mqtt://HOST:PORT.")] = None,
    interval: Annotated[
        float | None, typer.Option(min=0.001, help="Seconds between snapshots, or between a directory's frames.")
    ] = None,
    state: options.StateDirectory = None,
    model: options.Model = None,
    size: options.Size = None,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Watch cameras or recordings, and raise one alarm per fire."""
    from emberwatch.cameras.location import locate_site
    from emberwatch.cameras.site import Site
    from emberwatch.runtime.model_reloader import ModelReloader
    from emberwatch.utils.processes import get_worker_count

    logging.basicConfig(format="%(message)s")
    logging.getLogger("emberwatch").setLevel(logging.INFO)
    cameras_file, sources = split_source_arguments(sources or [], cameras)
    location = locate_site(cameras_file, state)
    cameras_file = location.cameras_file if cameras_file or not sources else None
    if not sources:
        _require_source(location.cameras_file)
    worker_count, model_path = get_worker_count(threads), options.resolve_model_path(model, follow=True)
    started_s = time.monotonic()
    with (
        closing(ModelReloader(lambda: model_path or location.get_model_path(), size)) as models,
        closing(_Printer(as_json)) as printer,
    ):
        site = Site(
            cameras_file,
            location.state_directory,
            lambda: models.detector,
            worker_count,
            sources=sources,
            interval=interval,
            webhook=webhook,
            mqtt=mqtt,
            on_event=printer.add_event,
            get_model_error=lambda: models.error,
        )
        printer.add_message(_describe_start(site, models))
        _run_site(site, printer)
        command = "emberwatch events" + (f" --state {state}" if state else "")
        if not as_json:
            elapsed_s = time.monotonic() - started_s
            printer.add_message(f"{printer.alarm_count} alarm(s) in {elapsed_s:.1f} s. The log: {command}")
        printer.drain_timeout_s = None if site.is_finished else DRAIN_TIMEOUT_S
    raise typer.Exit(1 if site.scheduler.errors else 0)


def split_source_arguments(arguments: list[str], cameras_file: Path | None) -> tuple[Path | None, list[str]]:
    """Return the cameras file, which may be among `arguments`, and the other arguments."""
    from emberwatch.cameras.settings_loader import read_cameras_file

    names = [
        argument for argument in arguments if argument.lower().endswith((".yaml", ".yml")) and "://" not in argument
    ]
    paths = [Path(name) for name in names] + ([cameras_file] if cameras_file else [])
    if len(paths) > 1:
        raise EmberwatchError("Only one cameras file can be watched at a time. Merge them.")
    if paths:
        read_cameras_file(paths[0])  # a file that was named must exist
    return next(iter(paths), None), [argument for argument in arguments if argument not in names]


def _require_source(cameras_file: Path) -> None:
    from emberwatch.cameras.settings_loader import load_cameras_config

    cameras = load_cameras_config(cameras_file).cameras if cameras_file.exists() else {}
    if not any(camera.source for camera in cameras.values()):
        raise EmberwatchError(f"There is nothing to watch. Name a source, or give cameras a source in {CAMERAS_FILE}.")


def _describe_start(site: "Site", models: "ModelReloader") -> str:
    source_count = sum(bool(camera.source) for camera in site.config.cameras.values())
    text = f"Watching {source_count} source(s) with model {models.detector.version} ({models.detector.path})."
    if foreign_names := site.list_foreign_cameras():
        text += f"\nAnother process analyses {', '.join(foreign_names)}. This one takes over from `serve`, or waits."
    return f"{text}\nState directory: {site.store.directory}. Ctrl+C stops."


def _run_site(site: "Site", printer: "_Printer") -> None:
    """Run `site` until its sources end or a signal arrives."""
    signal_names: list[str] = []

    def handle_signal(number: int, _: object) -> None:
        signal_names.append(signal.Signals(number).name)
        signal.signal(number, signal.SIG_DFL)  # a second one ends the process at once

    for name in ("SIGTERM", "SIGINT", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:  # as under nohup
            signal.signal(getattr(signal, name), handle_signal)
    try:
        site.start()
        while not signal_names and not site.is_finished:
            site.reporter.report_fault("stdout", printer.error)
            time.sleep(POLL_INTERVAL_S)
    finally:
        reason = f"stopped by {signal_names[0] if signal_names else 'an error'}"
        site.close(reason if site.has_live_source else None)


class _Printer:
    """Prints on its own thread, so that a closed, full or blocked standard output stops no camera."""

    def __init__(self, as_json: bool) -> None:
        self.alarm_count = 0
        self.error: str | None = None
        self.drain_timeout_s: float | None = DRAIN_TIMEOUT_S
        self._as_json = as_json
        self._tasks: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run_tasks, name="printer", daemon=True)
        self._thread.start()

    def add_message(self, text: str) -> None:
        self._tasks.put(partial(typer.echo, text, err=self._as_json))

    def add_event(self, event: "Event") -> None:
        self.alarm_count += event["event"] == "alarm_start"
        if self._tasks.qsize() < MAX_UNPRINTED_EVENTS:
            self._tasks.put(partial(print_event, event, self._as_json))
        else:
            self.error = "Nothing reads standard output, so events are only logged and delivered."

    def close(self) -> None:
        self._tasks.put(None)
        self._thread.join(self.drain_timeout_s)
        if self._thread.is_alive():  # it holds the lock of `sys.stdout`, for which the interpreter would wait at exit
            os._exit(0)
        if self.error:  # the interpreter would try to flush the buffer again, and change the exit status
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    def _run_tasks(self) -> None:
        while task := self._tasks.get():
            try:
                task()
                self.error = None
            except (OSError, ValueError) as error:
                self.error = f"Standard output cannot be written ({error}), so events are only logged and delivered."
