"""The parameter count and the operation count of a variant."""

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from emberwatch.models.network import DetectionNetwork
from emberwatch.models.variants import Variant


def compute_complexity(variant: Variant, side: int = 640) -> dict[str, float]:
    """Count the parameters and GFLOPs (two per multiply-add) of the fused network on a square image."""
    with torch.device("meta"), torch.no_grad():
        network = DetectionNetwork(variant, np.ones((variant.anchor_count, 2)), side).fuse()
        with FlopCounterMode(display=False) as counter:
            network(torch.empty(1, side, side, 3))
    return {
        "params": sum(parameter.numel() for parameter in network.parameters()),
        "gflops": round(counter.get_total_flops() / 1e9, 2),
    }
