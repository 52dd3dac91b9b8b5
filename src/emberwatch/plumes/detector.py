"""One camera's detection of distant smoke, from frames to confirmed boxes."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from emberwatch import CLASSES
from emberwatch.images import ImageArray
from emberwatch.media.frames import Frame
from emberwatch.plumes.appearance import AppearanceCheck
from emberwatch.plumes.history import BACKGROUND, FrameHistory, Sample, decode_working_image
from emberwatch.plumes.model import CELL_SIZE, PlumeModel, load_plume_model
from emberwatch.plumes.scene_prior import compute_logit_penalties
from emberwatch.plumes.tracker import PlumeTrack, PlumeTracker, Region, find_regions
from emberwatch.runtime.detections import Detections
from emberwatch.runtime.detector import Detector
from emberwatch.runtime.verifier import Verifier

SLOW_INTERVAL_S = 8.0
"""A camera whose frames are this far apart is a lookout, unless its settings say otherwise."""
LEVELS = (0, 1, 2)
"""The numbers of times that a stack is halved, for plumes of every size."""
MAX_BACKGROUND_AGE_S = 7200.0
MIN_STACK_SIDE = 32


class PlumeDetector:
    """With `enabled` None, it works only while the camera's frames are `SLOW_INTERVAL_S` or more apart."""

    def __init__(self, enabled: bool | None = None) -> None:
        self.enabled = enabled
        self._history, self._tracker = FrameHistory(), PlumeTracker()
        self._clear_background: Sequence[Sample] = ()
        """The background from before the plumes in view. The recent one comes to include them."""
        self._frame_times_s: deque[float] = deque(maxlen=4)

    def detect_plumes(self, detector: Detector, frame: Frame, time_s: float) -> Detections | None:
        """Return the confirmed plumes in view, or None. About one frame a minute is analysed."""
        self._frame_times_s.append(time_s)
        if not self._is_active():
            if self._history.samples and (self.enabled is False or self._history.is_expired(time_s)):
                self._history, self._tracker, self._clear_background = FrameHistory(), PlumeTracker(), ()
            return None
        if self._history.is_sample_due(time_s):
            model = load_plume_model(detector.info.plumes.get("network"))
            self.add_sample(model, decode_working_image(frame), time_s, detector.verifier)
        plumes = sorted(self._tracker.list_plumes(), key=lambda plume: -plume.logit)
        if not plumes:
            return None
        image = frame.decode_resized()
        boxes = np.stack([plume.box for plume in plumes]) * np.array([image.width, image.height] * 2, np.float32)
        scores = 1 / (1 + np.exp(-np.array([plume.logit for plume in plumes], np.float32)))
        return Detections(boxes, scores, np.full(len(plumes), CLASSES.index("smoke")), image.width, image.height)

    def add_sample(
        self, model: PlumeModel, image: ImageArray, time_s: float, verifier: Verifier | None = None
    ) -> list[PlumeTrack]:
        """Analyse an image of `decode_working_image`, and return the confirmed plumes."""
        history = self._history
        history.add_sample(image, time_s)
        if not history.is_ready:
            self._clear_background = ()
            self._tracker.update_tracks([], time_s)
            return self._tracker.list_plumes()
        background = history.select_background()
        mature_regions = self._find_regions(model, self._clear_background) if self._clear_background else []
        check = AppearanceCheck(verifier, image, background[-1].image).compute_evidence if verifier else None
        self._tracker.update_tracks(self._find_regions(model, background), time_s, mature_regions, check)
        plumes = self._tracker.list_plumes()
        if not plumes:
            self._clear_background = ()
        elif not self._clear_background or time_s - self._clear_background[0].time_s > MAX_BACKGROUND_AGE_S:
            self._clear_background = background
        return plumes

    def _is_active(self) -> bool:
        if self.enabled is not None:
            return self.enabled
        times_s = self._frame_times_s
        if len(times_s) < 2:
            return False
        # A pending alarm makes a polled camera faster for a while, which must not end a plume's alarm.
        return bool(self._tracker.list_plumes()) or times_s[-1] - times_s[0] >= SLOW_INTERVAL_S * (len(times_s) - 1)

    def _find_regions(self, model: PlumeModel, background: Sequence[Sample]) -> list[Region]:
        regions = []
        for level in LEVELS:
            stack = self._history.build_stack(background, level)
            if min(stack.shape[:2]) >= MIN_STACK_SIDE:
                cell_size = CELL_SIZE / np.array(stack.shape[1::-1], np.float32)
                logits = model.compute_logits(stack) - compute_logit_penalties(stack[..., BACKGROUND])
                regions += find_regions(logits, cell_size)
        return regions
