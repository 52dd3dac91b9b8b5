"""Differentiable box geometry. Boxes are xyxy, and pairs are compared element by element."""

import math

import torch
from torch import Tensor

from emberwatch.runtime.postprocessing import decode_boxes

MAX_ANCHOR_RATIO = 4.0
"""An anchor fits a box when neither side differs by this factor."""
EPSILON = 1e-9


def decode_xyxy(offsets: Tensor, priors: Tensor) -> Tensor:
    centers, sizes = decode_boxes(offsets.tanh(), priors)
    return torch.cat([centers - sizes / 2, centers + sizes / 2], -1)


def compute_sizes(boxes: Tensor) -> Tensor:
    return boxes[..., 2:] - boxes[..., :2]


def compute_centers(boxes: Tensor) -> Tensor:
    return (boxes[..., 2:] + boxes[..., :2]) / 2


def compute_anchor_ratios(boxes: Tensor, priors: Tensor) -> Tensor:
    """Return the larger factor by which the sides of a box and of a prior's anchor differ."""
    ratios = compute_sizes(boxes) / priors[:, 2:4]
    return ratios.maximum(1 / ratios).amax(-1)


def compute_paired_iou(first: Tensor, second: Tensor) -> Tensor:
    overlap_sizes = (first[..., 2:].minimum(second[..., 2:]) - first[..., :2].maximum(second[..., :2])).clamp(min=0)
    intersection = _multiply_sides(overlap_sizes)
    union = _multiply_sides(compute_sizes(first)) + _multiply_sides(compute_sizes(second)) - intersection
    return intersection / (union + EPSILON)


def compute_ciou_loss(first: Tensor, second: Tensor) -> Tensor:
    """Return 1 - IoU, plus penalties for distant centers and different aspect ratios (Zheng et al., 2020)."""
    iou = compute_paired_iou(first, second)
    hull_sizes = first[..., 2:].maximum(second[..., 2:]) - first[..., :2].minimum(second[..., :2])
    distance = (compute_centers(first) - compute_centers(second)).square().sum(-1)
    angles = [torch.atan2(*(compute_sizes(boxes) + 1e-3).unbind(-1)) for boxes in (first, second)]
    aspect_penalty = (2 / math.pi * (angles[0] - angles[1])).square()
    aspect_weight = (aspect_penalty / (1 - iou + aspect_penalty + 1e-6)).detach()
    return 1 - iou + distance / (hull_sizes.square().sum(-1) + EPSILON) + aspect_weight * aspect_penalty


def _multiply_sides(sizes: Tensor) -> Tensor:
    return sizes[..., 0] * sizes[..., 1]  # the gradient of `prod` would make a GPU wait for the host
