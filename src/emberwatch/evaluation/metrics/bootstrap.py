"""Bootstrap intervals over the test images.

Every model is scored on the same resamples, so the difference between two models is paired and their shared sampling
noise cancels.
"""

from collections.abc import Iterator

import numpy as np

from emberwatch.boxes import FloatArray, IntArray
from emberwatch.evaluation.metrics.average_precision import BoolArray, Matches, compute_mean_ap

RESAMPLE_COUNT = 1000
BATCH_SIZE = 100


def resample_map50(matches: dict[str, Matches]) -> FloatArray:
    image_count = len(next(iter(matches.values())).labelled)
    return np.concatenate([compute_mean_ap(matches, weights) for weights in _generate_weights(image_count)])


def resample_sums(values: FloatArray | IntArray | BoolArray) -> FloatArray:
    """Return the sum of `values` (images, ...) over each resample, with shape (RESAMPLE_COUNT, ...)."""
    return np.concatenate([weights @ values.astype(float) for weights in _generate_weights(len(values))])


def compute_confidence_interval(resampled: FloatArray, tail: float = 0.025) -> tuple[float, float]:
    """Return the range that excludes the fraction `tail` of `resampled` at each end."""
    low, high = np.quantile(resampled, [tail, 1 - tail])
    return float(low), float(high)


def _generate_weights(image_count: int) -> Iterator[IntArray]:
    """Yield batches of rows with the draw count of each image. The same `image_count` always gives the same rows."""
    rng = np.random.default_rng(0)
    for _ in range(RESAMPLE_COUNT // BATCH_SIZE):
        draws = rng.integers(image_count, size=(BATCH_SIZE, image_count))
        yield np.array([np.bincount(row, minlength=image_count) for row in draws])
