"""Drift checks for a live camera: sampling of its frames, persistence of its baselines, and frames for labelling."""

import logging
import math
from collections.abc import Callable
from pathlib import Path

from emberwatch.drift.detector import DriftDetector
from emberwatch.drift.labelling_queue import LabellingQueue, get_labelling_reason
from emberwatch.drift.novelty import FeatureReference
from emberwatch.drift.settings import DriftSettings
from emberwatch.drift.status import DriftStatus
from emberwatch.drift.store import DriftRecord, consume_accept_request, get_record_path, load_record, save_record
from emberwatch.drift.window import FrameSample, SampleWindow, summarize_samples
from emberwatch.errors import EmberwatchError
from emberwatch.images import Channels, ImageArray
from emberwatch.runtime.detections import Detections
from emberwatch.runtime.detector import Detector

FRAMES_PER_SAMPLE = 12
"""Keeps the cost of sampling under a tenth of the detector's."""
WARMUP_SAMPLE_COUNT = 100
"""The number of samples that are exempt from `FRAMES_PER_SAMPLE`, so that a short recording is checked too."""
MAX_SAMPLE_INTERVAL_S = 10.0
"""A slow camera is sampled at this interval, however few frames it sends."""
SAVE_INTERVAL_S = 900.0
"""The record is also saved whenever the status or a baseline changes."""
QUEUE_INTERVAL_S = 60.0

logger = logging.getLogger(__name__)


class DriftMonitor:
    """Checks one camera for drift. With `state_directory`, its baselines and status persist across restarts."""

    def __init__(
        self,
        camera: str,
        state_directory: Path | None = None,
        settings: DriftSettings | None = None,
        queue: LabellingQueue | None = None,
    ) -> None:
        self.camera, self._state_directory, self._queue = camera, state_directory, queue
        self._settings = settings or DriftSettings()
        self._drift_detector = DriftDetector(self._settings.persistence)
        if state_directory and (record := load_record(get_record_path(state_directory, camera))):
            self._drift_detector = DriftDetector(self._settings.persistence, record.baselines, record.status)
        self._samples: list[FrameSample] = []
        self._last_window: SampleWindow | None = None
        self._reference: FeatureReference | None = None
        self._reference_version = ""
        self._frame_budget = WARMUP_SAMPLE_COUNT * FRAMES_PER_SAMPLE
        self._sampled_at_s = self._saved_at_s = self._queued_at_s = -math.inf
        self._saved_state: object = None

    @property
    def status(self) -> DriftStatus:
        return self._drift_detector.status

    def observe(
        self,
        frame: ImageArray,
        channels: Channels,
        detections: Detections,
        detector: Detector,
        time_s: float,
        has_alarm: bool,
        decode_full_size: Callable[[], ImageArray] | None = None,
    ) -> DriftStatus | None:
        """Process an analysed frame. Return the status if drift has just started or ended.

        `decode_full_size` returns the frame as full-size RGB, and is called only if the frame is queued for labelling.
        """
        self._frame_budget += 1
        elapsed_s = abs(time_s - self._sampled_at_s)
        is_over_budget = self._frame_budget < FRAMES_PER_SAMPLE and elapsed_s < MAX_SAMPLE_INTERVAL_S
        if elapsed_s < self._settings.sample_every_s or is_over_budget:
            return None
        sample = FrameSample.from_frame(frame, channels, detections, detector, has_alarm)
        self._samples.append(sample)
        self._frame_budget, self._sampled_at_s = max(0, self._frame_budget - FRAMES_PER_SAMPLE), time_s
        was_drifting = self.status.drift
        if len(self._samples) >= self._settings.window:
            self._finish_window(detector, time_s)
        has_drift_started = self.status.drift and not was_drifting
        if has_drift_started or abs(time_s - self._queued_at_s) >= QUEUE_INTERVAL_S:
            rgb = frame[..., ::-1] if channels == "bgr" else frame
            self._queue_frame(sample.image, decode_full_size or (lambda: rgb), detections, detector)
        return self.status if self.status.drift != was_drifting else None

    def close(self) -> None:
        self._save_record()

    def _finish_window(self, detector: Detector, time_s: float) -> None:
        if self._state_directory and consume_accept_request(self._state_directory, self.camera):
            self._drift_detector.accept_view()
        if self._reference_version != detector.version:
            self._reference_version, self._reference = detector.version, FeatureReference.from_detector(detector)
        self._last_window, self._samples = SampleWindow(summarize_samples(self._samples)), []
        status = self._drift_detector.update_status(self._last_window, self._reference)
        change_kinds = {change.kind for change in status.changes}
        baselines = {baseline.summary for baseline in self._drift_detector.baselines}
        state = status.state, change_kinds, status.unfamiliar, baselines
        if state != self._saved_state or abs(time_s - self._saved_at_s) >= SAVE_INTERVAL_S:
            self._saved_state, self._saved_at_s = state, time_s
            self._save_record()

    def _save_record(self) -> None:
        if self._state_directory is None or self._last_window is None:
            return
        record = DriftRecord(self.camera, self.status, self._drift_detector.baselines, self._last_window.summary.image)
        try:
            save_record(self._state_directory, record)
        except OSError as error:
            logger.warning("The baselines of %s cannot be saved: %s", self.camera, error)

    def _queue_frame(
        self, thumbnail: ImageArray, decode_rgb: Callable[[], ImageArray], detections: Detections, detector: Detector
    ) -> None:
        thresholds = detector.info.thresholds
        reason = get_labelling_reason(self.status, detections, thresholds, thumbnail)
        if reason or self.status.drift or self.status.unfamiliar:
            self._queued_at_s = self._sampled_at_s
        if reason is None or self._queue is None:
            return
        try:
            predictions = detections.filter_by_thresholds(thresholds)
            self._queue.add_frame(decode_rgb(), predictions, self.camera, reason, detector.version)
        except (OSError, EmberwatchError) as error:
            logger.warning("A frame of %s cannot be queued for labelling: %s", self.camera, error)
