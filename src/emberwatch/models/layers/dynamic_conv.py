"""Dynamic convolution (Chen et al., 2020): K kernels and biases, mixed for each image by attention.

It adds few operations but K times the weights, and a kernel made at run time can be neither packed nor quantized.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from emberwatch.models.layers.conv import compute_norm_affine

KERNEL_COUNT = 4
START_TEMPERATURE = 30.0
ANNEALING_FRACTION = 0.1
"""The fraction of training over which the temperature falls to 1. While it is high, all kernels learn alike."""


class DynamicConv(nn.Module):
    temperature: Tensor

    def __init__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> None:
        super().__init__()
        self.shape, self.stride = (outputs, inputs, kernel, kernel), stride
        hidden = max(KERNEL_COUNT, inputs // 4)
        self.attention = nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, KERNEL_COUNT))
        bound = (inputs * kernel**2) ** -0.5
        self.kernels = nn.Parameter(torch.empty(KERNEL_COUNT, outputs * inputs * kernel**2).uniform_(-bound, bound))
        self.biases = nn.Parameter(torch.zeros(KERNEL_COUNT, outputs))
        self.norm: nn.Module = nn.BatchNorm2d(outputs)
        self.activation = nn.LeakyReLU(0.1)
        self.register_buffer("temperature", torch.tensor(1.0))

    def forward(self, x: Tensor) -> Tensor:
        mix = (self.attention(x.mean((2, 3))) / self.temperature).softmax(1)
        kernels, biases, padding = mix @ self.kernels, mix @ self.biases, self.shape[2] // 2
        if x.shape[0] == 1:  # as in a model file, which needs the kernel's shape fixed
            y = functional.conv2d(x, kernels.view(self.shape), None, self.stride, padding)
        elif self.shape[2] == self.stride == 1:  # a grouped 1×1 convolution would loop over the images
            pixels = x.permute(0, 2, 3, 1).flatten(1, 2)
            y = (pixels @ kernels.unflatten(1, self.shape[:2]).mT).unflatten(1, x.shape[2:]).permute(0, 3, 1, 2)
        else:  # each image is one group of a single convolution
            grouped, kernels = x.flatten(0, 1)[None], kernels.view(-1, *self.shape[1:])
            y = functional.conv2d(grouped, kernels, None, self.stride, padding, 1, len(x))[0].unflatten(0, (len(x), -1))
            y = y.contiguous(memory_format=torch.channels_last)
        return self.activation(self.norm(y + biases[:, :, None, None]))

    def anneal_temperature(self, progress: float) -> None:
        self.temperature.fill_(1 + (START_TEMPERATURE - 1) * max(0, 1 - progress / ANNEALING_FRACTION))

    @torch.no_grad()
    def fuse(self) -> None:
        scale, shift = compute_norm_affine(self.norm)
        self.kernels.view(KERNEL_COUNT, len(scale), -1).mul_(scale[:, None])
        self.biases.mul_(scale).add_(shift)  # exact, because the mix sums to 1
        self.norm = nn.Identity()
