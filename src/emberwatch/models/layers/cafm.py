"""CAFM, the convolution and attention fusion module (Hu et al., 2024): a local branch beside attention among channels.

It is the heaviest of the attention modules. It was made for hyperspectral cubes; a feature map has no spectral axis,
so its 3×3×3 kernel is 3×3 here.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

GROUPS = 4


class CAFM(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.local = nn.Sequential(
            nn.Conv2d(channels, channels, 1),
            _make_depthwise_conv(
                channels
            ),  # with the next, the paper's channel shuffle: a separable convolution in each group
            nn.Conv2d(channels, channels, 1, groups=GROUPS),
            nn.Conv2d(channels, channels, 3, padding=1),
        )
        self.query, self.key, self.value = (
            nn.Sequential(nn.Conv2d(channels, channels, 1), _make_depthwise_conv(channels)) for _ in range(3)
        )
        self.sharpness = nn.Parameter(torch.ones(1))
        self.project = nn.Conv2d(channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        # Unit lengths keep the weights independent of the image's size.
        query, key = (functional.normalize(part(x).flatten(2), dim=2) for part in (self.query, self.key))
        weights = (query @ key.transpose(1, 2) * self.sharpness).softmax(2)
        return x + self.project((weights @ self.value(x).flatten(2)).reshape_as(x)) + self.local(x)


def _make_depthwise_conv(channels: int) -> nn.Conv2d:
    return nn.Conv2d(channels, channels, 3, padding=1, groups=channels)
