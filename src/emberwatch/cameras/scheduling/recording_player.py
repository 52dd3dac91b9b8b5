"""Analyse recordings in short tasks, so that they share the workers with each other and with live cameras."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from emberwatch.cameras.manager import CameraManager
from emberwatch.cameras.scheduling.live_feed import describe_failure
from emberwatch.cameras.scheduling.worker_pool import WorkerPool
from emberwatch.errors import ImageError
from emberwatch.media.recordings import open_recording
from emberwatch.runtime.detector import Detector

MAX_OPEN_RECORDINGS = 32  # each holds a decoder's memory
_TASK_DURATION_S = 0.1
_SLACK_S = 2.5  # live cameras go first

log = logging.getLogger(__name__)


class RecordingPlayer:
    """Calls `on_idle` whenever the last recording has ended."""

    def __init__(
        self,
        manager: CameraManager,
        get_detector: Callable[[], Detector],
        pool: WorkerPool,
        on_idle: Callable[[], None],
    ) -> None:
        self.errors: list[str] = []
        self._manager, self._get_detector, self._pool, self._on_idle = manager, get_detector, pool, on_idle
        self._paths: dict[str, Path] = {}
        self._pending: deque[tuple[str, Path]] = deque()
        self._open_count = 0
        self._lock = threading.Lock()

    @property
    def is_idle(self) -> bool:
        return not self._open_count and not self._pending

    def set_recordings(self, paths: dict[str, Path]) -> None:
        """Start the recordings of `paths` (by camera name) that are new, and stop those that are missing."""
        with self._lock:
            self._pending.extend((name, path) for name, path in paths.items() if self._paths.get(name) != path)
            self._paths = paths
            self._open_pending_recordings()

    def _open_pending_recordings(self) -> None:
        while self._pending and self._open_count < MAX_OPEN_RECORDINGS:
            self._open_count += 1
            self._pool.submit_task(
                partial(self._run_steps, self._analyse_recording(*self._pending.popleft())), _SLACK_S
            )

    def _run_steps(self, steps: Iterator[None]) -> None:
        deadline_s = time.monotonic() + _TASK_DURATION_S
        try:
            for _ in steps:
                if time.monotonic() > deadline_s:
                    self._pool.submit_task(partial(self._run_steps, steps), _SLACK_S)
                    return
        except Exception as error:
            self._report_error(error)
        with self._lock:
            self._open_count -= 1
            self._open_pending_recordings()
        if self.is_idle:
            self._on_idle()

    def _analyse_recording(self, name: str, path: Path) -> Iterator[None]:
        """Yield after each frame. In a directory of frames, a corrupt file is reported and skipped."""
        if self._paths.get(name) != path:
            return
        camera = self._manager.get_camera(name, "recording")
        decoder_threads = max(1, self._pool.worker_count // max(1, len(self._paths)))
        try:
            interval = self._manager.settings.get_camera_settings(name).interval
            recording = open_recording(path, self._get_detector().size, interval, decoder_threads)
            for frame in recording.read_frames(lambda: camera.next_frame_time_s):
                if self._paths.get(name) != path:
                    break
                try:
                    camera.analyse_frame(self._get_detector(), frame, frame.time_s)
                except ImageError as error:
                    if not path.is_dir():
                        raise
                    self._report_error(error)
                yield
        except Exception as error:
            self._report_error(error)
            camera.report_failure(describe_failure(error))
        camera.close()

    def _report_error(self, error: Exception) -> None:
        self.errors.append(describe_failure(error))
        log.error("%s", describe_failure(error))
