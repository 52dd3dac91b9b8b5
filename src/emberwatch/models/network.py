"""A whole detector network: backbone, neck and head, as a variant describes them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from emberwatch import CLASSES
from emberwatch.boxes import FloatArray
from emberwatch.models.backbones import make_backbone
from emberwatch.models.head import DetectionHead
from emberwatch.models.necks import make_neck
from emberwatch.models.variants import Variant
from emberwatch.runtime.model_info import ModelInfo
from emberwatch.runtime.postprocessing import make_priors

SCENE_POWER = 0.5
"""Box scores are multiplied by the image-level probability to this power."""


class NetworkOutputs(NamedTuple):
    logits: Tensor  # (batch, priors, classes)
    offsets: Tensor  # (batch, priors, 4)
    objectness: Tensor | None  # (batch, priors): logits that there is a box of any class
    scene: Tensor | None  # (batch, classes): logits that the class is anywhere in the image
    maps: list[Tensor]  # the backbone's feature maps

    def compute_scores(self) -> Tensor:
        """Return scores of shape (batch, priors, classes), as a model file outputs them."""
        scores = self.logits.sigmoid()
        if self.objectness is not None:
            scores = scores * self.objectness.sigmoid()[..., None]
        if self.scene is not None:
            scores = scores * self.scene.sigmoid()[:, None] ** SCENE_POWER
        return scores


class DetectionNetwork(nn.Module):
    """`anchors` is (count, 2), smallest first; `size` is the longer side that the network is meant to see."""

    def __init__(self, variant: Variant, anchors: FloatArray, size: int, pretrained: bool = False) -> None:
        super().__init__()
        self.variant, self.size, self.fused = variant, size, False
        self.anchors = np.asarray(anchors, np.float32).reshape(variant.anchor_count, 2)
        self.backbone = make_backbone(variant, pretrained)
        self.neck = make_neck(variant, self.backbone.channels)
        self.head = DetectionHead(self.neck.channels, variant.anchors_per_head, variant.loss == "yolov5")
        self.scene = nn.Linear(2 * self.backbone.channels[-1], len(CLASSES)) if variant.scene else None

    def compute_outputs(self, images: Tensor) -> NetworkOutputs:
        """Return what the loss needs, from uint8 RGB images of shape (batch, height, width, 3)."""
        normalized = images.to(next(self.head.parameters()).dtype) * (1 / 255)
        return self.compute_normalized_outputs(normalized.permute(0, 3, 1, 2))

    def compute_normalized_outputs(self, images: Tensor) -> NetworkOutputs:
        """Return the same from float RGB in 0 to 1, of shape (batch, 3, height, width)."""
        maps = self.backbone(images)
        logits, offsets, objectness = self.head(self.neck(maps))
        if self.scene is None:
            return NetworkOutputs(logits, offsets, objectness, None, maps)
        pooled = torch.cat([maps[-1].mean((2, 3)), maps[-1].amax((2, 3))], 1)
        return NetworkOutputs(logits, offsets, objectness, self.scene(pooled).float(), maps)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the outputs of a model file: scores, offsets and pooled features."""
        outputs = self.compute_outputs(images)
        return outputs.compute_scores(), outputs.offsets, outputs.maps[-1].mean((2, 3)).float()

    def get_model_info(self) -> ModelInfo:
        """Return what a runtime needs to decode the outputs. The thresholds are not calibrated yet."""
        variant = self.variant
        anchors = self.anchors.reshape(len(variant.heads), -1, 2).tolist()
        thresholds = dict.fromkeys(CLASSES, 0.0)
        return ModelInfo(variant.name, self.size, list(variant.strides), anchors, thresholds, variant.multiple)

    def make_priors(self, height: int, width: int) -> FloatArray:
        return make_priors(height, width, self.variant.strides, self.get_model_info().anchors)

    def fuse(self) -> "DetectionNetwork":
        """Merge RepVGG branches and fold batch norms, in place. The network can no longer be trained."""
        if not self.fused:
            for module in list(self.modules())[1:]:
                if callable(fuse := getattr(module, "fuse", None)):
                    fuse()
        self.fused = True
        return self.eval()
