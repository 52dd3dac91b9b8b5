"""The processes that share one training under `torchrun`. Without it, the group is this process alone.

Each builds its part of every batch, and all take the same step on the mean of their gradients. Only rank zero
validates and writes files.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor, distributed

RENDEZVOUS_FILE_ENV = "EMBERWATCH_RENDEZVOUS"
"""Names a file for the rendezvous of one machine's processes, so that they open no port to the network."""

Value = TypeVar("Value")


@dataclass(frozen=True)
class DistributedContext:
    device: torch.device
    rank: int = 0
    world_size: int = 1
    local_world_size: int = 1

    @property
    def is_rank_zero(self) -> bool:
        return self.rank == 0

    def average_tensors(self, tensors: Sequence[Tensor]) -> None:
        """Replace each of `tensors` with its mean over all processes, in one exchange."""
        if self.world_size > 1:
            flattened = torch.cat([tensor.flatten() for tensor in tensors]) / self.world_size
            distributed.all_reduce(flattened)
            for tensor, mean in zip(tensors, flattened.split([tensor.numel() for tensor in tensors]), strict=True):
                tensor.copy_(mean.view_as(tensor))

    def broadcast_value(self, value: Value) -> Value:
        """Return rank zero's `value`."""
        values = [value]
        if self.world_size > 1:
            distributed.broadcast_object_list(values, 0)
        return values[0]


@contextmanager
def join_process_group(device: torch.device) -> Iterator[DistributedContext]:
    """Join the group that `torchrun` set up, if any. On GPUs, each process takes the one of its local rank."""
    if not distributed.is_torchelastic_launched():
        yield DistributedContext(device)
        return
    rank, world_size, local_rank, local_world_size = (
        int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
    )
    if device.type == "cuda":
        device = torch.device("cuda", local_rank)
        torch.cuda.set_device(device)
    rendezvous_file = os.environ.get(RENDEZVOUS_FILE_ENV)
    store = distributed.FileStore(rendezvous_file, world_size) if rendezvous_file else None
    backend = distributed.get_default_backend_for_device(device)
    distributed.init_process_group(backend, store=store, rank=rank, world_size=world_size)
    try:
        yield DistributedContext(device, rank, world_size, local_world_size)
    finally:
        distributed.destroy_process_group()
