"""CPCA, channel prior convolutional attention (Huang et al., 2023): CBAM's channel gate, then a map for each channel.

Long, thin kernels give it a wide view for few operations, but a CPU runs depthwise kernels far below its peak.
"""

import torch
from torch import Tensor, nn

from emberwatch.models.layers.cbam import ChannelGate

STRIP_LENGTHS = (7, 11, 21)


class CPCA(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()

        def make_depthwise_conv(height: int, width: int) -> nn.Conv2d:
            return nn.Conv2d(channels, channels, (height, width), padding=(height // 2, width // 2), groups=channels)

        self.channel = ChannelGate(channels)
        self.near = make_depthwise_conv(5, 5)
        self.far = nn.ModuleList(
            nn.Sequential(make_depthwise_conv(1, length), make_depthwise_conv(length, 1)) for length in STRIP_LENGTHS
        )
        self.mix = nn.Conv2d(channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        prior = self.channel(x)
        near = self.near(prior)
        with torch.autocast("cpu", enabled=False):  # in bf16, oneDNN can hang while it compiles the longest strip
            near = near.to(self.near.weight.dtype)
            strips = sum((strip(near) for strip in self.far), near)
        return prior * self.mix(strips)
