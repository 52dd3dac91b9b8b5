"""Anchor boxes on the output grids, and the decoding of a network's outputs into boxes."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from emberwatch.boxes import FloatArray, IntArray

NMS_IOU = 0.45
MAX_CANDIDATES = 1000
MAX_DETECTIONS = 100


def make_priors(height: int, width: int, strides: Sequence[int], anchors: Sequence[Any]) -> FloatArray:
    """Return rows of [center x, center y, anchor width, anchor height, stride], by stride, row, column and anchor."""
    levels = []
    for stride, shapes in zip(strides, anchors, strict=True):
        level = np.empty((height // stride, width // stride, len(shapes), 5), np.float32)
        level[..., 0] = (np.arange(width // stride)[None, :, None] + 0.5) * stride
        level[..., 1] = (np.arange(height // stride)[:, None, None] + 0.5) * stride
        level[..., 2:4] = shapes
        level[..., 4] = stride
        levels.append(level.reshape(-1, 5))
    return np.concatenate(levels)


def decode_boxes(bounded_offsets: Any, priors: Any) -> tuple[Any, Any]:
    """Return the centers and sizes of boxes from the tanh of their offsets, for NumPy arrays and tensors alike.

    A side reaches four times its anchor's, as in YOLOv5. The center's range grows with the anchor, so that any cell
    well inside a large fire can describe it.
    """
    center_range = priors[..., 4:] + priors[..., 2:4] / 2
    return priors[..., :2] + bounded_offsets[..., :2] * center_range, (bounded_offsets[..., 2:] + 1) ** 2 * priors[
        ..., 2:4
    ]


def postprocess_outputs(
    scores: FloatArray, offsets: FloatArray, priors: FloatArray, thresholds: FloatArray
) -> tuple[FloatArray, FloatArray, IntArray]:
    """Return boxes (xyxy), scores and labels after non-maximum suppression per class. Only candidates are decoded.

    `thresholds` has one value for each class, or is faster in the shape of `scores`. With a few dozen candidates, the
    time goes on NumPy's calls and not on their work, so there are as few as can be.
    """
    (candidates,) = (scores >= thresholds).ravel().nonzero()
    candidate_scores = scores.take(candidates)
    if not len(candidates):
        return np.empty((0, 4), np.float32), candidate_scores, candidates
    if len(candidates) > MAX_CANDIDATES:
        top_indices = np.argpartition(candidate_scores, -MAX_CANDIDATES)[-MAX_CANDIDATES:]
        candidates, candidate_scores = candidates[top_indices], candidate_scores[top_indices]
    rows, labels = np.divmod(candidates, scores.shape[1])
    centers, sizes = decode_boxes(np.tanh(offsets.take(rows, 0)), priors.take(rows, 0))
    xywh = np.concatenate([centers - 0.5 * sizes, sizes], axis=1, dtype=np.float64)
    survivors = cv2.dnn.NMSBoxesBatched(xywh, candidate_scores, labels.astype(np.int32), 0, NMS_IOU)  # type: ignore[arg-type]
    keep_indices = np.asarray(survivors, np.intp)[:MAX_DETECTIONS]
    boxes = xywh.take(keep_indices, 0).astype(np.float32)
    boxes[:, 2:] += boxes[:, :2]
    return boxes, candidate_scores.take(keep_indices), labels.take(keep_indices)
