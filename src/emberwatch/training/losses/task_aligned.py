"""The default assignment and loss.

Among the anchors that fit a box, those that already predict it best become its positives, and their class target is
how well they do (task-aligned assignment; Feng et al., 2021). No step depends on a tensor's values, so that a GPU
never waits for the host.
"""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from emberwatch.models.network import NetworkOutputs
from emberwatch.training.batch import Batch, gather_cells
from emberwatch.training.losses import box_ops

POSITIVE_COUNT = 13
SCORE_POWER, IOU_POWER = 0.5, 4.0
MIN_TARGET_SCORE = 0.1
BOX_WEIGHT, SCENE_WEIGHT = 2.5, 1.0


@torch.no_grad()
def assign_targets(logits: Tensor, boxes: Tensor, priors: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
    """Return each target's positive priors and their weights, both (targets, POSITIVE_COUNT). Unused slots weigh 0."""
    targets = batch.boxes[:, None]
    ratios = box_ops.compute_anchor_ratios(targets, priors)
    fits = ratios <= ratios.amin(1, keepdim=True).clamp(min=box_ops.MAX_ANCHOR_RATIO)
    radii = (box_ops.compute_sizes(targets) / 2).maximum(priors[:, 4:])
    is_near = ((box_ops.compute_centers(targets) - priors[:, :2]).abs() < radii).all(-1)
    iou = box_ops.compute_paired_iou(boxes[batch.batch_indices], targets)
    scores = logits[batch.batch_indices, :, batch.labels].sigmoid()
    alignment = (scores**SCORE_POWER * iou**IOU_POWER + 1e-20) * (fits & is_near)
    alignment, prior_indices = alignment.topk(min(POSITIVE_COUNT, len(priors)))
    iou = iou.gather(1, prior_indices) * (alignment > 0)
    # A prior that several targets of one class chose goes to the one that it overlaps most.
    slots = _flatten_indices(logits, prior_indices, batch)
    best_iou = logits.new_zeros(logits.numel()).scatter_reduce(0, slots.flatten(), iou.flatten(), "amax")
    alignment = alignment * (iou >= best_iou[slots])
    top_scores = iou.amax(1, keepdim=True).clamp(min=MIN_TARGET_SCORE)
    return prior_indices, alignment / (alignment.amax(1, keepdim=True) + 1e-30) * top_scores


def compute_task_aligned_losses(outputs: NetworkOutputs, priors: Tensor, batch: Batch) -> dict[str, Tensor]:
    """Where a class is not annotated, its boxes still count, but nothing counts as its background."""
    logits = outputs.logits
    prior_indices, weights = assign_targets(
        logits, box_ops.decode_xyxy(outputs.offsets.detach(), priors), priors, batch
    )
    slots = _flatten_indices(logits, prior_indices, batch).flatten()
    target_scores = (
        logits.new_zeros(logits.numel()).index_add_(0, slots, weights.flatten()).view_as(logits).clamp_(max=1)
    )
    is_annotated = gather_cells(batch.annotated_cells, priors)
    class_mask = (is_annotated | (target_scores > 0)).float()
    offsets = outputs.offsets.flatten(0, 1).index_select(0, slots // logits.shape[2]).view(*prior_indices.shape, 4)
    box_losses = box_ops.compute_ciou_loss(box_ops.decode_xyxy(offsets, priors[prior_indices]), batch.boxes[:, None])
    normalizer = weights.sum().clamp(min=len(logits))
    losses = {
        "class_loss": binary_cross_entropy_with_logits(logits, target_scores, class_mask, reduction="sum") / normalizer,
        "box_loss": BOX_WEIGHT * (box_losses * weights).sum() / normalizer,
    }
    if outputs.scene is not None:
        is_present = target_scores.amax(1) > 0
        scene_mask = (is_present | is_annotated.all(1)).float()
        losses["scene_loss"] = SCENE_WEIGHT * binary_cross_entropy_with_logits(
            outputs.scene, is_present.float(), scene_mask
        )
    return losses


def _flatten_indices(logits: Tensor, prior_indices: Tensor, batch: Batch) -> Tensor:
    """Return the indices into the flattened `logits` of each target's priors and class."""
    _, prior_count, class_count = logits.shape
    return (batch.batch_indices[:, None] * prior_count + prior_indices) * class_count + batch.labels[:, None]
