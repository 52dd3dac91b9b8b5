"""The blocks of YOLOv5 v5.0: Focus, the cross-stage C3, and spatial pyramid pooling."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from emberwatch.models.layers.conv import Block


class Focus(nn.Sequential):
    """Each 2×2 patch becomes channels, so that halving the image loses nothing."""

    def __init__(self, outputs: int, block: Block) -> None:
        super().__init__(nn.PixelUnshuffle(2), block(12, outputs, 3))


class C3(nn.Module):
    """Half of the channels pass through bottlenecks, and half go round them."""

    def __init__(self, inputs: int, outputs: int, repeats: int, block: Block, residual: bool = False) -> None:
        super().__init__()
        half = outputs // 2
        self.enter, self.bypass, self.leave = block(inputs, half), block(inputs, half), block(2 * half, outputs)
        self.bottlenecks = nn.ModuleList(nn.Sequential(block(half, half), block(half, half, 3)) for _ in range(repeats))
        self.residual = residual

    def forward(self, x: Tensor) -> Tensor:
        y = self.enter(x)
        for bottleneck in self.bottlenecks:
            y = y + bottleneck(y) if self.residual else bottleneck(y)
        return self.leave(torch.cat([y, self.bypass(x)], 1))


class SPP(nn.Module):
    """Max-pools of 5, 9, 13, ... cells side by side, each computed as a pool of 5 over the one before."""

    def __init__(self, inputs: int, outputs: int, block: Block, pools: int = 3) -> None:
        super().__init__()
        self.enter, self.leave = block(inputs, inputs // 2), block(inputs // 2 * (pools + 1), outputs)
        self.pools = pools

    def forward(self, x: Tensor) -> Tensor:
        maps = [self.enter(x)]
        for _ in range(self.pools):
            maps.append(functional.max_pool2d(maps[-1], 5, 1, 2))
        return self.leave(torch.cat(maps, 1))
