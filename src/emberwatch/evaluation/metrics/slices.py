"""Metrics for slices of a test set: by box size, fire count and brightness."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from emberwatch import CLASSES
from emberwatch.boxes import compute_areas
from emberwatch.evaluation.metrics.average_precision import Matches, compute_mean_ap
from emberwatch.evaluation.metrics.image_level import Confusion, find_flagged_images, find_positive_images
from emberwatch.images import decode_image
from emberwatch.sample import Sample

SliceResult = dict[str, str | float]
"""The slice's `by` and `part`, and its metrics."""


def _compute_largest_box_fraction(sample: Sample) -> float:
    return float(compute_areas(sample.boxes).max()) / (sample.width * sample.height) if len(sample.boxes) else np.nan


def _count_fires(sample: Sample) -> float:
    return sample.labels.tolist().count(CLASSES.index("fire"))


def _compute_brightness(sample: Sample) -> float:
    return float(cv2.cvtColor(decode_image(sample.image, at_least=32).pixels, cv2.COLOR_RGB2GRAY).mean())


SLICES: dict[str, tuple[Callable[[Sample], float], dict[str, tuple[float, float]]]] = {
    "size": (
        _compute_largest_box_fraction,
        {"under 1%": (0, 0.01), "1% to 10%": (0.01, 0.1), "over 10%": (0.1, np.inf)},
    ),
    "fires": (_count_fires, {"one": (1, 2), "two or three": (2, 4), "four or more": (4, np.inf)}),
    "brightness": (_compute_brightness, {"dark": (0, 60), "medium": (60, 130), "bright": (130, np.inf)}),
}
"""A function of an image, and named half-open ranges of its value."""


def evaluate_slices(
    samples: Sequence[Sample], matches: dict[str, Matches], thresholds: dict[str, float]
) -> list[SliceResult]:
    """Return a row for each slice that has images."""
    positive, flagged = find_positive_images(matches), find_flagged_images(matches, thresholds)
    rows = []
    for dimension, (compute_value, ranges) in SLICES.items():
        values = np.array([compute_value(sample) for sample in samples])
        for name, (low, high) in ranges.items():
            mask = (values >= low) & (values < high)
            if not mask.any():
                continue
            row: SliceResult = {"by": dimension, "part": name, "images": int(mask.sum())}
            if positive[mask].any():
                row["map50"] = float(compute_mean_ap(matches, mask[None].astype(int))[0])
            row.update(Confusion.from_masks(positive[mask], flagged[mask]).compute_metrics())
            rows.append(row)
    return rows
