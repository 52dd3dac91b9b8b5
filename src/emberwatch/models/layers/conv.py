"""Convolution, batch norm and activation: the ordinary block, and the arithmetic that folds a norm away."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

Block = Callable[..., nn.Module]
"""Makes a layer from (inputs, outputs, kernel, stride)."""


def compute_norm_affine(norm: nn.Module) -> tuple[Tensor, Tensor]:
    """Return the scale and shift per channel that a batch norm applies at inference."""
    assert isinstance(norm, nn.BatchNorm2d) and norm.running_var is not None and norm.running_mean is not None
    scale = norm.weight / (norm.running_var + norm.eps).sqrt()
    return scale, norm.bias - norm.running_mean * scale


class ConvNormAct(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1, activation: type[nn.Module] = nn.SiLU
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2 * (kernel != stride), bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs)
        self.activation = activation()

    @property
    def has_frozen_norm(self) -> bool:
        """True in training with fixed statistics. The norm then folds into the kernel, which saves a pass over `x`."""
        return self.training and not self.norm.training

    def forward(self, x: Tensor) -> Tensor:
        if self.has_frozen_norm:
            return self.activation(self.convolve_input(x, *self.compute_folded_parameters()))
        return self.activation(self.norm(self.conv(x)))

    def convolve_input(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return functional.conv2d(x, weight, bias, self.conv.stride, self.conv.padding)

    def compute_folded_parameters(self) -> tuple[Tensor, Tensor]:
        """Return the weight and bias of the convolution that equals this one followed by its norm."""
        scale, shift = compute_norm_affine(self.norm)
        return self.conv.weight * scale[:, None, None, None], shift

    def replace_parameters(self, weight: Tensor, bias: Tensor) -> None:
        """Become a plain convolution, without a norm."""
        self.conv.weight, self.conv.bias, self.norm = nn.Parameter(weight), nn.Parameter(bias), nn.Identity()

    @torch.no_grad()
    def fuse(self) -> None:
        if self.conv.bias is None:
            self.replace_parameters(*self.compute_folded_parameters())
