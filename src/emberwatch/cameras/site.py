"""A whole site in one process, as `watch` and `serve` run it."""

import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from emberwatch.cameras import settings_editor
from emberwatch.cameras.config_reloader import ConfigReloader
from emberwatch.cameras.frame_scheduler import FrameScheduler
from emberwatch.cameras.leases import CameraLeases
from emberwatch.cameras.manager import CameraManager
from emberwatch.cameras.scheduling.load_controller import SchedulerLoad
from emberwatch.cameras.settings import CamerasConfig
from emberwatch.cameras.site_reporter import SiteReporter
from emberwatch.errors import EmberwatchError
from emberwatch.events.types import Event
from emberwatch.media.frames import Frame, ImageFrame
from emberwatch.media.live_sources import is_live
from emberwatch.runtime.detections import Detections
from emberwatch.runtime.detector import Detector

CHECK_INTERVAL_S = 0.5
LEASE_CHECK_PERIOD = 3
"""`serve` probes the locks at every third check, since a `watch` beside it may hold hundreds."""
CHECK_TIMEOUT_S = 60.0
STALLED_REASON = "The analysis of frames has stalled, so no fire would be seen."

logger = logging.getLogger(__name__)


class Site:
    """Watches the cameras that have a source, and follows `cameras_file`, the model and the other processes.

    A site that is `serving` also takes posted frames, and leaves a camera to a `watch` with the same state directory.
    `sources`, `interval`, `webhook` and `mqtt` come from the command line.
    """

    def __init__(
        self,
        cameras_file: Path | None,
        state_directory: Path,
        get_detector: Callable[[], Detector],
        worker_count: int,
        *,
        serving: bool = False,
        sources: Sequence[str] = (),
        interval: float | None = None,
        webhook: str | None = None,
        mqtt: str | None = None,
        console_url: str | None = None,
        on_event: Callable[[Event], None] | None = None,
        get_model_error: Callable[[], str | None] = lambda: None,
    ) -> None:
        receivers = {key: url for key, url in (("webhook", webhook), ("mqtt", mqtt)) if url}
        self._reloader = ConfigReloader(cameras_file, sources, interval, receivers)
        self._get_detector, self._worker_count, self._is_serving = get_detector, worker_count, serving
        self._get_model_error = get_model_error
        self._leases = CameraLeases(state_directory, has_priority=not serving)
        self._leases.acquire_leases(self._list_shared_cameras())
        self.manager = CameraManager(state_directory, self._build_leased_config(), on_event, console_url=console_url)
        self.store, self.reporter = self.manager.store, SiteReporter(self.manager)
        self._lock = threading.RLock()
        self._exit_stack = ExitStack()
        self._closing = threading.Event()
        self._checked_s, self._check_count = time.monotonic(), 0
        self._checker = threading.Thread(target=self._run_checks, name="site-checks", daemon=True)
        try:
            self.scheduler = FrameScheduler(self.manager, get_detector, worker_count)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def config(self) -> CamerasConfig:
        return self._reloader.config

    @property
    def config_error(self) -> str | None:
        """Why the cameras file, as it is now, is not in use."""
        return self._reloader.error

    @property
    def has_live_source(self) -> bool:
        return any(camera.source and is_live(camera.source) for camera in self.config.cameras.values())

    @property
    def is_finished(self) -> bool:
        """All sources are recordings, and have ended."""
        return self.scheduler.finished.is_set() and not self.has_live_source

    def start(self) -> None:
        self._register_cameras()
        if self._is_serving:
            self.manager.restore_posting_cameras()
        self._check_model()
        self._exit_stack.enter_context(self.scheduler)
        self._checker.start()

    def close(self, reason: str | None = None) -> None:
        """Stop. With a `reason`, such as "stopped by SIGTERM", the receivers are told."""
        if self._closing.is_set():
            return
        self._closing.set()
        if self._checker.is_alive():
            self._checker.join()
        self._exit_stack.close()
        self.manager.close(reason)
        self._leases.close()

    def get_load(self) -> SchedulerLoad:
        return self.scheduler.get_load()

    def is_analysis_stalled(self) -> bool:
        return self.scheduler.is_stalled or time.monotonic() - self._checked_s > CHECK_TIMEOUT_S

    def list_foreign_cameras(self) -> list[str]:
        """Return the cameras whose source another process analyses."""
        return [name for name in self._list_shared_cameras() if name not in self._leases.names]

    def observe_posted_frame(
        self,
        camera: str,
        detector: Detector,
        image: bytes | Frame,
        captured_at: float | None = None,
        conf: float | None = None,
    ) -> tuple[Detections, list[Event]]:
        """Analyse `image` as the next frame of `camera`. `captured_at` is Unix time. `conf` filters the result."""
        frame = ImageFrame(image, detector.size) if isinstance(image, bytes) else image
        return self.manager.analyse_posted_frame(camera, detector, frame, captured_at, conf)

    def get_regions(self, camera: str) -> settings_editor.Regions:
        return settings_editor.get_regions(self.config.get_camera_settings(camera))

    def save_regions(self, camera: str, masks: Sequence[Any], zones: Mapping[str, Any]) -> None:
        if self._reloader.path is None:
            raise EmberwatchError("There is no cameras file to save to. Start with --cameras FILE.")
        settings_editor.save_regions(self._reloader.path, camera, masks, zones)
        self.reload_config(debounce=False)

    def remove_camera(self, camera: str) -> None:
        """Delete `camera` from the cameras file and the store, and end its alarms."""
        with self._lock:
            was_configured = self._reloader.path and settings_editor.remove_camera_entry(self._reloader.path, camera)
            self.reload_config(debounce=False)
            if not was_configured:
                self.store.cameras.remove_camera(camera)

    def reload_config(self, debounce: bool = True) -> None:
        """Apply the changes of the cameras file, and of the cameras that other processes analyse."""
        with self._lock:
            is_new = self._reloader.reload_if_changed(debounce)
            error = self.config_error
            self.reporter.report_fault("cameras.yaml", error and f"{error} The previous settings stay in use.")
            previous_names = self._leases.names
            if is_new or not self._is_serving or self._check_count % LEASE_CHECK_PERIOD == 0:
                self._leases.acquire_leases(self._list_shared_cameras())
            if is_new or self._leases.names != previous_names:
                self.manager.apply_settings(self._build_leased_config())
                self.scheduler.apply_settings()
                self._register_cameras()
            self._leases.release_unused()
            if is_new:
                logger.info("Reloaded %s.", self._reloader.path)

    def _list_shared_cameras(self) -> list[str]:
        """Return the cameras that need a lease. `watch` always plays its recordings."""
        sources = {name: camera.source for name, camera in self.config.cameras.items() if camera.source}
        return [name for name, source in sources.items() if self._is_serving or is_live(source)]

    def _build_leased_config(self) -> CamerasConfig:
        """Return `config` without the sources that another process analyses."""
        cameras = dict(self.config.cameras)
        for name in self.list_foreign_cameras():
            cameras[name] = cameras[name].model_copy(update={"source": None, "substream": None})
        return self.config.model_copy(update={"cameras": cameras})

    def _register_cameras(self) -> None:
        self.manager.publisher.set_cameras(list(self.config.cameras), self._reloader.path)
        for name, camera in self.config.cameras.items():
            if self._is_serving and not camera.source:
                self.manager.get_camera(name)

    def _check_model(self) -> None:
        self.reporter.report_fault("model", self._get_model_error())
        detector = self._get_detector()
        if self.reporter.report_model(detector) and (self._is_serving or self.has_live_source) and detector.verifier:
            self.manager.verifier_pool.warm_up(detector.verifier)

    def _get_analysis_error(self) -> str | None:
        if self.scheduler.is_stalled:
            return STALLED_REASON
        cameras = [camera for camera in self.manager.list_cameras() if camera.analysis_error]
        return f"Camera {cameras[0].name}: {cameras[0].analysis_error}" if cameras else None

    def _run_checks(self) -> None:
        while not self._closing.wait(CHECK_INTERVAL_S):
            self._check_count += 1
            try:
                self.reload_config()
                self._check_model()
                self.reporter.report_fault("verifier", self.manager.verifier_pool.error)
                self.reporter.report_fault("analysis", self._get_analysis_error())
                if not self.scheduler.is_stalled:
                    self.manager.publisher.report_alive()
                self._checked_s = time.monotonic()
            except Exception:  # if it keeps failing, the heartbeat stops and `is_analysis_stalled` says so
                logger.exception("The periodic check of the site failed.")
