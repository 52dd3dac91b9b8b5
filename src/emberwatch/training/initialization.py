"""The network and the teacher that a training run starts with, and the interpolation back towards its start."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from torch import Tensor

from emberwatch.boxes import FloatArray
from emberwatch.data.anchors import compute_oversized_fraction
from emberwatch.errors import EmberwatchError
from emberwatch.models.backbones import SequentialBackbone
from emberwatch.models.network import DetectionNetwork
from emberwatch.models.serialization import load_network
from emberwatch.models.variants import Variant
from emberwatch.sample import Sample
from emberwatch.training.settings import TrainSettings

MAX_OVERSIZED_FRACTION = 0.1
"""A head's offsets mean nothing with other anchors. It keeps its own unless this fraction of boxes outgrows them."""


def initialize_network(
    variant: Variant, anchors: FloatArray, samples: Sequence[Sample], settings: TrainSettings, start_path: Path | None
) -> DetectionNetwork:
    """Return a new network with every tensor of `start_path` that fits, so a variant can start its pruned form."""
    network = DetectionNetwork(variant, anchors, settings.size, pretrained=start_path is None)
    if start_path is None:
        return network
    trained = load_network(start_path)
    available, expected = _map_tensors(trained, variant), network.state_dict()
    matching = {
        key: value for key, value in available.items() if key in expected and value.shape == expected[key].shape
    }
    if trained.fused or len(matching) < len(expected) / 2:
        reason = "is fused" if trained.fused else f"holds {trained.variant.name}, which is too unlike {variant.name}"
        raise EmberwatchError(f"{start_path} {reason}. Set train.start_from to other weights, or to scratch.")
    network.load_state_dict(matching, strict=False)
    inherited_anchors = _inherit_anchors(trained, network)
    if compute_oversized_fraction(samples, inherited_anchors, settings.size) <= MAX_OVERSIZED_FRACTION:
        network.anchors = inherited_anchors
    if isinstance(network.backbone, SequentialBackbone):
        network.backbone.stages[: settings.frozen_stages].requires_grad_(False)
    return network


def load_teacher(
    network: DetectionNetwork, settings: TrainSettings, start_path: Path | None
) -> DetectionNetwork | None:
    """Return `settings.teacher`, else with `settings.distill_start` the starting weights, where they can teach."""
    if settings.teacher:
        return load_network(Path(settings.teacher))
    if settings.distill_start and start_path and network.variant.loss == "aligned":
        start_network = load_network(start_path)
        return start_network if _differ_only_in_weights(start_network, network) else None
    return None


def interpolate_weights(tuned: DetectionNetwork, start_path: Path) -> DetectionNetwork | None:
    """Return the mean of a fine-tuned network and its start, if they differ only in their weights.

    Fine-tuning forgets, and the mean often keeps the best of both (Wortsman et al., 2022).
    """
    mean_network = load_network(start_path)
    if not _differ_only_in_weights(mean_network, tuned):
        return None
    mean_network.size, tuned_tensors = tuned.size, tuned.state_dict()
    for key, value in mean_network.to(next(tuned.parameters()).device).state_dict().items():
        if value.is_floating_point():
            value.lerp_(tuned_tensors[key], 0.5)
    return mean_network


def _differ_only_in_weights(first: DetectionNetwork, second: DetectionNetwork) -> bool:
    return first.variant == second.variant and np.array_equal(first.anchors, second.anchors)


def _map_tensors(trained: DetectionNetwork, variant: Variant) -> dict[str, Tensor]:
    """Return the trained tensors, with each head under the index that `variant` gives to its stride."""
    tensors = {key: value for key, value in trained.state_dict().items() if not key.startswith("head.")}
    for branch, layers in trained.head.named_children():
        for stride, layer in zip(trained.variant.heads, layers.children(), strict=True):
            if stride in variant.heads:
                tensors |= layer.state_dict(prefix=f"head.{branch}.{variant.heads.index(stride)}.")
    return tensors


def _inherit_anchors(trained: DetectionNetwork, network: DetectionNetwork) -> FloatArray:
    """Return the anchors of `network`, with those of `trained` for each head that it takes over."""
    before, after = trained.variant, network.variant
    if before.anchors != after.anchors or before.anchors_per_head != after.anchors_per_head:
        return network.anchors
    anchors = dict(zip(after.heads, network.get_model_info().anchors, strict=True))
    anchors |= zip(before.heads, trained.get_model_info().anchors, strict=True)
    return np.concatenate([anchors[stride] for stride in after.heads], dtype=np.float32)
