"""MPCA, read as MultiPath Coordinate Attention: gates over rows, columns and channels that share one mixing block.

The YOLOv5s-RBC paper gives only the acronym, so this reading is an inference from public code.
"""

import torch
from torch import Tensor, nn

from emberwatch.models.layers.conv import ConvNormAct


class MPCA(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        strip_conv = nn.Conv2d(channels, channels, (3, 1), padding=(1, 0), bias=False)
        self.strip_mixer = nn.Sequential(strip_conv, nn.BatchNorm2d(channels), nn.SiLU())
        self.strip_gate = ConvNormAct(channels, channels)
        self.global_mixer = nn.Sequential(nn.Conv2d(channels, channels, 1), nn.SiLU())  # one value has no statistics

    def forward(self, x: Tensor) -> Tensor:
        height = x.shape[2]
        strip = self.strip_mixer(torch.cat([x.mean(3, keepdim=True), x.mean(2, keepdim=True).transpose(2, 3)], 2))
        gate = self.strip_gate(strip).sigmoid()
        strip_weights = (strip * gate).sigmoid()
        global_weights = (self.global_mixer(x.mean((2, 3), keepdim=True)) * gate.mean(2, keepdim=True)).sigmoid()
        return x * strip_weights[:, :, :height] * strip_weights[:, :, height:].transpose(2, 3) * global_weights
