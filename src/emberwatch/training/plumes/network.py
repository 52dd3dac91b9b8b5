"""A small fully convolutional network that scores each cell of a stack of present and past frames for a plume."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from emberwatch.plumes.compositing import GRAY_WEIGHTS
from emberwatch.plumes.history import BACKGROUND, PRESENT, RECENT, SPREAD

_FEATURE_COUNT = 10
_LAYERS = ((16, 2, 1), (24, 2, 1), (24, 1, 1), (40, 2, 1), (40, 1, 1), (40, 1, 2))  # channels, stride, dilation
_PRIOR_LOGIT = -4.0


class PlumeNetwork(nn.Module):
    """Maps stacks of shape (batch, height, width, channels), in 0 to 255, to logits at an eighth of that size."""

    gray_weights: Tensor

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        in_channels = _FEATURE_COUNT
        for channels, stride, dilation in _LAYERS:
            convolution = nn.Conv2d(in_channels, channels, 3, stride, dilation, dilation, bias=False)
            layers += [convolution, nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]
            in_channels = channels
        self.body = nn.Sequential(*layers)
        self.head = nn.Conv2d(in_channels, 1, 1)
        self.head.state_dict()["bias"].fill_(_PRIOR_LOGIT)
        self.register_buffer("gray_weights", torch.tensor(GRAY_WEIGHTS).view(1, 3, 1, 1), persistent=False)

    def forward(self, stacks: Tensor) -> Tensor:
        stacks = stacks.permute(0, 3, 1, 2).contiguous().float()
        present, background = stacks[:, PRESENT], stacks[:, BACKGROUND]
        gray = (background * self.gray_weights).sum(1, keepdim=True)
        detail = gray - functional.avg_pool2d(gray, 5, 1, 2, count_include_pad=False)
        differences = torch.cat([present - background, stacks[:, RECENT] - gray, stacks[:, SPREAD], detail], 1)
        # Young plumes differ from the background by a few levels, and clouds by a hundred.
        features = torch.cat([3 * differences / (differences.abs() + 12), background / 64 - 2], 1)
        return self.head(self.body(features.contiguous(memory_format=torch.channels_last)))[:, 0]
