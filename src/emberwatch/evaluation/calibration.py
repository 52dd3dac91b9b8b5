"""Selection of each class's score threshold on validation images.

A missed fire is worse than a false box, so the thresholds start where F2 is best, in which recall counts twice as
much as precision. Most of what that adds to F1's choice is faint boxes on images that are flagged anyway, so they then
rise towards F1's for as long as hardly an image is lost. Misplaced boxes count as false, so no negatives are needed.
"""

from collections.abc import Sequence

import numpy as np

from emberwatch.evaluation.metrics.average_precision import Matches, compute_f_score, match_detections
from emberwatch.evaluation.metrics.bootstrap import resample_sums
from emberwatch.evaluation.metrics.image_level import find_flagged_images, find_positive_images
from emberwatch.runtime.detections import Detections
from emberwatch.sample import Sample

DEFAULT_THRESHOLD = 0.25
"""For a class without labelled boxes, and for predictions that come without thresholds."""
DEFAULT_THRESHOLD_WEIGHT = 10
"""The weight of the default threshold, as a number of images that show the class."""
CANDIDATE_THRESHOLDS = np.arange(5, 61) / 100
PLATEAU_FRACTION = 0.99
MIN_FLAGGED_FRACTION = 0.99
MIN_IMAGES_TO_MOVE = 30
"""With fewer validation images of a class, the bootstrap is unreliable and a starting threshold is kept."""
SIGNIFICANCE_LEVEL = 0.025


def calibrate_thresholds(
    samples: Sequence[Sample], detections: Sequence[Detections], start_thresholds: dict[str, float] | None = None
) -> dict[str, float]:
    """Return a threshold for each class. It moves from `start_thresholds` only as far as `samples` support."""
    matches = match_detections(samples, detections)
    ranges = {name: (_select_threshold(item, 2), _select_threshold(item, 1)) for name, item in matches.items()}
    steps = [
        {name: round(low + fraction * max(0, high - low), 3) for name, (low, high) in ranges.items()}
        for fraction in np.linspace(0, 1, 11).tolist()
    ]
    positive = find_positive_images(matches)
    counts = [find_flagged_images(matches, step)[positive].sum() for step in steps]
    targets = [step for step, count in zip(steps, counts, strict=True) if count >= MIN_FLAGGED_FRACTION * counts[0]][-1]
    if start_thresholds is None:
        return targets
    return {name: _limit_threshold_change(matches[name], start_thresholds[name], targets[name]) for name in targets}


def _select_threshold(matches: Matches, beta: float) -> float:
    """Return the middle of the F-score's plateau, which is steadier than its peak. Few images can only lower it."""
    f_scores = compute_f_score(*matches.compute_precision_recall(CANDIDATE_THRESHOLDS), beta)
    if not f_scores.any():
        return float(CANDIDATE_THRESHOLDS[0]) if matches.labelled.any() else DEFAULT_THRESHOLD
    best = float(np.median(CANDIDATE_THRESHOLDS[f_scores >= PLATEAU_FRACTION * f_scores.max()]))
    image_count = int(np.count_nonzero(matches.labelled))
    regularized = np.average([best, DEFAULT_THRESHOLD], weights=[image_count, DEFAULT_THRESHOLD_WEIGHT])
    return round(min(best, float(regularized)), 3)


def _limit_threshold_change(matches: Matches, start: float, target: float) -> float:
    """Return the threshold nearest to `start` whose F2 is not significantly below that of `target`."""
    if np.count_nonzero(matches.labelled) < MIN_IMAGES_TO_MOVE:
        return start
    thresholds = np.linspace(start, target, 21)
    rows, columns = np.nonzero(matches.scores[:, None] >= thresholds.astype(np.float32))
    detection_counts, hit_counts = np.zeros((2, len(matches.labelled), len(thresholds)))
    np.add.at(detection_counts, (matches.images[rows], columns), 1)
    np.add.at(hit_counts, (matches.images[rows], columns), matches.hits[rows, 0])
    hits = resample_sums(hit_counts)
    precision = hits / resample_sums(detection_counts).clip(min=1)
    recall = hits / resample_sums(matches.labelled).clip(min=1)[:, None]
    f_scores = compute_f_score(precision, recall, 2)
    is_plausible = np.quantile(f_scores[:, -1:] - f_scores, SIGNIFICANCE_LEVEL, axis=0) <= 0
    return round(float(thresholds[is_plausible.argmax()]), 3)
