"""The recent frames of a fixed camera, and the stack of present and past that the plume network takes."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from emberwatch.boxes import FloatArray
from emberwatch.images import ImageArray, downscale_image
from emberwatch.media.frames import Frame

WORKING_SIZE = 1024
"""The longer side at which frames are compared."""
MIN_SAMPLE_INTERVAL_S = 45.0
MAX_SAMPLE_INTERVAL_S = 960.0
"""After a longer gap the light has changed too much for a comparison."""
BACKGROUND_AGES_S = (300.0, 480.0, 720.0)
RECENT_COUNT = 2
MAX_SWAY = 0.02
"""A larger shift between two samples, as a fraction of the longer side, means that the view has changed."""
MIN_ALIGNMENT_RESPONSE = 0.05
MIN_CORRECTED_SHIFT_PX = 0.3
_EXPOSURE_CELL_PX = 32
_BLACK_OFFSET = 1  # keeps ratios of black pixels finite

PRESENT, BACKGROUND, RECENT, SPREAD = slice(0, 3), slice(3, 6), slice(6, 8), slice(8, 9)
"""A stack's channels: present RGB, background RGB, the gray of the last two samples, and the background's range."""
CHANNEL_COUNT = 9


@dataclass(frozen=True, eq=False)
class Sample:
    image: ImageArray
    time_s: float
    offset: FloatArray
    """The (x, y) shift of the scene since the first sample, in pixels."""


def decode_working_image(frame: Frame) -> ImageArray:
    """Return the RGB of `frame`, at most `WORKING_SIZE` pixels long."""
    original_size, frame.size = frame.size, WORKING_SIZE
    try:
        return downscale_image(frame.decode_resized().pixels, WORKING_SIZE)
    finally:
        frame.size = original_size


class FrameHistory:
    """About one sample a minute, back to the oldest of `BACKGROUND_AGES_S`."""

    def __init__(self) -> None:
        self.samples: deque[Sample] = deque()
        self._edges: Any = None

    @property
    def is_ready(self) -> bool:
        return len(self.samples) > RECENT_COUNT + 1

    def is_sample_due(self, time_s: float) -> bool:
        return not self.samples or abs(time_s - self.samples[-1].time_s) >= MIN_SAMPLE_INTERVAL_S

    def is_expired(self, time_s: float) -> bool:
        """Return True if no sample can be compared with a frame of `time_s`."""
        return not self.samples or not 0 <= time_s - self.samples[-1].time_s <= MAX_SAMPLE_INTERVAL_S

    def add_sample(self, image: ImageArray, time_s: float) -> None:
        """Append `image`. A gap, or a change of view or of resolution, discards the earlier samples."""
        edges = cv2.Laplacian(cv2.pyrDown(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)), cv2.CV_32F)
        shift = self._measure_shift(edges, time_s)
        self._edges = edges
        if shift is None:
            self.samples.clear()
        offset = np.zeros(2, np.float32) if shift is None else self.samples[-1].offset + shift
        self.samples.append(Sample(image, time_s, offset))
        while len(self.samples) > RECENT_COUNT + 2 and time_s - self.samples[1].time_s >= BACKGROUND_AGES_S[-1]:
            self.samples.popleft()

    def select_background(self) -> list[Sample]:
        """Return the sample nearest to each of `BACKGROUND_AGES_S`, the recent ones apart."""
        earlier, now_s = list(self.samples)[: -RECENT_COUNT - 1], self.samples[-1].time_s
        ages_s = np.array([now_s - sample.time_s for sample in earlier])
        return [earlier[np.abs(ages_s - age_s).argmin()] for age_s in BACKGROUND_AGES_S]

    def build_stack(self, background: Sequence[Sample], level: int = 0) -> ImageArray:
        """Return the network's input against three `background` samples, with its sides halved `level` times."""
        present = self.samples[-1]
        image = _reduce_image(present.image, level)
        previous, second_previous, first, second, third = (
            _match_exposure(_reduce_image(_align_sample(sample, present), level), image)
            for sample in (self.samples[-2], self.samples[-3], *background)
        )
        low, high = np.minimum(first, second), np.maximum(first, second)
        median = np.maximum(low, np.minimum(high, third))
        spread = np.maximum(high, third) - np.minimum(low, third)
        grays = [cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) for rgb in (previous, second_previous, spread)]
        return np.dstack([image, median, *grays])

    def _measure_shift(self, edges: Any, time_s: float) -> FloatArray | None:
        """Return the scene's shift since the last sample, or None if the two cannot be compared."""
        if self.is_expired(time_s) or edges.shape != self._edges.shape or min(edges.shape) < 2:
            return None
        window = cv2.createHanningWindow(edges.shape[::-1], cv2.CV_32F)
        shift, response = cv2.phaseCorrelate(self._edges * window, edges * window)
        if not response >= MIN_ALIGNMENT_RESPONSE or np.linalg.norm(shift) > MAX_SWAY * max(edges.shape):
            return None
        # OpenCV reports half a pixel for identical images with an odd transform size.
        bias, _ = cv2.phaseCorrelate(edges * window, edges * window)
        return 2 * (np.array(shift, np.float32) - np.array(bias, np.float32))


def _reduce_image(image: Any, level: int) -> Any:
    for _ in range(level):
        image = cv2.pyrDown(image)
    return image


def _align_sample(sample: Sample, present: Sample) -> Any:
    shift = present.offset - sample.offset
    if np.abs(shift).max() < MIN_CORRECTED_SHIFT_PX:
        return sample.image
    matrix = np.column_stack([np.eye(2), shift])
    return cv2.warpAffine(sample.image, matrix, sample.image.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)


def _match_exposure(image: Any, target: Any) -> Any:
    """Scale `image` to the brightness and color of `target`. The gain is a local median, which a plume hardly moves."""
    size = image.shape[1::-1]
    grid = [max(1, side // _EXPOSURE_CELL_PX) for side in size]
    source_cells, target_cells = (
        cv2.resize(rgb[::4, ::4].astype(np.float32), grid, interpolation=cv2.INTER_AREA) + _BLACK_OFFSET
        for rgb in (image, target)
    )
    gain = cv2.resize(cv2.medianBlur(target_cells / source_cells, 5), size)
    return cv2.multiply(image, gain, dtype=cv2.CV_8U)
