"""Checkpoints, from which a killed training resumes."""

import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from emberwatch.models.serialization import load_tensors, save_tensors
from emberwatch.training.distributed import DistributedContext
from emberwatch.training.sampler import StepSampler
from emberwatch.training.trainer import Trainer


@dataclass
class TrainingState:
    step: int = 0
    seconds: float = 0.0
    """The time spent in training steps, which is what a time budget counts."""
    history: list[dict[str, float]] = field(default_factory=list)


@dataclass(frozen=True)
class Checkpoint:
    """`fingerprint` identifies the run's variant, settings and data. The checkpoint of another run is ignored."""

    path: Path
    fingerprint: str
    trainer: Trainer
    sampler: StepSampler

    def save_state(self, state: TrainingState) -> None:
        tensors = {**self.trainer.modules.state_dict(), "hardness": self.sampler.hardness}
        for number, optimizer in enumerate(self.trainer.optimizers):
            for index, parameter_state in optimizer.state_dict()["state"].items():
                tensors |= {f"optimizer.{number}.{index}.{key}": value for key, value in parameter_state.items()}
        save_tensors(self.path, tensors, {"fingerprint": self.fingerprint, "state": asdict(state)})

    def restore_state(self, context: DistributedContext) -> TrainingState:
        """Load rank zero's checkpoint into the trainer and the sampler. Without one, return a new state."""
        content = context.broadcast_value(self.path.read_bytes() if self.path.exists() else b"")
        if not content:
            return TrainingState()
        with tempfile.TemporaryDirectory() as directory:  # safetensors reads metadata from files only
            local_path = Path(directory, self.path.name)
            local_path.write_bytes(content)
            tensors, metadata = load_tensors(local_path)
        if metadata.get("fingerprint") != self.fingerprint:
            return TrainingState()
        self.trainer.modules.load_state_dict({key: tensors[key] for key in self.trainer.modules.state_dict()})
        self.sampler.hardness.copy_(tensors["hardness"])
        for number, optimizer in enumerate(self.trainer.optimizers):
            _restore_optimizer(optimizer, f"optimizer.{number}.", tensors)
        return TrainingState(**metadata["state"])


def _restore_optimizer(optimizer: torch.optim.Optimizer, prefix: str, tensors: dict[str, Tensor]) -> None:
    state_dict = optimizer.state_dict()
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    for name, value in tensors.items():
        if name.startswith(prefix):
            index, key = name.removeprefix(prefix).split(".")
            if value.shape == parameters[int(index)].shape:  # fused AdamW assumes its parameter's memory layout
                value = torch.empty_like(parameters[int(index)]).copy_(value)
            state_dict["state"].setdefault(int(index), {})[key] = value
    optimizer.load_state_dict(state_dict)
