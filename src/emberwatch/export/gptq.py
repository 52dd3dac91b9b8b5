"""Rounding kernels to the INT8 grid so that their outputs change least (GPTQ; Frantar et al., 2023).

A fused RepVGG kernel has a few large weights, which leave the rest only a few levels. Rounding each to its nearest
level costs over a point of mAP50. Here each weight's error is passed on to the weights whose inputs resemble its own.
"""

import copy
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

from emberwatch.images import ImageArray
from emberwatch.models.network import DetectionNetwork

LEVEL_COUNT = 64
"""Either side of zero. With all eight bits, sums of products overflow silently on CPUs without VNNI."""
DAMPING = 0.01
PATCHES_PER_IMAGE = 128
MAX_INPUTS = 2400
"""Wider kernels are left to plain rounding: the work grows with the cube of their inputs."""


@torch.no_grad()
def apply_gptq_rounding(network: DetectionNetwork, padded_images: Iterable[ImageArray]) -> DetectionNetwork:
    """Return a copy of a fused network, its kernels on the grid that the quantizer will choose for them."""
    network = copy.deepcopy(network)
    convs = [module for module in network.modules() if isinstance(module, nn.Conv2d) and module.groups == 1]
    moments = {
        conv: torch.zeros(2 * [conv.weight[0].numel()]) for conv in convs if conv.weight[0].numel() <= MAX_INPUTS
    }
    generator = torch.Generator().manual_seed(0)

    def accumulate_moment(conv: nn.Conv2d, inputs: tuple[Tensor]) -> None:
        patches = functional.unfold(inputs[0], conv.kernel_size, conv.dilation, conv.padding, conv.stride)[0]  # type: ignore[arg-type]
        patches = patches[:, torch.randperm(patches.shape[1], generator=generator)[:PATCHES_PER_IMAGE]]
        moments[conv].addmm_(patches, patches.T)

    hooks = [conv.register_forward_pre_hook(accumulate_moment) for conv in moments]
    for image in padded_images:
        network(torch.from_numpy(image[None]))
    for hook, (conv, moment) in zip(hooks, moments.items(), strict=True):
        hook.remove()
        conv.weight.copy_(_round_kernel(conv.weight.flatten(1), moment).view_as(conv.weight))
    return network


def _round_kernel(kernel: Tensor, moment: Tensor) -> Tensor:
    """Round `kernel`, of shape (outputs, inputs). `moment` is the second moment of those inputs."""
    peaks = kernel.abs().argmax(1, keepdim=True)
    step = kernel.gather(1, peaks).abs().clamp(min=1e-12) / LEVEL_COUNT
    damped = moment.double() + torch.eye(len(moment)) * (DAMPING * moment.diagonal().mean() + 1e-12)
    error_factor = torch.linalg.cholesky(damped.inverse(), upper=True).float()
    levels = (kernel / step).T.contiguous()
    # Each output's largest weight stays as it is, because the quantizer derives the step from it.
    pinned = torch.zeros_like(levels).scatter_(0, peaks.T, levels.gather(0, peaks.T).round())
    for index, row in enumerate(levels):
        rounded_row = torch.where(pinned[index] != 0, pinned[index], row.round().clamp(-LEVEL_COUNT, LEVEL_COUNT))
        levels[index:].addr_(error_factor[index, index:], (rounded_row - row) / error_factor[index, index])
    return levels.round().T * step
