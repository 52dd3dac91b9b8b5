"""The cameras of one process, with their store, their publisher and the thread that ticks them."""

import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Self

from emberwatch import CLASSES
from emberwatch.alarms.verification import VerifierPool
from emberwatch.cameras.camera import Camera, CameraServices
from emberwatch.cameras.settings import CamerasConfig, validate_camera_name
from emberwatch.drift.labelling_queue import LabellingQueue
from emberwatch.drift.monitor import DriftMonitor
from emberwatch.events.notifier import Notifier
from emberwatch.events.publisher import EventPublisher
from emberwatch.events.store import EventStore
from emberwatch.events.types import Event, Origin, create_event
from emberwatch.media.frames import Frame
from emberwatch.runtime.detections import Detections
from emberwatch.runtime.detector import Detector
from emberwatch.utils.clock import SYSTEM_CLOCK, Clock
from emberwatch.utils.processes import get_cpu_count

MAX_UNCONFIGURED_CAMERAS = 256
"""Bounds the memory of posting cameras that cameras.yaml does not name. Beyond it, the least used one is evicted."""
TICK_INTERVAL_S = 0.25
EVICTED_REASON = f"more than {MAX_UNCONFIGURED_CAMERAS} camera names are in use. Add this camera to cameras.yaml"

logger = logging.getLogger(__name__)


class CameraManager:
    """`on_event` is called on whichever thread raised the event, and must be quick.

    With `threaded` False, the caller runs `tick_cameras` and `publisher.run_pending`, as on a simulated `clock`.
    """

    def __init__(
        self,
        state_directory: Path,
        settings: CamerasConfig | None = None,
        on_event: Callable[[Event], None] | None = None,
        *,
        console_url: str | None = None,
        notifiers: Sequence[Notifier] = (),
        clock: Clock = SYSTEM_CLOCK,
        threaded: bool = True,
    ) -> None:
        self.settings = settings or CamerasConfig()
        self.store = EventStore(state_directory, clock)
        self.publisher = EventPublisher(
            self.store, self.settings, on_event, notifiers=notifiers, threaded=threaded, default_console_url=console_url
        )
        self.labelling_queue = LabellingQueue(state_directory)
        self.verifier_pool = VerifierPool(max(1, get_cpu_count() // 2))
        self._services = CameraServices(self.store, self.publisher, self.verifier_pool, ThreadPoolExecutor(1, "clips"))
        self._cameras: dict[str, Camera] = {}
        self._revision = self.store.get_revision()
        self._lock = threading.RLock()
        self._closing = threading.Event()
        self._ticker = threading.Thread(target=self._run_ticks, name="camera-ticks", daemon=True)
        if threaded:
            self._ticker.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def get_camera(self, name: str, origin: Origin = "posted") -> Camera:
        """Return the camera `name`, which is created on first use. Frames posted to a live camera join its own."""
        with self._lock:
            camera = self._cameras.get(name)
            if (
                camera
                and not camera.is_closed
                and (camera.origin == origin or (origin, camera.origin) == ("posted", "live"))
            ):
                return camera
            validate_camera_name(name)
            if camera:
                camera.close()
            elif name not in self.settings.cameras:
                self._evict_camera()
            settings, drift_monitor = self.settings.get_camera_settings(name), self._create_drift_monitor(name, origin)
            self._cameras[name] = Camera(name, origin, settings, self._services, drift_monitor)
            return self._cameras[name]

    def list_cameras(self) -> list[Camera]:
        with self._lock:
            return list(self._cameras.values())

    def analyse_posted_frame(
        self, name: str, detector: Detector, frame: Frame, captured_at: float | None = None, conf: float | None = None
    ) -> tuple[Detections, list[Event]]:
        """Return the unmasked detections that reach `conf` or the model's thresholds, and the events of the frame."""
        frame.size = (
            self.settings.cameras[name].size or detector.size if name in self.settings.cameras else detector.size
        )
        frame.decode_resized()  # an invalid image must not create a camera
        result = None
        while result is None:  # a reload or an eviction may close the camera meanwhile
            result = self.get_camera(name).analyse_posted_frame(detector, frame, captured_at, conf)
        detections, events = result
        thresholds = detector.info.thresholds if conf is None else dict.fromkeys(CLASSES, conf)
        return detections.filter_by_thresholds(thresholds), events

    def restore_posting_cameras(self) -> None:
        """Create the cameras that posted to an earlier process, so that one which never posts again is reported."""
        rows = [
            row for row in self.store.cameras.list_cameras() if row.get("origin") == "posted" and not row["attended"]
        ]
        rows.sort(key=lambda row: (row["open_alarms"], row["seen_at"] or ""))
        for row in rows[-MAX_UNCONFIGURED_CAMERAS:]:
            if row["camera"] not in self.settings.cameras:
                self.get_camera(row["camera"])

    def apply_settings(self, settings: CamerasConfig) -> None:
        """Apply `settings` to the cameras and receivers, and close the cameras that lost their entry or source."""
        with self._lock:
            previous, self.settings = self.settings, settings
            self.publisher.apply_settings(settings)
            for name, camera in list(self._cameras.items()):
                camera_settings = settings.get_camera_settings(name)
                was_removed = name in previous.cameras and name not in settings.cameras
                if was_removed or (camera.origin != "posted" and not camera_settings.source):
                    self._cameras.pop(name).close()
                else:
                    camera.apply_settings(camera_settings)
                    if settings.drift != previous.drift:
                        camera.replace_drift_monitor(partial(self._create_drift_monitor, name, camera.origin))

    def tick_cameras(self) -> None:
        revision = self.store.get_revision()
        if revision != self._revision:
            self._revision = revision
            self._drop_removed_cameras()
        for camera in self.list_cameras():
            try:
                camera.run_checks(revision)
            except Exception:  # one camera's fault must not hide the outages of the others
                logger.exception("The periodic check of camera %s failed.", camera.name)

    def close(self, reason: str | None = None) -> None:
        """Stop. With a `reason`, the receivers get a `watch_stopped` event."""
        self._closing.set()
        if self._ticker.is_alive():
            self._ticker.join()
        for camera in self.list_cameras():
            camera.close()
        self.publisher.close(reason)
        self.verifier_pool.close()
        self._services.clip_executor.shutdown()
        self.store.close()

    def _drop_removed_cameras(self) -> None:
        with self._lock:
            for name in self.store.cameras.list_removed_cameras():
                if name in self._cameras and self._cameras[name].origin == "posted":
                    self._cameras.pop(name).close(reason=None)

    def _evict_camera(self) -> None:
        """Make room for another unconfigured camera. Names that were used once go first, and open alarms last."""
        cameras = [camera for name, camera in self._cameras.items() if name not in self.settings.cameras]
        if len(cameras) < MAX_UNCONFIGURED_CAMERAS:
            return
        camera = min(cameras, key=lambda item: (item.has_alarm, item.frame_count > 1, item.last_frame_monotonic_s))
        self._cameras.pop(camera.name).close(EVICTED_REASON)
        if camera.frame_count > 1:
            self.publisher.publish(
                create_event("camera_offline", camera.name, camera.clock_s, self.store.clock, reason=EVICTED_REASON),
                camera.origin,
            )

    def _create_drift_monitor(self, name: str, origin: Origin) -> DriftMonitor:
        """A recording's baselines are not kept, and its frames are not queued for labelling."""
        if origin != "recording":
            try:
                return DriftMonitor(name, self.store.directory, self.settings.drift, self.labelling_queue)
            except Exception as error:  # a camera is watched whatever happened to its baselines
                logger.warning("Camera %s learns its baselines again: %s", name, error)
        return DriftMonitor(name, None, self.settings.drift)

    def _run_ticks(self) -> None:
        while not self._closing.wait(TICK_INTERVAL_S):
            self.tick_cameras()
