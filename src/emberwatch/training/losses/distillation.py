"""Distillation: the student also learns a teacher's scores, boxes and features on the same augmented images.

Fire and smoke have no sharp outline, so labels are uneven, and many sources annotate only one class. A teacher's dense
outputs are steadier and cover both, and its features carry what it learned in pretraining.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from emberwatch.errors import EmberwatchError
from emberwatch.models.network import DetectionNetwork, NetworkOutputs
from emberwatch.training.batch import Batch, gather_cells
from emberwatch.training.losses.box_ops import compute_ciou_loss, decode_xyxy
from emberwatch.training.losses.task_aligned import BOX_WEIGHT, SCENE_WEIGHT

OUTPUT_WEIGHT = 1.5
FEATURE_WEIGHT = 1.5
BOXES_PER_IMAGE = 200


def make_adapters(student: DetectionNetwork, teacher: DetectionNetwork) -> nn.ModuleList:
    """Return 1×1 convolutions from the student's features to the teacher's. They are trained, and then discarded.

    A teacher of the student's own variant, such as its starting weights, needs none.
    """
    student_variant, teacher_variant = student.variant, teacher.variant
    problem = f"Teacher {teacher_variant.name} and student {student_variant.name}"
    for key in ("strides", "multiple", "anchors_per_head"):
        values = getattr(teacher_variant, key), getattr(student_variant, key)
        if values[0] != values[1]:
            raise EmberwatchError(f"{problem} have different {key}: {values[0]} and {values[1]}.")
    if "yolov5" in (student_variant.loss, teacher_variant.loss):
        raise EmberwatchError(f"{problem} must both have `loss: aligned`.")
    if student_variant == teacher_variant:
        return nn.ModuleList()
    channel_pairs = zip(student.backbone.channels[1:], teacher.backbone.channels[1:], strict=True)
    return nn.ModuleList(
        nn.Conv2d(input_channels, output_channels, 1) for input_channels, output_channels in channel_pairs
    )


def compute_feature_loss(adapters: nn.ModuleList, student: NetworkOutputs, teacher: NetworkOutputs) -> Tensor:
    """Return the squared error at strides 16 and 32, relative to the variance of the teacher's features."""
    errors = []
    for index, (student_map, teacher_map) in enumerate(zip(student.maps[1:], teacher.maps[1:], strict=True)):
        if adapters:
            standardized = functional.batch_norm(teacher_map, None, None, training=True)
            errors.append(functional.mse_loss(adapters[index](student_map), standardized))
        else:
            errors.append(functional.mse_loss(student_map, teacher_map) / (teacher_map.float().var() + 1e-6))
    return FEATURE_WEIGHT * torch.stack(errors).sum()


def compute_output_loss(student: NetworkOutputs, teacher: NetworkOutputs, priors: Tensor, batch: Batch) -> Tensor:
    """Return the detection loss against the teacher's outputs, without its false positives on negative images."""
    is_positive = gather_cells(batch.positive_cells, priors)
    target_scores = teacher.logits.sigmoid() * is_positive[..., None]
    weights, prior_indices = target_scores.amax(2).topk(min(BOXES_PER_IMAGE, len(priors)))
    offset_indices = prior_indices[..., None].expand(-1, -1, 4)
    student_boxes, teacher_boxes = (
        decode_xyxy(outputs.offsets.gather(1, offset_indices), priors[prior_indices]) for outputs in (student, teacher)
    )
    class_loss = functional.binary_cross_entropy_with_logits(student.logits, target_scores, reduction="sum")
    box_loss = BOX_WEIGHT * (compute_ciou_loss(student_boxes, teacher_boxes) * weights).sum()
    loss = (class_loss + box_loss) / target_scores.sum().clamp(min=len(target_scores))
    if student.scene is not None and teacher.scene is not None:
        scene_targets = teacher.scene.sigmoid() * is_positive.any(1, keepdim=True)
        loss = loss + SCENE_WEIGHT * functional.binary_cross_entropy_with_logits(student.scene, scene_targets)
    return OUTPUT_WEIGHT * loss
