"""Relaunching a stage's script under `torchrun`, for data-parallel training."""

import os
import shlex
import sys
import tempfile
from pathlib import Path
from typing import NoReturn

import torch
from torch.distributed import is_torchelastic_launched, run
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

from emberwatch.training.distributed import RENDEZVOUS_FILE_ENV
from emberwatch.utils.ports import LOOPBACK_HOST
from emberwatch.workspace.config import ScaleSettings


def relaunch_with_torchrun(settings: ScaleSettings) -> None:
    """Return in the training processes. The launching process exits when they have finished."""
    if (settings.processes > 1 or settings.torchrun) and not is_torchelastic_launched():
        _launch_processes(settings)


def _launch_processes(settings: ScaleSettings) -> NoReturn:
    os.environ["OMP_NUM_THREADS"] = str(max(1, torch.get_num_threads() // settings.processes))
    with tempfile.TemporaryDirectory() as directory:
        options = shlex.split(settings.torchrun) if settings.torchrun else _configure_single_node(Path(directory))
        try:
            run.main([*options, f"--nproc-per-node={settings.processes}", *sys.argv])
        except ChildFailedError:  # the process that failed has reported its error
            sys.exit(1)
    sys.exit(0)


def _configure_single_node(directory: Path) -> list[str]:
    """Return options for a file rendezvous and loopback traffic. The default rendezvous listens on all addresses."""
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback, TORCH_DISABLE_SHARE_RDZV_TCP_STORE="1")
    os.environ[RENDEZVOUS_FILE_ENV] = str(directory / "process-group")
    endpoint = f"--rdzv-endpoint={directory / 'agents'}"
    return ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", endpoint, f"--local-addr={LOOPBACK_HOST}"]
