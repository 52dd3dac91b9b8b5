"""Weights files: safetensors, so that loading one runs no code, with all that is needed to rebuild the network."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from emberwatch.errors import EmberwatchError
from emberwatch.models.network import DetectionNetwork
from emberwatch.models.variants import Variant
from emberwatch.utils.files import write_atomically
from emberwatch.utils.format_version import check_format_version

FORMAT_VERSION = 2  # the variants of format 1 lack `anchors` and `loss`, whose defaults describe them
METADATA_KEY = "emberwatch"


def save_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, Any]) -> None:
    packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    header = {METADATA_KEY: json.dumps({"format_version": FORMAT_VERSION, **metadata})}
    write_atomically(path, safetensors.torch.save(packed, header))


def load_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = json.loads((file.metadata() or {})[METADATA_KEY])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    except (OSError, KeyError, safetensors.SafetensorError) as error:
        raise EmberwatchError(f"{path} is not a weights file made by `emberwatch run`: {error}.") from error
    check_format_version(path, metadata["format_version"], FORMAT_VERSION)
    return tensors, metadata


def save_network(network: DetectionNetwork, path: Path, dtype: torch.dtype = torch.float32) -> None:
    """Save `network` with its kernels as `dtype`. Statistics stay in float32, since they overflow float16."""
    tensors = {name: value.to(dtype) if value.ndim > 1 else value for name, value in network.state_dict().items()}
    metadata = {"variant": asdict(network.variant), "anchors": network.anchors.tolist()}
    save_tensors(path, tensors, {**metadata, "size": network.size, "fused": network.fused})


def load_network(path: Path) -> DetectionNetwork:
    """Load the network onto the CPU, in evaluation mode."""
    tensors, metadata = load_tensors(path)
    network = DetectionNetwork(Variant(**metadata["variant"]), np.array(metadata["anchors"]), metadata["size"])
    if metadata["fused"]:
        network.fuse()
    network.load_state_dict(tensors)
    return network.eval()
