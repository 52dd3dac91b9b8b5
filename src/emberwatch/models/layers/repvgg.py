"""RepVGG (Ding et al., 2021): three branches in training, one 3×3 convolution afterwards.

It trains as well as a residual block and runs as fast as the plain convolution that it replaces, but no faster.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from emberwatch.models.layers.conv import ConvNormAct, compute_norm_affine


class RepVGG(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1, activation: type[nn.Module] = nn.ReLU
    ) -> None:
        super().__init__()
        self.dense = ConvNormAct(inputs, outputs, kernel, stride, nn.Identity)
        self.point: ConvNormAct | None = ConvNormAct(inputs, outputs, 1, 1, nn.Identity)
        self.stride = stride
        self.same = nn.BatchNorm2d(outputs) if inputs == outputs and stride == 1 else None
        self.activation = activation()

    def forward(self, x: Tensor) -> Tensor:
        if self.point is not None and self.dense.has_frozen_norm:
            return self.activation(self.dense.convolve_input(x, *self._merge_branches(self.point)))
        total = self.dense(x)
        for branch in (self.point, self.same):
            if branch is not None:
                # Sliced: with AVX-512, oneDNN corrupts memory in the gradient of a narrow, strided 1×1 convolution.
                total = total + branch(x[:, :, :: self.stride, :: self.stride])
        return self.activation(total)

    @torch.no_grad()
    def fuse(self) -> None:
        if self.point is not None:
            self.dense.replace_parameters(*self._merge_branches(self.point))
            self.point = self.same = None

    def _merge_branches(self, point: ConvNormAct) -> tuple[Tensor, Tensor]:
        """Return the weight and bias of the one convolution that equals the sum of the branches."""
        weight, bias = self.dense.compute_folded_parameters()
        center, point_bias = point.compute_folded_parameters()
        if self.same is not None:
            scale, shift = compute_norm_affine(self.same)
            center, bias = center + torch.diag(scale)[..., None, None], bias + shift
        return weight + functional.pad(center, [weight.shape[2] // 2] * 4), bias + point_bias
