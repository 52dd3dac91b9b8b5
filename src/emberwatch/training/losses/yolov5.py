"""YOLOv5's own assignment and loss, with the gains of v5.0, for variants with `loss: yolov5`.

A box's positives are fixed by geometry: every anchor that fits it, in the cell of its center and the two cells nearest
to that center. It learns more slowly than the aligned loss, and is here to compare with published figures.
"""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot

from emberwatch import CLASSES
from emberwatch.models.network import NetworkOutputs
from emberwatch.training.batch import Batch, gather_cells
from emberwatch.training.losses import box_ops

BOX_GAIN, OBJECT_GAIN = 0.05, 1.0
CLASS_GAIN = 0.5 * len(CLASSES) / 80
HEAD_BALANCE = (4.0, 1.0, 0.4)
"""The weight of objectness at each head, finest first."""
REFERENCE_SIZE = 640


def assign_targets(targets: Tensor, priors: Tensor) -> Tensor:
    """Return a (targets, priors) mask of the positives of each xyxy target."""
    cell_distances = (box_ops.compute_centers(targets)[:, None] - priors[:, :2]).abs() / priors[:, 4:]
    fits = box_ops.compute_anchor_ratios(targets[:, None], priors) < box_ops.MAX_ANCHOR_RATIO
    return (cell_distances.amin(-1) <= 0.5) & (cell_distances.amax(-1) < 1) & fits


def compute_yolov5_losses(outputs: NetworkOutputs, priors: Tensor, batch: Batch) -> dict[str, Tensor]:
    """Where a class is not annotated, its predicted probability discounts the background's objectness loss."""
    assert outputs.objectness is not None
    target_indices, prior_indices = assign_targets(batch.boxes, priors).nonzero(as_tuple=True)
    batch_indices = batch.batch_indices[target_indices]
    boxes = box_ops.decode_xyxy(outputs.offsets[batch_indices, prior_indices], priors[prior_indices])
    box_losses = box_ops.compute_ciou_loss(boxes, batch.boxes[target_indices])
    labels = one_hot(batch.labels[target_indices], len(CLASSES)).float()
    class_losses = binary_cross_entropy_with_logits(
        outputs.logits[batch_indices, prior_indices], labels, reduction="none"
    )
    object_targets = torch.zeros_like(outputs.objectness)
    object_targets.view(-1).scatter_reduce_(
        0, batch_indices * len(priors) + prior_indices, 1 - box_losses.detach(), "amax"
    )
    is_annotated = gather_cells(batch.annotated_cells, priors)
    object_weights = (outputs.logits.detach().softmax(2) * is_annotated).sum(2).maximum((object_targets > 0).float())
    object_losses = binary_cross_entropy_with_logits(
        outputs.objectness, object_targets, object_weights, reduction="none"
    )
    # Each term is a mean within a head, and the heads are summed.
    strides, head_indices, prior_counts = priors[:, 4].unique(return_inverse=True, return_counts=True)
    positive_heads = head_indices[prior_indices]
    positive_weights = 1 / positive_heads.bincount(minlength=len(strides))[positive_heads]
    prior_weights = (priors.new_tensor(HEAD_BALANCE[: len(strides)]) / prior_counts)[head_indices]
    scale = len(HEAD_BALANCE) / len(strides) * len(batch.images)
    relative_area = batch.images.shape[1] * batch.images.shape[2] / REFERENCE_SIZE**2
    return {
        "class_loss": scale * CLASS_GAIN * (class_losses.mean(1) * positive_weights).sum(),
        "box_loss": scale * BOX_GAIN * (box_losses * positive_weights).sum(),
        "object_loss": scale * OBJECT_GAIN * relative_area * (object_losses.mean(0) * prior_weights).sum(),
    }
