"""CBAM (Woo et al., 2018): attention over channels, then over positions.

It brings in context from the whole image. It only ever adds work, though little on a coarse feature map.
"""

import torch
from torch import Tensor, nn


class ChannelGate(nn.Sequential):
    """Weights each channel by one MLP's output for the channel means and for the channel maxima."""

    def __init__(self, channels: int, reduction: int = 16) -> None:
        hidden = max(8, channels // reduction)
        super().__init__(nn.Linear(channels, hidden), nn.ReLU(), nn.Linear(hidden, channels))

    def forward(self, x: Tensor) -> Tensor:
        mlp = super().forward
        return x * (mlp(x.mean((2, 3))) + mlp(x.amax((2, 3)))).sigmoid()[:, :, None, None]


class CBAM(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channel = ChannelGate(channels)
        self.spatial = nn.Conv2d(2, 1, 7, padding=3)

    def forward(self, x: Tensor) -> Tensor:
        x = self.channel(x)
        return x * self.spatial(torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], 1)).sigmoid()
