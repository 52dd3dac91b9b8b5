"""Analyse every camera that has a source on a fixed number of worker threads, and report overload."""

import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

import cv2

from emberwatch.cameras.manager import CameraManager
from emberwatch.cameras.scheduling.alarm_recorder import ClipRecorder
from emberwatch.cameras.scheduling.live_feed import LiveFeed
from emberwatch.cameras.scheduling.load_controller import (
    MAX_ANALYSIS_INTERVAL_S,
    UPDATE_INTERVAL_S,
    LoadController,
    SchedulerLoad,
)
from emberwatch.cameras.scheduling.recording_player import RecordingPlayer
from emberwatch.cameras.scheduling.worker_pool import WorkerPool
from emberwatch.cameras.settings import CameraSettings
from emberwatch.errors import EmberwatchError
from emberwatch.events.types import create_event
from emberwatch.media.live_sources import LiveSource, is_live
from emberwatch.runtime.detector import Detector

STALL_TIMEOUT_S = 30.0
_WORKER_SHUTDOWN_TIMEOUT_S, _RECEIVER_SHUTDOWN_TIMEOUT_S = 10.0, 2.0

log = logging.getLogger(__name__)


class FrameScheduler:
    """Runs from entering the context to leaving it. `get_detector` returns a single-threaded model for each frame."""

    def __init__(self, manager: CameraManager, get_detector: Callable[[], Detector], worker_count: int) -> None:
        self.finished = threading.Event()
        """Set while there is no live camera and every recording has ended."""
        self._manager, self._get_detector = manager, get_detector
        self._pool = WorkerPool(worker_count)
        self._controller = LoadController(worker_count)
        self._clip_recorder = ClipRecorder(manager.store.evidence.save_clip)
        self._player = RecordingPlayer(manager, get_detector, self._pool, self._update_finished)
        self._feeds: dict[str, LiveFeed] = {}
        self._lock = threading.RLock()
        self._is_stopping = threading.Event()
        self._monitor = threading.Thread(target=self._monitor_load, name="load-monitor", daemon=True)
        for name, settings in self._list_sources(live=True).items():
            _validate_addresses(name, settings)

    def __enter__(self) -> Self:
        cv2.setNumThreads(1)  # the workers already run in parallel
        self._pool.start_workers()
        self._monitor.start()
        self.apply_settings()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._is_stopping.set()
        for feed in self._feeds.values():
            feed.stop_receiving()
        self._pool.stop_workers(_WORKER_SHUTDOWN_TIMEOUT_S)
        self._monitor.join()
        deadline_s = time.monotonic() + _RECEIVER_SHUTDOWN_TIMEOUT_S
        self._clip_recorder.close()
        for feed in self._feeds.values():
            feed.thread.join(max(0.0, deadline_s - time.monotonic()))

    @property
    def errors(self) -> list[str]:
        """The messages about recordings, or frames of them, that could not be read."""
        return self._player.errors

    @property
    def is_stalled(self) -> bool:
        """True if a live camera's task has run for `STALL_TIMEOUT_S`, or waited that long while no other started.

        A queue that is long but moves is an overload, which a restart would only make worse.
        """
        feeds, limit_s = list(self._feeds.values()), time.monotonic() - STALL_TIMEOUT_S
        if any(feed.is_task_running and feed.task_started_s < limit_s for feed in feeds):
            return True
        return self._get_max_pending_wait_s() > STALL_TIMEOUT_S and all(feed.task_started_s < limit_s for feed in feeds)

    def get_load(self) -> SchedulerLoad:
        return self._controller.load

    def apply_settings(self) -> None:
        """Start, stop and restart sources to match `manager.settings`. An unchanged source stays connected."""
        with self._lock:
            if self._is_stopping.is_set():
                return
            feeds = {name: self._get_feed(name, settings) for name, settings in self._list_sources(live=True).items()}
            previous_feeds, self._feeds = self._feeds, feeds
            for name, feed in previous_feeds.items():
                if feeds.get(name) is not feed:
                    feed.stop_receiving()
            self._controller.set_cameras([feed.selector.rate_state for feed in feeds.values()])
            for name, feed in feeds.items():
                if previous_feeds.get(name) is not feed:
                    feed.thread.start()
            recordings = self._list_sources(live=False)
            self._player.set_recordings({name: Path(settings.source or "") for name, settings in recordings.items()})
            self._update_finished()

    def _list_sources(self, live: bool) -> dict[str, CameraSettings]:
        config = self._manager.settings
        names = [name for name, camera in config.cameras.items() if camera.source and is_live(camera.source) == live]
        return {name: config.get_camera_settings(name) for name in names}

    def _get_feed(self, name: str, settings: CameraSettings) -> LiveFeed:
        """Return the running feed of camera `name` if its connection settings are unchanged, else a new one."""
        camera, feed = self._manager.get_camera(name, "live"), self._feeds.get(name)
        if feed and feed.camera is camera and _get_connection_key(feed.settings) == _get_connection_key(settings):
            return feed
        return LiveFeed(camera, settings, self._get_detector, self._pool, self._controller, self._clip_recorder)

    def _update_finished(self) -> None:
        with self._lock:
            if self._player.is_idle and not self._feeds:
                self.finished.set()
            else:
                self.finished.clear()

    def _get_max_pending_wait_s(self) -> float:
        return max((feed.get_pending_wait_s() for feed in self._feeds.values()), default=0.0)

    def _monitor_load(self) -> None:
        updated_s = time.monotonic()
        while not self._is_stopping.wait(UPDATE_INTERVAL_S):
            was_overloaded, now_s = self.get_load().is_overloaded, time.monotonic()
            load = self._controller.update_load(now_s - updated_s, self._get_max_pending_wait_s())
            updated_s = now_s
            if load.is_overloaded and not was_overloaded:
                reason = (
                    f"{load.live_camera_count} cameras wait up to {load.max_wait_s:.1f} s between analyses, "
                    f"over the limit of {MAX_ANALYSIS_INTERVAL_S:.0f} s. Use substreams, fewer cameras or more cores"
                )
                self._manager.publisher.publish(create_event("overload", reason=reason))
            elif was_overloaded and not load.is_overloaded:
                self._manager.publisher.publish(create_event("overload_end"))


def _get_connection_key(settings: CameraSettings) -> tuple[object, ...]:
    return settings.source, settings.substream, settings.interval, settings.certificate


def _validate_addresses(name: str, settings: CameraSettings) -> None:
    """Raise at start-up for a malformed URL or certificate. After a reload, the camera reports it as offline."""
    try:
        for address in filter(None, (settings.source, settings.substream)):
            LiveSource(address, settings.interval, settings.certificate)
    except EmberwatchError as error:
        raise EmberwatchError(f"{name}: {error}") from None
