"""MLCA, mixed local channel attention (Wan et al., 2023): channel weights for the whole map and for each of 5×5 cells.

It has under twenty parameters.
"""

import math

import torch
from torch import Tensor, nn

CELLS = 5


class MLCA(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        kernel = int(math.log2(channels) + 1) // 2 | 1
        self.whole, self.local = (nn.Conv1d(1, 1, kernel, padding=kernel // 2, bias=False) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        rows, columns = _make_cell_mask(x, 2), _make_cell_mask(x, 3)
        means = _normalize_rows(rows) @ x @ _normalize_rows(columns).transpose(0, 1)
        by_cell = means.permute(0, 2, 3, 1)
        local = self.local(by_cell.flatten(1)[:, None]).reshape_as(by_cell).permute(0, 3, 1, 2)
        whole = self.whole(means.mean((2, 3))[:, None])[:, 0, :, None, None]
        return x * (rows.transpose(0, 1) @ ((local.sigmoid() + whole.sigmoid()) / 2) @ columns)


def _make_cell_mask(x: Tensor, axis: int) -> Tensor:
    """Return (CELLS, length), 1 where a position is in a cell. Adaptive pooling cannot export dynamic shapes."""
    positions = torch.arange(x.shape[axis], device=x.device)
    return (positions * CELLS // x.shape[axis] == torch.arange(CELLS, device=x.device)[:, None]).to(x.dtype)


def _normalize_rows(cells: Tensor) -> Tensor:
    return cells / cells.sum(1, keepdim=True).clamp(min=1)
