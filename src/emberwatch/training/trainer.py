"""One optimization step of a network, with its optimizers and its moving average."""

import copy

import torch
from torch import Tensor, nn

from emberwatch.models.layers.dynamic_conv import DynamicConv
from emberwatch.models.network import DetectionNetwork
from emberwatch.training.batch import Batch
from emberwatch.training.devices import has_bf16
from emberwatch.training.distributed import DistributedContext
from emberwatch.training.losses import distillation
from emberwatch.training.losses.task_aligned import compute_task_aligned_losses
from emberwatch.training.losses.yolov5 import compute_yolov5_losses
from emberwatch.training.optimizers import make_optimizers, set_learning_rate

EMA_WINDOW = 0.05
"""The moving average spans about this fraction of the steps so far."""
MAX_GRADIENT_NORM = 10.0
LOSS_FUNCTIONS = {"aligned": compute_task_aligned_losses, "yolov5": compute_yolov5_losses}


class Trainer:
    """Frozen batch norms keep their statistics, as do all with `frozen_norms` or a `teacher` of the same variant.

    Under such a teacher, one site's statistics would otherwise replace them, whatever its loss prefers.
    """

    def __init__(
        self,
        network: DetectionNetwork,
        teacher: DetectionNetwork | None,
        learning_rate: float,
        context: DistributedContext,
        frozen_norms: bool = False,
    ) -> None:
        self.network, self._teacher, self._learning_rate, self._context = network, teacher, learning_rate, context
        self._adapters = nn.ModuleList()
        use_bf16 = has_bf16(context.device)
        if teacher:
            self._adapters = distillation.make_adapters(network, teacher)
            network.anchors = teacher.anchors  # so that their priors are the same
            teacher.fuse().to(torch.bfloat16 if use_bf16 else torch.float32)  # faster than under autocast
        self.ema_network = copy.deepcopy(network).eval()
        self.modules = nn.ModuleDict({"network": network.train(), "adapters": self._adapters, "ema": self.ema_network})
        nn.ModuleList([self.modules, teacher]).to(context.device, memory_format=torch.channels_last)  # type: ignore[call-overload, list-item]
        frozen_norms |= teacher is not None and not self._adapters
        for module in network.modules():
            if isinstance(module, nn.BatchNorm2d) and (frozen_norms or not module.weight.requires_grad):
                module.eval()
        trained_modules = nn.ModuleList([network, self._adapters])
        self._parameters = [parameter for parameter in trained_modules.parameters() if parameter.requires_grad]
        self.optimizers = make_optimizers(trained_modules)
        self._autocast = torch.autocast(context.device.type, torch.bfloat16, use_bf16)
        self._dynamic_convs = [module for module in network.modules() if isinstance(module, DynamicConv)]
        self._ema_tensors, self._live_tensors = _list_float_tensors(self.ema_network), _list_float_tensors(network)
        self._priors: dict[torch.Size, Tensor] = {}

    def train_step(self, batch: Batch, step: int, progress: float) -> tuple[dict[str, Tensor], Tensor]:
        """Take one step at `progress` (0 to 1) of the schedule. Return the losses, and each image's top score."""
        set_learning_rate(self.optimizers, self._learning_rate, step, progress)
        for module in self._dynamic_convs:
            module.anneal_temperature(progress)
        losses, top_scores = self._compute_losses(batch)
        torch.stack(list(losses.values())).sum().backward()
        self._context.average_tensors([parameter.grad for parameter in self._parameters if parameter.grad is not None])
        nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM)
        for optimizer in self.optimizers:
            optimizer.step()
            optimizer.zero_grad()
        torch._foreach_lerp_(self._ema_tensors, self._live_tensors, 1 / (1 + EMA_WINDOW * step))
        return {name: loss.detach() for name, loss in losses.items()}, top_scores

    def _compute_losses(self, batch: Batch) -> tuple[dict[str, Tensor], Tensor]:
        shape = batch.images.shape[1:3]
        if shape not in self._priors:
            self._priors[shape] = torch.from_numpy(self.network.make_priors(*shape)).to(self._context.device)
        priors = self._priors[shape]
        with torch.no_grad():  # first, so that a GPU has work while the host launches the student's small kernels
            teacher_outputs = self._teacher.compute_outputs(batch.images) if self._teacher else None
        with self._autocast:
            outputs = self.network.compute_outputs(batch.images)
        losses = LOSS_FUNCTIONS[self.network.variant.loss](outputs, priors, batch)
        if teacher_outputs:
            with self._autocast:
                losses["feature_loss"] = distillation.compute_feature_loss(self._adapters, outputs, teacher_outputs)
            losses["teacher_loss"] = distillation.compute_output_loss(outputs, teacher_outputs, priors, batch)
        return losses, outputs.compute_scores().detach().amax((1, 2))


def _list_float_tensors(network: nn.Module) -> list[Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
