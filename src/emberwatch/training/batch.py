"""A training batch."""

from typing import NamedTuple

import torch
from torch import Tensor

from emberwatch.training.composition import CELL_SIZE


class Batch(NamedTuple):
    images: Tensor  # (batch, height, width, 3) uint8
    boxes: Tensor  # (targets, 4) xyxy
    labels: Tensor  # (targets,)
    batch_indices: Tensor  # (targets,): the image that each target is in
    annotated_cells: Tensor  # (batch, rows, columns, classes) bool: where a missing box means background
    positive_cells: Tensor  # (batch, rows, columns) bool: where the pixels come from an image that may show a class
    negative_indices: Tensor  # (batch,): the index of the sample, if the image is one negative alone; else -1

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(tensor.to(device, non_blocking=True) for tensor in self))


def gather_cells(cells: Tensor, priors: Tensor) -> Tensor:
    """Look up `cells` (batch, rows, columns, ...) at the center of each prior, giving (batch, priors, ...)."""
    columns, rows = (priors[:, :2] // CELL_SIZE).long().unbind(1)
    return cells[:, rows, columns]
