"""EMA, efficient multi-scale attention (Ouyang et al., 2023): two views of each group of channels weight each other.

It has few parameters, but passes over the whole feature map many times.
"""

from torch import Tensor, nn

GROUPS = 8


class EMA(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.group_channels = channels // GROUPS
        self.lines = nn.Conv2d(self.group_channels, self.group_channels, 1)
        self.norm = nn.InstanceNorm2d(self.group_channels, affine=True)
        self.patches = nn.Conv2d(self.group_channels, self.group_channels, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        groups = x.reshape(-1, self.group_channels, x.shape[2], x.shape[3])
        rows, columns = (self.lines(groups.mean(axis, keepdim=True)).sigmoid() for axis in (3, 2))
        wide, near = self.norm(groups * rows * columns), self.patches(groups)
        weights = _compute_channel_weights(wide) * near + _compute_channel_weights(near) * wide
        return (groups * weights.sum(1, keepdim=True).sigmoid()).reshape_as(x)


def _compute_channel_weights(x: Tensor) -> Tensor:
    return x.mean((2, 3), keepdim=True).softmax(1)
