"""Effect sizes between a view and a baseline of the same camera, each scaled so that 1 is its limit.

Exposure multiplies an image, so every measure is a ratio or a correlation that is invariant to it. Each is a median
or a fraction over tiles, so that a parked truck or a cloud does not decide for the whole image.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from emberwatch.boxes import FloatArray
from emberwatch.drift.alignment import (
    FLAT_DETAIL,
    TileMask,
    align_view,
    average_by_detail,
    compute_flattened_fraction,
    compute_unchanged_fraction,
)
from emberwatch.drift.image_statistics import BLACK_LEVEL, NOISE_LEVEL, ImageStatistics

MIN_SHARPNESS_RATIO, MIN_CONTRAST_RATIO = 0.68, 0.72
MAX_WARMTH_SHIFT, MAX_GREEN_SHIFT = 0.16, 0.1
"""The allowed color casts from blue to amber, the axis on which daylight varies, and from magenta to green."""
COLOR_CAST_AXES = np.array([[1, 0, -1], [-0.5, 1, -0.5]], np.float32).T
_MAX_SAME_LIGHT_RATIO = 1.5
# The fractions of the baseline's detail that may be missing: in general, while the rest is exactly in position, and
# including the detail that is too faint to see under the present light.
_MAX_MISSING_FRACTION, _MAX_REARRANGED_FRACTION, _MAX_UNMATCHED_FRACTION = 0.4, 0.6, 0.75
_MAX_BLOCKED_FRACTION = 0.3  # of tiles that became flat, at another brightness
_MIN_BLOCKED_LEVELS, _MIN_BLOCKED_RATIO = 15, 0.6
_MAX_DARK_FRACTION = 0.87
_MAX_REARRANGED_FLATTENING, _MIN_REARRANGED_UNCHANGED = 0.2, 0.1
_MIN_COVERED_FLATTENING, _MIN_COVERED_UNCHANGED = 0.25, 0.2
_MIN_DEFOCUSED_CORRELATION = 0.85
_MAX_EDGE_WEIGHT = 5
_HEAVY_BLUR_STRENGTH = 2


@dataclass(frozen=True)
class EffectSizes:
    strengths: dict[str, float]
    has_other_lighting: bool
    """If True, the colors of the two images say nothing about the camera."""
    is_warming: bool = False
    """True if the color has shifted moderately, and only between amber and blue, as at sunset."""

    @property
    def max_strength(self) -> float:
        return max(self.strengths.values())

    @property
    def is_unchanged(self) -> bool:
        return self.max_strength <= 1 and not (self.has_other_lighting or self.is_warming)


def compute_effect_sizes(view: ImageStatistics, baseline: ImageStatistics, expected_sharpness: float) -> EffectSizes:
    """Compare `view` with `baseline`. A view that is missing or moved is not also reported as blurred or tinted.

    `expected_sharpness` is the fraction of the baseline's fine detail that an intact camera would show.
    """
    view, is_matched, shift = align_view(view, baseline)
    light_ratio = _estimate_light_ratio(view, baseline, is_matched)
    has_other_lighting = (
        view.is_infrared != baseline.is_infrared or not 1 / _MAX_SAME_LIGHT_RATIO < light_ratio < _MAX_SAME_LIGHT_RATIO
    )
    if shift > 1:
        return EffectSizes({"moved": shift}, has_other_lighting)
    scene_loss = _measure_scene_loss(view, baseline, is_matched, light_ratio)
    if max(scene_loss.values()) > 1 or not is_matched.any():
        return EffectSizes(scene_loss, has_other_lighting)
    degradation, is_warming = _measure_degradation(view, baseline, is_matched, light_ratio, expected_sharpness)
    return EffectSizes({"moved": shift} | scene_loss | degradation, has_other_lighting, is_warming)


def _estimate_light_ratio(view: ImageStatistics, baseline: ImageStatistics, is_matched: TileMask) -> float:
    """Return the gain that all channels share where the scene is visible. A tint leaves one channel unchanged."""
    ratios = (view.colors / baseline.colors)[is_matched if is_matched.any() else ~is_matched]
    has_signal = baseline.colors.mean(axis=0) > baseline.mean_brightness / 2  # an amber scene has no blue to measure
    gains = np.sort(ratios, axis=0)[len(ratios) // 2, has_signal]
    return min(max(1.0, float(gains.min())), float(gains.max()))


def _measure_scene_loss(
    view: ImageStatistics, baseline: ImageStatistics, is_matched: TileMask, light_ratio: float
) -> dict[str, float]:
    """Return how much of the scene is missing, keyed by the most likely cause."""
    expected_brightness, is_darker = baseline.brightness * light_ratio, light_ratio < 1 / _MAX_SAME_LIGHT_RATIO
    is_too_faint = (expected_brightness < 2 * BLACK_LEVEL) | (baseline.detail * light_ratio < NOISE_LEVEL)
    is_missing = ~is_matched & ~(is_too_faint & is_darker)
    tolerance = np.maximum(_MIN_BLOCKED_LEVELS, _MIN_BLOCKED_RATIO * np.maximum(view.brightness, expected_brightness))
    is_blocked = (np.abs(view.brightness - expected_brightness) > tolerance) & ~is_matched & (view.detail < FLAT_DETAIL)
    blocked = float(is_blocked.mean()) / _MAX_BLOCKED_FRACTION
    has_few_blocked_tiles = blocked <= 0.5
    is_rearranged = (
        has_few_blocked_tiles
        and compute_flattened_fraction(view, baseline) <= _MAX_REARRANGED_FLATTENING
        and compute_unchanged_fraction(view, baseline) > _MIN_REARRANGED_UNCHANGED
    )
    missing = max(
        average_by_detail(is_missing, baseline)
        / (_MAX_REARRANGED_FRACTION if is_rearranged else _MAX_MISSING_FRACTION),
        average_by_detail(~is_matched, baseline) / _MAX_UNMATCHED_FRACTION,
    )
    dark = float(np.mean((view.brightness < BLACK_LEVEL) | (~is_matched & view.is_blank))) / _MAX_DARK_FRACTION
    if missing > 1 and has_few_blocked_tiles and dark <= 1:
        return {_classify_scene_loss(view, baseline, is_darker): missing}
    return {"covered": max(missing, blocked, dark)}


def _classify_scene_loss(view: ImageStatistics, baseline: ImageStatistics, is_darker: bool) -> str:
    """Return the cause of a missing scene that no motion restores and no flat patch hides."""
    if is_darker or compute_unchanged_fraction(view, baseline) > _MIN_COVERED_UNCHANGED:
        return "covered"
    has_lost_detail = view.detail.mean() < baseline.detail.mean() / 2
    if has_lost_detail and cv2.computeECC(baseline.half_gray, view.half_gray) > _MIN_DEFOCUSED_CORRELATION:
        return "defocused"
    is_flat = view.is_blank or compute_flattened_fraction(view, baseline) > _MIN_COVERED_FLATTENING
    return "covered" if is_flat else "moved"


def _measure_degradation(
    view: ImageStatistics,
    baseline: ImageStatistics,
    is_matched: TileMask,
    light_ratio: float,
    expected_sharpness: float,
) -> tuple[dict[str, float], bool]:
    """Return the changes of focus, contrast and color where the scene is visible, and `EffectSizes.is_warming`."""
    weights = np.square(baseline.detail.clip(max=_MAX_EDGE_WEIGHT)) * baseline.stability * is_matched
    gains = view.contrast / baseline.contrast
    gain = _compute_weighted_median(gains, weights)
    relative_gain = _compute_weighted_median(gains * baseline.brightness / view.brightness, weights)
    contrast_ratio = max(relative_gain, 0.9 * gain)  # dawn lowers only the first, and a cloud only the second
    tolerance = 1 + abs(math.log(light_ratio))  # a larger change of light explains more
    warmth, green = _measure_color_cast(view, baseline, gain) / np.array(
        [MAX_WARMTH_SHIFT * tolerance, MAX_GREEN_SHIFT]
    )
    sharpness_ratio = _compute_weighted_median(_compute_sharpness(view) / _compute_sharpness(baseline) / gains, weights)
    defocused = _ratio_to_strength(sharpness_ratio / expected_sharpness, MIN_SHARPNESS_RATIO)
    fogged = _ratio_to_strength(contrast_ratio, MIN_CONTRAST_RATIO) / (tolerance if light_ratio < 1 else 1)
    if defocused > max(_HEAVY_BLUR_STRENGTH, fogged):  # heavy blur also lowers the coarse band
        fogged = 0.0
    return {"defocused": defocused, "fogged": fogged, "tinted": float(max(warmth, green))}, warmth > 0.5 > green


def _compute_sharpness(view: ImageStatistics) -> FloatArray:
    """Return the fine detail above the noise, which the flattest tiles measure."""
    return np.sqrt((view.fine_energy - np.sort(view.fine_energy)[2]).clip(min=1e-3))


def _measure_color_cast(view: ImageStatistics, baseline: ImageStatistics, contrast_gain: float) -> FloatArray:
    """Return the shift along each of `COLOR_CAST_AXES` that neither exposure nor desaturation by fog explains."""
    current, previous = view.colors @ COLOR_CAST_AXES, baseline.colors @ COLOR_CAST_AXES
    scale = view.brightness[:, None] + BLACK_LEVEL / 4
    exposure_residual = (current - previous * (view.brightness / baseline.brightness)[:, None]) / scale
    fog_residual = (current - previous * contrast_gain) / scale
    return np.abs(np.sort([exposure_residual, fog_residual], axis=1)[:, len(scale) // 2]).min(axis=0)


def _ratio_to_strength(ratio: float, min_ratio: float) -> float:
    return max(0.0, math.log(max(ratio, 1e-3)) / math.log(min_ratio))


def _compute_weighted_median(values: FloatArray, weights: FloatArray) -> float:
    order = np.argsort(values)
    cumulative_weights = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(cumulative_weights, cumulative_weights[-1] / 2)]])
