"""Alignment of a view with a baseline of the same camera, and comparisons of their tiles."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from emberwatch.boxes import FloatArray
from emberwatch.drift.image_statistics import HEIGHT, NOISE_LEVEL, WIDTH, ImageStatistics

TileMask = NDArray[np.bool_]

MAX_SHIFT = 0.02
"""The displacement that is not yet a move, as a fraction of the width."""
MATCH_CORRELATION, EXACT_CORRELATION = 0.55, 0.85
"""The correlations above which a tile shows the same content, and shows it at the same position."""
FLAT_DETAIL = 0.4
"""The level of detail below which a tile contains only noise."""
_MIN_UNMOVED_FRACTION = 0.6
_MAX_FLATTENED_FRACTION = 0.35  # above this, the edge of a cover may have been fitted to a horizon
_MIN_MOVE_GAIN, _MIN_SWAY_GAIN = 0.12, 0.02  # of the mean correlation, for a motion to be accepted
_MIN_MATCHED_FRACTION = 0.25
_MIN_FIT_CORRELATION = 0.4
_ECC_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.003)


class Alignment(NamedTuple):
    view: ImageStatistics
    """Warped back to the baseline's position, if that fits better."""
    is_matched: TileMask
    shift: float
    """The displacement in units of `MAX_SHIFT`."""


def align_view(view: ImageStatistics, baseline: ImageStatistics) -> Alignment:
    correlations = view.correlate_tiles(baseline)
    unmoved = Alignment(view, correlations > MATCH_CORRELATION, 0.0)
    if average_by_detail(correlations > EXACT_CORRELATION, baseline) > _MIN_UNMOVED_FRACTION:
        return unmoved
    motion = _estimate_motion(view, baseline)
    if motion is None:
        return unmoved
    warped, shift = _undo_motion(view, motion), _compute_displacement(motion) / MAX_SHIFT
    warped_correlations = warped.correlate_tiles(baseline)
    is_matched = warped_correlations > MATCH_CORRELATION
    gain = average_by_detail(warped_correlations, baseline) - average_by_detail(correlations, baseline)
    may_be_covered = shift > 1 and compute_flattened_fraction(view, baseline) > _MAX_FLATTENED_FRACTION
    min_gain = _MIN_MOVE_GAIN if shift > 1 else _MIN_SWAY_GAIN
    if may_be_covered or gain < min_gain or is_matched.mean() < _MIN_MATCHED_FRACTION:
        return unmoved
    return Alignment(warped, unmoved.is_matched | is_matched, shift)


def average_by_detail(values: FloatArray | TileMask, baseline: ImageStatistics) -> float:
    """Return a mean over tiles in which sky and bare walls have little weight."""
    weights = (baseline.detail - NOISE_LEVEL / 2).clip(1e-3, 3) * baseline.stability
    return float(values @ weights / weights.sum())


def compute_unchanged_fraction(view: ImageStatistics, baseline: ImageStatistics) -> float:
    return float(np.mean(view.correlate_tiles(baseline) > EXACT_CORRELATION))


def compute_flattened_fraction(view: ImageStatistics, baseline: ImageStatistics) -> float:
    """Return the increase in the fraction of featureless tiles."""
    return float(np.mean(view.detail < FLAT_DETAIL) - np.mean(baseline.detail < FLAT_DETAIL))


def _estimate_motion(view: ImageStatistics, baseline: ImageStatistics) -> FloatArray | None:
    """Return the affine map from the baseline's half-size pixels to the view's, if one fits."""
    template, image = baseline.normalized_edges, view.normalized_edges
    (shift_x, shift_y), _ = cv2.phaseCorrelate(template, image)
    initial_motion = np.array([[1, 0, shift_x], [0, 1, shift_y]], np.float32)
    try:
        correlation, motion = cv2.findTransformECC(template, image, initial_motion, cv2.MOTION_AFFINE, _ECC_CRITERIA)
    except cv2.error:  # raised when the alignment does not converge
        return None
    return np.asarray(motion, np.float32) if correlation > _MIN_FIT_CORRELATION else None


def _compute_displacement(motion: FloatArray) -> float:
    """Return the mean displacement of the centers of the four quadrants, as a fraction of the width."""
    points = np.array([[x * WIDTH / 8, y * HEIGHT / 8, 1] for x in (1, 3) for y in (1, 3)])
    return float(np.linalg.norm(points @ motion.T - points[:, :2], axis=1).mean() / (WIDTH / 2))


def _undo_motion(view: ImageStatistics, motion: FloatArray) -> ImageStatistics:
    """Compensate for the sway of a mast. Nearest-neighbor interpolation adds no blur."""
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    full_size_motion = motion * np.array([1, 1, 2], np.float32)
    image = cv2.warpAffine(view.image, full_size_motion, (WIDTH, HEIGHT), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return ImageStatistics(np.asarray(image, np.uint8))
