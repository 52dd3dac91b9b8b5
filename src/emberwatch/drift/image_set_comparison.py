"""Comparison of image sets that are not one fixed view, such as two directories of photographs, by their medians."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from emberwatch.boxes import FloatArray
from emberwatch.drift.effect_sizes import (
    COLOR_CAST_AXES,
    MAX_GREEN_SHIFT,
    MAX_WARMTH_SHIFT,
    MIN_CONTRAST_RATIO,
    MIN_SHARPNESS_RATIO,
)
from emberwatch.drift.image_statistics import ImageStatistics
from emberwatch.drift.novelty import FeatureReference
from emberwatch.drift.window import FrameSample

MAX_FEATURE_SHIFT = 0.6
MAX_BLANK_INCREASE = 0.3
_STANDARD_ERRORS = 3
_COMPARED_PAIR_COUNT = 15
_MIN_FIXED_VIEW_CORRELATION = 0.6


def has_unrelated_images(samples: Sequence[FrameSample]) -> bool:
    """Return True if an image typically does not resemble the previous one."""
    correlations = [
        cv2.computeECC(*(ImageStatistics(sample.image).half_gray for sample in samples[index : index + 2]))
        for index in range(0, len(samples) - 1, max(1, len(samples) // _COMPARED_PAIR_COUNT))
    ]
    return bool(correlations) and float(np.median(np.nan_to_num(correlations, nan=1))) < _MIN_FIXED_VIEW_CORRELATION


def compare_image_sets(
    current: Sequence[FrameSample], baseline: Sequence[FrameSample], reference: FeatureReference | None
) -> dict[str, float]:
    """Return the strength of each change. A shift must exceed its limit, and also the sampling error."""
    current_values, baseline_values = (np.array(list(map(_measure_image, samples))) for samples in (current, baseline))
    covered = (current_values[:, -1].mean() - baseline_values[:, -1].mean()) / MAX_BLANK_INCREASE
    if covered > 1:
        return {"covered": float(covered)}
    current_values, baseline_values = current_values[:, :-1], baseline_values[:, :-1]
    standard_errors = np.sqrt(current_values.var(axis=0) / len(current) + baseline_values.var(axis=0) / len(baseline))
    fixed_limits = [-math.log(MIN_SHARPNESS_RATIO), -math.log(MIN_CONTRAST_RATIO), MAX_WARMTH_SHIFT, MAX_GREEN_SHIFT]
    shifts = np.median(current_values, axis=0) - np.median(baseline_values, axis=0)
    sharpness, contrast, warmth, green = (
        shifts / np.maximum(fixed_limits, _STANDARD_ERRORS * standard_errors)
    ).tolist()
    strengths = {"defocused": -sharpness, "fogged": -contrast, "tinted": max(abs(warmth), abs(green))}
    if reference and max(strengths.values()) <= 1:
        means = [np.mean([sample.features for sample in samples], axis=0) for samples in (current, baseline)]
        max_distance = MAX_FEATURE_SHIFT + math.sqrt(1 / len(current) + 1 / len(baseline))
        strengths["changed"] = reference.compute_distance(*means) / max_distance
    return strengths


def _measure_image(sample: FrameSample) -> FloatArray:
    """Return log sharpness, log contrast, the two color casts, and 1 if the image is blank."""
    statistics = ImageStatistics(sample.image)
    contrast = float(statistics.contrast.mean())
    log_sharpness = math.log(float(np.sqrt(statistics.fine_energy).mean() + 1e-3) / contrast)
    color_cast = statistics.colors.mean(axis=0) @ COLOR_CAST_AXES / statistics.mean_brightness
    return np.array([log_sharpness, math.log(contrast / statistics.mean_brightness), *color_cast, statistics.is_blank])
