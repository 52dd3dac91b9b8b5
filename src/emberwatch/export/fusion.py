"""Fusion of RepVGG branches and batch norms, with a check that the outputs stay the same."""

import copy
from collections.abc import Sequence
from pathlib import Path

from emberwatch.export.parity import check_parity, generate_padded_images
from emberwatch.models.serialization import load_network, save_network
from emberwatch.sample import Sample
from emberwatch.training.torch_engine import TorchEngine


def fuse_file(weights: Path, fused: Path, samples: Sequence[Sample]) -> dict[str, float]:
    before = load_network(weights)
    after = copy.deepcopy(before).fuse()
    error = check_parity(
        "Fusion", TorchEngine(before), TorchEngine(after), generate_padded_images(samples, before.get_model_info())
    )
    save_network(after, fused)
    counts = [sum(parameter.numel() for parameter in network.parameters()) for network in (before, after)]
    return {"max_error": error, "params_before": counts[0], "params_after": counts[1]}
