"""Anchor shapes from the training boxes, by K-means with 1 - IoU as the distance.

K-means++ (Arthur and Vassilvitskii, 2007) only changes the initial centers, and gains little over plain K-means.
Most of the gain over stock anchors comes from fitting them at all.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from emberwatch.boxes import FloatArray, compute_sizes
from emberwatch.errors import EmberwatchError
from emberwatch.models.variants import STOCK_ANCHOR_SIZE, STOCK_ANCHORS
from emberwatch.sample import Sample

YOLOV5_ANCHORS = np.array(STOCK_ANCHORS[3], float).reshape(-1, 2)
MAX_SIDE_RATIO = 4
"""A box can be predicted from an anchor whose sides are within this factor of its own."""
_RESTART_COUNT = 5
_MAX_ITERATIONS = 100
_MAX_BOXES = 20_000

Initializer = Callable[[FloatArray, int, np.random.Generator], FloatArray]


def fit_anchors(samples: Sequence[Sample], count: int, size: int, seed: int) -> FloatArray:
    """Return (count, 2) widths and heights, smallest first, in pixels of an image whose longer side is `size`."""
    return _run_kmeans(_compute_box_shapes(samples, size), count, seed, _init_kmeans_plus_plus)


def compute_oversized_fraction(samples: Sequence[Sample], anchors: FloatArray, size: int) -> float:
    """Return the fraction of boxes of which no anchor, at its maximum size, covers half. No box is too small."""
    if not any(len(sample.boxes) for sample in samples):
        return 0.0
    coverage = (MAX_SIDE_RATIO * anchors / _compute_box_shapes(samples, size)[:, None]).clip(max=1).prod(axis=2)
    return float((coverage.max(axis=1) < 0.5).mean())


def compare_anchors(samples: Sequence[Sample], count: int, size: int, seed: int) -> dict[str, Any]:
    """Return the fitted anchors, scored beside plain K-means with as many restarts, and YOLOv5's scaled to `size`."""
    shapes = _compute_box_shapes(samples, size)
    anchors = _run_kmeans(shapes, count, seed, _init_kmeans_plus_plus)
    return {
        "size": size,
        "anchors": anchors.tolist(),
        "kmeans_pp": _score_anchors(shapes, anchors),
        "kmeans": _score_anchors(shapes, _run_kmeans(shapes, count, seed, _init_random)),
        "stock": _score_anchors(shapes, YOLOV5_ANCHORS * size / STOCK_ANCHOR_SIZE),
    }


def _compute_box_shapes(samples: Sequence[Sample], size: int) -> FloatArray:
    """Return the width and height of every box at the network's input `size`."""
    shapes = [
        compute_sizes(sample.boxes) * (size / max(sample.width, sample.height))
        for sample in samples
        if len(sample.boxes)
    ]
    if not shapes:
        raise EmberwatchError("No training image has a fire or smoke box. Add some with `emberwatch data add`.")
    return np.concatenate(shapes).astype(float).clip(min=1)


def _compute_shape_iou(shapes: FloatArray, anchors: FloatArray) -> FloatArray:
    intersection = np.minimum(shapes[:, :1], anchors[:, 0]) * np.minimum(shapes[:, 1:], anchors[:, 1])
    return intersection / (shapes[:, :1] * shapes[:, 1:] + anchors.prod(axis=1) - intersection)


def _score_anchors(shapes: FloatArray, anchors: FloatArray) -> dict[str, float]:
    log_ratios = np.abs(np.log(shapes[:, None] / anchors)).max(axis=2).min(axis=1)
    return {
        "mean_iou": float(_compute_shape_iou(shapes, anchors).max(axis=1).mean()),
        "best_possible_recall": float((log_ratios < np.log(MAX_SIDE_RATIO)).mean()),
    }


def _run_kmeans(shapes: FloatArray, count: int, seed: int, initialize: Initializer) -> FloatArray:
    rng = np.random.default_rng(seed)
    shapes = rng.permutation(shapes)[:_MAX_BOXES]
    results = [_run_lloyd(shapes, initialize(shapes, count, rng)) for _ in range(_RESTART_COUNT)]
    best = max(results, key=lambda anchors: _compute_shape_iou(shapes, anchors).max(axis=1).mean())
    return best[np.argsort(best.prod(axis=1), kind="stable")].round(2)


def _init_random(shapes: FloatArray, count: int, rng: np.random.Generator) -> FloatArray:
    return rng.choice(shapes, count, replace=len(shapes) < count)


def _init_kmeans_plus_plus(shapes: FloatArray, count: int, rng: np.random.Generator) -> FloatArray:
    """Draw each center with a probability proportional to its squared distance from the earlier ones."""
    centers = rng.choice(shapes, 1)
    while len(centers) < count:
        weights = (1 - _compute_shape_iou(shapes, centers).max(axis=1)) ** 2 + 1e-12
        centers = np.concatenate([centers, rng.choice(shapes, 1, p=weights / weights.sum())])
    return centers


def _run_lloyd(shapes: FloatArray, centers: FloatArray) -> FloatArray:
    """Run Lloyd's algorithm. A center is the geometric mean of its boxes, since IoU depends on ratios."""
    log_sides = np.log(shapes).T
    for _ in range(_MAX_ITERATIONS):
        nearest = _compute_shape_iou(shapes, centers).argmax(axis=1)
        member_counts = np.bincount(nearest, minlength=len(centers))[:, None]
        sums = np.stack([np.bincount(nearest, side, len(centers)) for side in log_sides], axis=1)
        previous, centers = centers, np.where(member_counts > 0, np.exp(sums / member_counts.clip(min=1)), centers)
        if np.allclose(previous, centers, rtol=1e-3):
            break
    return centers
