"""Keep one live camera connected, and submit an analysis task whenever one of its frames is due."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial

from emberwatch.cameras.camera import Camera
from emberwatch.cameras.scheduling.alarm_recorder import ClipRecorder, save_main_stream_image
from emberwatch.cameras.scheduling.frame_selector import FrameSelector
from emberwatch.cameras.scheduling.load_controller import MAX_ANALYSIS_INTERVAL_S, LoadController
from emberwatch.cameras.scheduling.worker_pool import WorkerPool
from emberwatch.cameras.settings import CameraSettings
from emberwatch.errors import EmberwatchError
from emberwatch.media.live_sources import AuthenticationError, LiveSource, SourceError
from emberwatch.media.packet_buffer import PacketBuffer
from emberwatch.runtime.detector import Detector
from emberwatch.utils.backoff import Backoff
from emberwatch.utils.processes import disable_wakeup_preemption

RECONNECT_AFTER_S = 30.0
DECODE_TIMEOUT_S = 10.0
# Cameras lock an account after about five failed attempts within half an hour.
AUTHENTICATION_BACKOFF_S = (300.0, 1800.0)
_URGENT_SLACK_S, _NORMAL_SLACK_S = -15.0, 0.0  # a camera that is about to alarm passes the backlog of an overload

log = logging.getLogger(__name__)


class LiveFeed:
    """Its thread only receives, so a camera that hangs occupies no worker. At most one task is pending at a time."""

    def __init__(
        self,
        camera: Camera,
        settings: CameraSettings,
        get_detector: Callable[[], Detector],
        pool: WorkerPool,
        controller: LoadController,
        clip_recorder: ClipRecorder,
    ) -> None:
        self.camera, self.settings = camera, settings
        self.selector = FrameSelector(camera, get_detector, controller.set_need)
        self.thread = threading.Thread(target=self._maintain_connection, name=f"receive-{camera.name}", daemon=True)
        self._pool, self._controller, self._clip_recorder = pool, controller, clip_recorder
        self._buffer: PacketBuffer | None = None
        self._is_stopping = threading.Event()
        self._submitted_s: float | None = None
        self.task_started_s = -math.inf
        self._undecodable_since_s: float | None = None
        self._main_stream_retry_s = -math.inf
        camera.on_alarm_start = self._record_alarm

    def stop_receiving(self) -> None:
        self._is_stopping.set()

    @property
    def is_task_running(self) -> bool:
        return self._submitted_s is not None and self.task_started_s >= self._submitted_s

    def get_pending_wait_s(self) -> float:
        """Return the time since the camera's last analysis if a task is unfinished, else 0."""
        submitted_s = self._submitted_s
        if submitted_s is None:
            return 0.0
        # A camera that sends a frame only once a minute has not been waiting for the CPU during that minute.
        return time.monotonic() - max(self.task_started_s, submitted_s - MAX_ANALYSIS_INTERVAL_S)

    def _maintain_connection(self) -> None:
        disable_wakeup_preemption()
        backoff, authentication_backoff = Backoff(), Backoff(*AUTHENTICATION_BACKOFF_S)
        while not self._is_stopping.is_set():
            previous_buffer = self._buffer
            try:
                self._receive_packets(self.settings.substream or self.settings.source or "")
                error = None
            except Exception as connection_error:  # the camera is retried, whatever the error
                error = connection_error
            if self._buffer is not previous_buffer:
                backoff.reset()
                authentication_backoff.reset()
            delay_s = (authentication_backoff if isinstance(error, AuthenticationError) else backoff).get_next_delay_s()
            if error and not self._is_stopping.is_set():
                hint = f"; next attempt in {delay_s / 60:.0f} minutes" if isinstance(error, AuthenticationError) else ""
                self.camera.report_failure(describe_failure(error) + hint)
            self._is_stopping.wait(delay_s)

    def _receive_packets(self, address: str) -> None:
        """Return once the camera has been offline for `RECONNECT_AFTER_S`: a new session may end a frozen stream."""
        online_s = time.monotonic()
        with closing(self._create_source(address).open_connection()) as connection:
            for buffer in connection:
                self._buffer, now_s = buffer, time.monotonic()
                if self.camera.is_online:
                    online_s = now_s
                if self._is_stopping.is_set() or now_s - online_s > RECONNECT_AFTER_S:
                    return
                self.camera.report_data()
                if self._submitted_s is None and self.selector.is_frame_due(buffer):
                    self._submitted_s = now_s
                    slack_s = _URGENT_SLACK_S if self.selector.rate_state.is_urgent else _NORMAL_SLACK_S
                    self._pool.submit_task(partial(self._run_analysis, buffer, now_s), slack_s)
                if (pause_s := self.selector.get_pause_s(buffer)) > 0:
                    time.sleep(pause_s)
        raise SourceError("the stream ended")

    def _run_analysis(self, buffer: PacketBuffer, submitted_s: float) -> None:
        wait_s, started_s = self.get_pending_wait_s(), time.monotonic()
        self.task_started_s, previous_time_s = started_s, self.selector.last_time_s
        try:
            if not self._is_stopping.is_set():
                self.selector.analyse_frames(buffer)
                self._check_decoding(self.selector.last_time_s > previous_time_s, started_s)
        except Exception as error:
            self.camera.report_failure(describe_failure(error))
        finally:
            self._submitted_s = None
            self._controller.record_task(time.monotonic() - started_s, started_s - submitted_s, wait_s)

    def _check_decoding(self, has_decoded_frame: bool, now_s: float) -> None:
        if has_decoded_frame:
            self._undecodable_since_s = None
        elif self._undecodable_since_s is None:
            self._undecodable_since_s = now_s
        elif now_s - self._undecodable_since_s > DECODE_TIMEOUT_S:
            raise SourceError("its video cannot be decoded")

    def _record_alarm(self, alarm_id: str) -> None:
        if self._buffer:
            self._clip_recorder.record_clip(alarm_id, self._buffer)
        if self.settings.substream and time.monotonic() >= self._main_stream_retry_s:
            threading.Thread(target=self._fetch_main_stream_image, args=(alarm_id,), daemon=True).start()

    def _fetch_main_stream_image(self, alarm_id: str) -> None:
        try:
            save_main_stream_image(self.camera, self._create_source(self.settings.source or ""), alarm_id)
        except Exception as error:
            if isinstance(error, AuthenticationError):
                self._main_stream_retry_s = time.monotonic() + AUTHENTICATION_BACKOFF_S[-1]
            log.warning("The main stream of camera %s gave no image: %s.", self.camera.name, describe_failure(error))

    def _create_source(self, address: str) -> LiveSource:
        return LiveSource(address, self.settings.interval, self.settings.certificate)


def describe_failure(error: Exception) -> str:
    """Return a message without secrets: the text of any error but an `EmberwatchError` may contain a URL."""
    return str(error) if isinstance(error, EmberwatchError) else f"unexpected {type(error).__name__}"
