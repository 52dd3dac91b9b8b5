"""The change in a metric between two variants that trained with the same seeds and were scored on the same images."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from emberwatch.boxes import FloatArray
from emberwatch.evaluation.metrics.average_precision import Matches, compute_mean_ap
from emberwatch.evaluation.metrics.bootstrap import resample_map50, resample_sums
from emberwatch.evaluation.metrics.image_level import TARGET_RECALL, compute_image_scores, find_positive_images

NORMAL_QUANTILE = 1.96


class Estimate(NamedTuple):
    """A metric on the test images, and on each bootstrap resample of them."""

    value: float
    resamples: FloatArray


class Change(NamedTuple):
    """A mean difference, and the half-width of its 95% interval."""

    mean: float
    margin: float

    def format_points(self) -> str:
        return (
            f"{100 * self.mean:+.1f} ({100 * (self.mean - self.margin):+.1f} to {100 * (self.mean + self.margin):+.1f})"
        )


def estimate_map50(matches: dict[str, Matches]) -> Estimate:
    return Estimate(float(compute_mean_ap(matches)[0]), resample_map50(matches))


def estimate_image_precision(matches: dict[str, Matches]) -> Estimate:
    """Return the precision of flagged images at `TARGET_RECALL`. Each resample has its own threshold."""
    positive, scores = find_positive_images(matches), compute_image_scores(matches)
    flagged = scores[:, None] >= np.sort(scores[positive])[::-1]
    hit_counts, flagged_counts = (  # row 0 is the test split itself
        np.vstack([mask.sum(axis=0), resample_sums(mask)]) for mask in (flagged & positive[:, None], flagged)
    )
    threshold_indices = (hit_counts / hit_counts[:, -1:] >= TARGET_RECALL).argmax(axis=1)
    precisions = (hit_counts / flagged_counts.clip(min=1))[np.arange(len(hit_counts)), threshold_indices]
    return Estimate(float(precisions[0]), precisions[1:])


def compute_change(estimates: Sequence[Estimate], references: Sequence[Estimate]) -> Change:
    """Both hold one estimate per seed. The margins for the seeds and for the images add in quadrature."""
    from scipy import stats

    pairs = list(zip(estimates, references, strict=True))
    differences = [estimate.value - reference.value for estimate, reference in pairs]
    resampled = np.mean([estimate.resamples - reference.resamples for estimate, reference in pairs], axis=0)
    seed_margin = stats.t.ppf(0.975, len(pairs) - 1) * stats.sem(differences)
    return Change(float(np.mean(differences)), float(np.hypot(seed_margin, NORMAL_QUANTILE * resampled.std())))
