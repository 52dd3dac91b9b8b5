"""The head: class logits and box offsets for every prior, in the order of `runtime.postprocessing`."""

import torch
from torch import Tensor, nn

from emberwatch import CLASSES

INITIAL_LOGIT = -5.5
"""Nearly every prior is background, so the first steps need not be spent on learning that."""


class DetectionHead(nn.Module):
    """With `objectness`, as in YOLOv5, one output says whether there is a box, and the class logits only which."""

    def __init__(self, channels: list[int], anchors_per_head: int, objectness: bool) -> None:
        super().__init__()

        def make_convs(columns: int, bias: float) -> nn.ModuleList:
            return nn.ModuleList(_make_output_conv(inputs, anchors_per_head * columns, bias) for inputs in channels)

        # Attribute names are the tensor names in weights files.
        self.classify = make_convs(len(CLASSES), 0 if objectness else INITIAL_LOGIT)
        self.locate = make_convs(4, 0)
        self.notice = make_convs(1, INITIAL_LOGIT) if objectness else None

    def forward(self, feature_maps: list[Tensor]) -> tuple[Tensor, Tensor, Tensor | None]:
        objectness = _predict_rows(self.notice, feature_maps, 1)[..., 0] if self.notice else None
        return (
            _predict_rows(self.classify, feature_maps, len(CLASSES)),
            _predict_rows(self.locate, feature_maps, 4),
            objectness,
        )


def _make_output_conv(inputs: int, outputs: int, bias: float) -> nn.Conv2d:
    conv = nn.Conv2d(inputs, outputs, 1)
    assert conv.bias is not None
    nn.init.normal_(conv.weight, std=0.01)
    nn.init.constant_(conv.bias, bias)
    return conv


def _predict_rows(convs: nn.ModuleList, feature_maps: list[Tensor], columns: int) -> Tensor:
    outputs = (conv(x).permute(0, 2, 3, 1).flatten(1) for conv, x in zip(convs, feature_maps, strict=True))
    return torch.cat(list(outputs), 1).unflatten(1, (-1, columns)).float()
