"""SimAM (Yang et al., 2021): each value is weighted by how far it stands out from its channel. It has no parameters."""

from torch import Tensor, nn

REGULARIZER = 1e-4


class SimAM(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()

    def forward(self, x: Tensor) -> Tensor:
        distance = (x - x.mean((2, 3), keepdim=True)).square()
        return x * (distance / (4 * (distance.mean((2, 3), keepdim=True) + REGULARIZER)) + 0.5).sigmoid()
