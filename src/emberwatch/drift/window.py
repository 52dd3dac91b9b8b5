"""A few samples of one camera, summarized as one image and one response of the detector."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from emberwatch.boxes import FloatArray
from emberwatch.drift.effect_sizes import EffectSizes, compute_effect_sizes
from emberwatch.drift.image_statistics import WIDTH, ImageStatistics, compute_median_image, make_thumbnail
from emberwatch.images import Channels, ImageArray
from emberwatch.runtime.detections import Detections
from emberwatch.runtime.detector import Detector

_RESAMPLING_LOSS = 0.35  # the attenuation of the fine band by bilinear scaling
_MIN_STABILITY = 0.1


@dataclass(frozen=True, eq=False)
class FrameSample:
    """One sampled frame, or the median of several."""

    image: ImageArray
    frame_width: int
    """Frames are decoded at the model's size, so this can change with the champion."""
    features: FloatArray
    max_score: float
    model: str
    """The model's version and size. Features and scores are comparable only if this is equal."""
    may_show_fire: bool
    """For a median, True if at least half of the samples do: what fewer show is not in the median."""

    @classmethod
    def from_frame(
        cls, frame: ImageArray, channels: Channels, detections: Detections, detector: Detector, has_alarm: bool
    ) -> Self:
        has_detection = bool(len(detections) and len(detections.filter_by_thresholds(detector.info.thresholds)))
        return cls(
            image=make_thumbnail(frame, channels),
            frame_width=frame.shape[1],
            features=detections.features,
            max_score=float(detections.scores.max(initial=0)),
            model=f"{detector.version}@{detector.size}",
            may_show_fire=has_alarm or has_detection,
        )


def summarize_samples(samples: Sequence[FrameSample]) -> FrameSample:
    """Return the medians of `samples`. The detector's response is taken only from those of the newest model."""
    model = samples[-1].model
    comparable = [sample for sample in samples if sample.model == model]
    return FrameSample(
        image=compute_median_image([sample.image for sample in samples]),
        frame_width=min(sample.frame_width for sample in samples),
        features=np.sort([sample.features for sample in comparable], axis=0)[len(comparable) // 2],
        max_score=sorted(sample.max_score for sample in comparable)[len(comparable) // 2],
        model=model,
        may_show_fire=2 * sum(sample.may_show_fire for sample in samples) >= len(samples),
    )


class SampleWindow:
    """A summary of samples with its statistics. A baseline is a window that was kept."""

    def __init__(self, summary: FrameSample, stability: FloatArray | None = None) -> None:
        self.summary = summary
        self.statistics = ImageStatistics(summary.image, stability)

    def compare_with(self, baseline: "SampleWindow") -> EffectSizes:
        """Allow for frames that are smaller than the baseline's, which have less fine detail with the same lens."""
        added_blur = max(0.0, (WIDTH / self.summary.frame_width) ** 2 - (WIDTH / baseline.summary.frame_width) ** 2)
        return compute_effect_sizes(self.statistics, baseline.statistics, math.exp(-_RESAMPLING_LOSS * added_blur))


def make_baseline(windows: Sequence[SampleWindow]) -> SampleWindow:
    baseline = SampleWindow(summarize_samples([window.summary for window in windows]))
    min_correlations = np.min([baseline.statistics.correlate_tiles(window.statistics) for window in windows], axis=0)
    baseline.statistics.stability = np.square(min_correlations).clip(min=_MIN_STABILITY)
    return baseline
