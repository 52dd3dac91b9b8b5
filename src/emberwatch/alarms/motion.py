"""Tells a box whose content changes, as flames and smoke do, from static scenery such as an orange floor."""

import math
from collections import deque
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from emberwatch.alarms.observations import NormalizedBox
from emberwatch.boxes import FloatArray
from emberwatch.images import ImageArray

FLICKER_INTERVAL_S = 0.2
BACKGROUND_INTERVAL_S = 30.0  # a distant plume or a steady flame hardly changes from one second to the next
MIN_PIXEL_CHANGE = 6  # levels of 255: more than noise and compression leave at this size
MIN_CHANGED_FRACTION = 0.25  # of a box; a person who walks through it changes less
MIN_CROP_SIDE = 3  # pixels of `_GRAY_SIZE`
_GRAY_SIZE = (208, 117)
_BLACK_OFFSET = 8  # keeps ratios of black pixels finite


@dataclass
class _Sample:
    time_s: float
    image: ImageArray
    """RGB or gray. A frame that is kept is gray, which takes a third of the memory."""

    @cached_property
    def _gray(self) -> ImageArray:
        # INTER_AREA is several times faster at an integer ratio.
        doubled = cv2.resize(_convert_to_gray(self.image), (2 * _GRAY_SIZE[0], 2 * _GRAY_SIZE[1]))
        return cv2.resize(doubled, _GRAY_SIZE, interpolation=cv2.INTER_AREA)  # type: ignore[return-value]

    def crop_box(self, box: NormalizedBox) -> FloatArray:
        left, top, right, bottom = (edge * side for edge, side in zip(box, _GRAY_SIZE * 2, strict=True))
        crop = self._gray[int(top) : math.ceil(bottom), int(left) : math.ceil(right)]
        return crop.astype(np.float32) + _BLACK_OFFSET


class MotionDetector:
    """Keeps a few earlier frames, and does little work on them until `has_changed` is called."""

    def __init__(self) -> None:
        self._recent: deque[_Sample] = deque(maxlen=4)
        self._background: deque[_Sample] = deque(maxlen=2)
        self._latest: _Sample | None = None

    def add_frame(self, image: ImageArray, time_s: float) -> None:
        self._latest = _Sample(time_s, image)
        for samples, step_s in ((self._recent, FLICKER_INTERVAL_S / 3), (self._background, BACKGROUND_INTERVAL_S)):
            if not samples or time_s - samples[-1].time_s >= step_s:
                self._latest.image = _convert_to_gray(self._latest.image)
                samples.append(self._latest)

    def has_changed(self, box: NormalizedBox) -> bool:
        """Return True if `box` differs from a moment ago or from up to a minute ago, apart from exposure.

        What cannot be judged counts as changed: the first frame, and a tiny box. A repeated frame is static like any
        other; the older comparison covers cameras that are polled more often than they have a new image.
        """
        latest = self._latest
        if latest is None or latest is self._background[0]:
            return True
        earlier = [sample for sample in self._recent if latest.time_s - sample.time_s >= FLICKER_INTERVAL_S]
        crop = latest.crop_box(box)
        if max(crop.shape) < MIN_CROP_SIDE:
            return True
        return any(_is_different(crop, sample.crop_box(box)) for sample in (*earlier[-1:], self._background[0]))


def _convert_to_gray(image: ImageArray) -> ImageArray:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)  # type: ignore[return-value]


def _is_different(crop: FloatArray, earlier_crop: FloatArray) -> bool:
    exposure_ratio = np.median(crop / earlier_crop)
    return bool(np.mean(np.abs(crop - exposure_ratio * earlier_crop) > MIN_PIXEL_CHANGE) >= MIN_CHANGED_FRACTION)
