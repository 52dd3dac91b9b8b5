import numpy as np
import pytest

from benchmarks.paired_comparison import Estimate, compute_change, estimate_image_precision
from emberwatch.evaluation.metrics.average_precision import Matches
from emberwatch.evaluation.metrics.image_level import summarize_images


@pytest.mark.parametrize("seed", range(5))
def test_image_precision_uses_the_threshold_of_95_percent_recall(seed):
    rng = np.random.default_rng(seed)
    is_positive = rng.random(200) < 0.7
    scores = (0.6 * rng.random(200) + 0.3 * is_positive).round(2).astype(np.float32)
    order = np.argsort(-scores)
    matches = {"fire": Matches(scores[order], order, np.zeros((200, 10), bool), is_positive.astype(int))}
    rows = [summarize_images(matches, {"fire": threshold}) for threshold in np.unique(scores)[::-1]]
    expected = next(row["image_precision"] for row in rows if row["image_recall"] >= 0.95)
    estimate = estimate_image_precision(matches)
    assert estimate.value == pytest.approx(expected)
    assert estimate.resamples.min() < expected < estimate.resamples.max()


def test_interval_covers_the_true_change():
    """Each experiment has noise from its three seeds, and noise from its test images that all seeds share."""
    rng, covered_count = np.random.default_rng(0), 0
    references = [Estimate(0.0, np.zeros(200))] * 3
    for _ in range(400):
        values, image_noise = 0.03 + rng.normal(0, 0.01) + rng.normal(0, 0.01, 3), rng.normal(0, 0.01, 200)
        change = compute_change([Estimate(value, value + image_noise) for value in values], references)
        covered_count += abs(change.mean - 0.03) <= change.margin
    assert 0.93 <= covered_count / 400 < 1
