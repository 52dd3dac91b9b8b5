"""The path of one frame through the detector, its tiles, the plume detector, the masks, the rule and the verifier.

`watch`, `serve`, `evaluate` and the promotion gate all call it, so that they cannot disagree. It does no I/O.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import cv2

from emberwatch.alarms.evaluator import AlarmChanges, AlarmEvaluator
from emberwatch.alarms.observations import NormalizedBox
from emberwatch.alarms.verification import VerifierPool
from emberwatch.cameras.settings import CameraSettings
from emberwatch.images import ImageArray, downscale_image
from emberwatch.media.frames import Frame
from emberwatch.plumes.detector import PlumeDetector
from emberwatch.runtime.detections import Detections
from emberwatch.runtime.detector import Detector
from emberwatch.runtime.tile_scheduler import TileScheduler

SMALL_IMAGE_SIZE = 640
"""The longer side of the frames that a camera keeps: pre-alarm frames, its last frame and those of motion checks."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class FrameAnalysis:
    raw_detections: Detections
    """Including weak and masked boxes."""
    detections: Detections
    """What the masks and zones leave of them."""
    small_image: ImageArray
    changes: AlarmChanges


class FrameAnalyser:
    """The state of one camera's analysis. `pool` and `wait_for_verifier` are those of `AlarmEvaluator`."""

    def __init__(
        self, settings: CameraSettings, pool: VerifierPool | None = None, wait_for_verifier: bool = True
    ) -> None:
        self.settings = settings
        self.evaluator = AlarmEvaluator(settings.rule, settings.masks, settings.zones, pool, wait_for_verifier)
        self.plume_detector = PlumeDetector(settings.distant_smoke)
        self.focus_boxes: list[NormalizedBox] = []
        """Boxes that the tiles of every large frame cover, besides those of tracks and alarms."""
        self.error: str | None = None
        """The first failure of the tiles or the plume detector."""
        self._tile_scheduler = TileScheduler()

    @property
    def next_frame_time_s(self) -> float:
        return self.evaluator.tracker.next_frame_time_s

    def apply_settings(self, settings: CameraSettings) -> None:
        self.settings, self.plume_detector.enabled, self.error = settings, settings.distant_smoke, None
        self.evaluator.apply_settings(settings.rule, settings.masks, settings.zones)

    def detect_whole_frame(self, detector: Detector, frame: Frame, conf: float | None = None) -> Detections:
        """Detect down to the rule's weakest score, or to `conf` if that is lower. It changes no state."""
        frame.size = self.settings.size or detector.size
        min_confidence = self.evaluator.get_min_confidence(detector)
        conf = min_confidence if conf is None else min(conf, min_confidence)
        return detector.detect(frame.decode_resized(), conf=conf, size=self.settings.size)

    def analyse_frame(
        self,
        detector: Detector,
        frame: Frame,
        time_s: float,
        whole_frame_detections: Detections | None = None,
        min_step_s: float = 0.0,
    ) -> FrameAnalysis:
        """Analyse `frame`, captured at `time_s`. `min_step_s` is that of `AlarmTracker.update`."""
        raw_detections = whole_frame_detections
        if raw_detections is None:
            raw_detections = self.detect_whole_frame(detector, frame)
        small_image = downscale_image(frame.decode_resized().pixels, SMALL_IMAGE_SIZE, cv2.INTER_LINEAR)
        plumes = None
        with self._record_error("tiles"):
            raw_detections = self._add_tile_detections(detector, frame, raw_detections, time_s)
        with self._record_error("distant smoke"):
            plumes = self.plume_detector.detect_plumes(detector, frame, time_s)
        detections = self.evaluator.filter_detections(raw_detections)
        confirmed = self.evaluator.filter_detections(plumes) if plumes else None
        changes = self.evaluator.evaluate_frame(
            detector, detections, small_image, frame.decode_full_size, time_s, confirmed, min_step_s
        )
        return FrameAnalysis(raw_detections, detections, small_image, changes)

    def release_frames(self) -> None:
        self.evaluator.release_frames()
        self.plume_detector, self._tile_scheduler = PlumeDetector(self.settings.distant_smoke), TileScheduler()

    def _add_tile_detections(self, detector: Detector, frame: Frame, whole: Detections, time_s: float) -> Detections:
        if not self.settings.tiles:
            return whole
        conf, zones = self.evaluator.get_min_confidence(detector), self.settings.zones.values()
        focus_boxes = self.evaluator.tracker.list_followed_boxes() + self.focus_boxes
        return self._tile_scheduler.add_tile_detections(detector, frame, whole, time_s, conf, focus_boxes, zones)

    @contextmanager
    def _record_error(self, stage: str) -> Iterator[None]:
        """The failure of a further `stage` must not stop the alarms of the whole frame."""
        try:
            yield
        except Exception as error:
            if self.error is None:
                self.error = f"The analysis of {stage} failed: {error}"
                logger.exception("%s", self.error)
