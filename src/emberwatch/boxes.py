"""Box geometry. `xyxy` is [left, top, right, bottom]; `xywh` is [left, top, width, height]."""

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating]
IntArray = NDArray[np.integer]


def xywh_to_xyxy(boxes: FloatArray) -> FloatArray:
    return np.concatenate([boxes[..., :2], boxes[..., :2] + boxes[..., 2:]], axis=-1)


def compute_sizes(xyxy: FloatArray) -> FloatArray:
    """Return widths and heights."""
    return xyxy[..., 2:] - xyxy[..., :2]


def compute_areas(xyxy: FloatArray) -> FloatArray:
    return compute_sizes(xyxy).clip(min=0).prod(axis=-1)


def clip_boxes(xyxy: FloatArray, width: float, height: float) -> FloatArray:
    return np.minimum(np.maximum(xyxy, 0), np.array([width, height, width, height], xyxy.dtype))


def compute_intersection(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the overlap area of every pair: (n, 4) and (m, 4) xyxy boxes give (n, m)."""
    low = np.maximum(first[:, None, :2], second[None, :, :2])
    high = np.minimum(first[:, None, 2:], second[None, :, 2:])
    return (high - low).clip(min=0).prod(axis=-1)


def compute_iou(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the IoU of every pair: (n, 4) and (m, 4) xyxy boxes give (n, m)."""
    intersection = compute_intersection(first, second)
    return intersection / np.maximum(
        compute_areas(first)[:, None] + compute_areas(second)[None, :] - intersection, 1e-9
    )
