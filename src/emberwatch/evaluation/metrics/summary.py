"""The summary metrics of a model, per box and per image."""

from collections.abc import Sequence

import numpy as np

from emberwatch.evaluation.metrics.average_precision import (
    Matches,
    compute_box_metrics,
    compute_f_score,
    match_detections,
)
from emberwatch.evaluation.metrics.image_level import find_positive_images, summarize_images
from emberwatch.runtime.detections import Detections
from emberwatch.sample import Sample

THRESHOLD_METRICS = ("precision", "recall", "f1")


def summarize_metrics(
    samples: Sequence[Sample], detections: Sequence[Detections], thresholds: dict[str, float]
) -> dict[str, float]:
    return summarize_matches(match_detections(samples, detections), thresholds)


def summarize_matches(matches: dict[str, Matches], thresholds: dict[str, float]) -> dict[str, float]:
    """Return flat metrics under names that MLflow accepts. Metrics that the images leave undefined are omitted."""
    return {
        "images": len(find_positive_images(matches)),
        **compute_box_metrics(matches),
        **_compute_threshold_metrics(matches, thresholds),
        **summarize_images(matches, thresholds),
    }


def _compute_threshold_metrics(matches: dict[str, Matches], thresholds: dict[str, float]) -> dict[str, float]:
    """Return precision, recall and F1 of the reported boxes, for each labelled class and as their mean."""
    metrics = {f"threshold_{name}": thresholds[name] for name in matches}
    rows = {}
    for name, class_matches in matches.items():
        if class_matches.labelled.any():
            precision, recall = class_matches.compute_precision_recall(np.array([thresholds[name]]))
            precision = np.where(recall > 0, precision, 0)
            rows[f"_{name}"] = np.concatenate([precision, recall, compute_f_score(precision, recall)])
    if rows:
        rows[""] = np.mean(list(rows.values()), axis=0)
    for suffix, row in rows.items():
        metrics |= {name + suffix: value for name, value in zip(THRESHOLD_METRICS, row.tolist(), strict=True)}
    return metrics
