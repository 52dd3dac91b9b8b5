"""BiFPN's fast normalized fusion (Tan et al., 2020), in the concatenating form that YOLOv5s-RBC uses."""

import torch
from torch import Tensor, nn


class WeightedConcat(nn.Module):
    """Joins feature maps along their channels; if `weighted`, each is first scaled by its learned fraction."""

    def __init__(self, count: int, weighted: bool) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.ones(count)) if weighted else None

    def forward(self, maps: list[Tensor]) -> Tensor:
        if self.weights is not None:
            fractions = self.weights.relu() / (self.weights.relu().sum() + 1e-4)
            maps = [x * fraction for x, fraction in zip(maps, fractions.unbind(), strict=True)]
        return torch.cat(maps, 1)
