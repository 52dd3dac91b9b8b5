"""Muon for the convolutions and AdamW for the rest, on one schedule.

Muon (Jordan et al., 2024) steps along the orthogonalized momentum. torch's own takes only matrices and always works
in bf16, which is slow on CPUs without it.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from emberwatch.models.backbones import TimmBackbone
from emberwatch.models.dinov2 import Dinov2Backbone
from emberwatch.models.head import DetectionHead

MOMENTUM = 0.9
WEIGHT_DECAY = 0.05
WARMUP_STEPS = 30
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_STEPS = 5


def orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Bring the singular values of each matrix of a stack close to 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize_matrices(matrices.mT).mT
    x = nn.functional.normalize(matrices, dim=(1, 2)).to(torch.bfloat16 if matrices.is_cuda else torch.float32)
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.float()


class Muon(torch.optim.Optimizer):
    def __init__(self, kernels: list[nn.Parameter]) -> None:
        kernels_by_shape = defaultdict(list)
        for kernel in kernels:
            kernels_by_shape[kernel.shape].append(kernel)
        super().__init__([{"params": group} for group in kernels_by_shape.values()], {"lr": 0.0, "lr_scale": 1.0})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            kernels = group["params"]
            gradients = torch.stack([_get_gradient(kernel) for kernel in kernels]).flatten(2)
            state = self.state[kernels[0]]
            if not state:
                state["momentum"] = torch.zeros_like(gradients)
            momentum = state["momentum"].lerp_(gradients, 1 - MOMENTUM)
            updates = orthogonalize_matrices(gradients.lerp_(momentum, MOMENTUM))
            scale = 0.2 * max(updates.shape[1:]) ** 0.5  # as large as AdamW's step, so that one rate serves both
            torch._foreach_mul_(kernels, 1 - group["lr"] * WEIGHT_DECAY)
            torch._foreach_add_(kernels, updates.reshape(-1, *kernels[0].shape).unbind(), alpha=-group["lr"] * scale)


def _get_gradient(kernel: nn.Parameter) -> Tensor:
    return torch.zeros_like(kernel) if kernel.grad is None else kernel.grad  # None: it feeds only a dropped head


def make_optimizers(model: nn.Module) -> list[torch.optim.Optimizer]:
    """Return Muon and AdamW. Heads and pretrained backbones use AdamW, the latter at a reduced rate."""
    adamw_scales: dict[nn.Parameter, float] = {}
    for module in model.modules():
        if isinstance(module, TimmBackbone | Dinov2Backbone):
            adamw_scales |= module.get_learning_rate_scales()
        elif isinstance(module, DetectionHead):
            adamw_scales |= dict.fromkeys(module.parameters(), 1.0)
    kernels, groups = [], defaultdict(list)
    for parameter in model.parameters():
        if not parameter.requires_grad:
            continue
        if parameter.ndim == 4 and len(parameter) > 1 and parameter not in adamw_scales:
            kernels.append(parameter)
        else:
            groups[adamw_scales.get(parameter, 1.0), WEIGHT_DECAY if parameter.ndim > 1 else 0.0].append(parameter)
    adamw_groups = [
        {"params": parameters, "lr_scale": scale, "weight_decay": decay}
        for (scale, decay), parameters in groups.items()
    ]
    return [Muon(kernels), torch.optim.AdamW(adamw_groups, betas=(0.9, 0.99), fused=True)]


def set_learning_rate(optimizers: list[torch.optim.Optimizer], peak_rate: float, step: int, progress: float) -> None:
    """Apply a short linear warm-up to `peak_rate`, and a linear decay to nearly 0 at a `progress` of 1."""
    learning_rate = peak_rate * min(1, (step + 1) / WARMUP_STEPS) * (1.01 - progress)
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["lr"] = learning_rate * group["lr_scale"]
