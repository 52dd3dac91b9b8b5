"""The training loop of the plume network."""

import logging

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from emberwatch.plumes.model import SHIPPED_PLUME_WEIGHTS
from emberwatch.plumes.sequences import TowerSequence
from emberwatch.plumes.settings import PlumeSettings
from emberwatch.training.plumes.crops import CropSampler, Scene, load_scenes
from emberwatch.training.plumes.network import PlumeNetwork

BATCH_SIZE = 48
MINING_PROGRESS = (0.2, 0.55)
"""The fractions of the run at which the network's own false detections become the hard negatives."""
MAX_SPRITE_COUNT = 1500
MAX_SCENE_COUNT = 300  # of up to 7 MB each
logger = logging.getLogger(__name__)


def fine_tune_shipped_network(sequences: list[TowerSequence], settings: PlumeSettings) -> PlumeNetwork:
    network = PlumeNetwork()
    network.load_state_dict(load_file(SHIPPED_PLUME_WEIGHTS))
    scenes = load_scenes(sequences, MAX_SCENE_COUNT, np.random.default_rng(0))
    train_plume_network(network, scenes, settings.steps, settings.learning_rate)
    return network


def train_plume_network(
    network: PlumeNetwork, scenes: list[Scene], step_count: int, learning_rate: float, seed: int = 0
) -> float:
    """Train `network` in place, leave it in evaluation mode, and return the mean loss of the last tenth."""
    sampler = CropSampler(scenes, np.random.default_rng(seed), min(MAX_SPRITE_COUNT, 4 * step_count))
    optimizer = torch.optim.AdamW(network.parameters(), learning_rate, weight_decay=0.02)
    mining_steps = {round(progress * step_count) for progress in MINING_PROGRESS}
    losses = []
    for step in range(step_count):
        if step in mining_steps:
            _mine_hard_negatives(network, sampler)
        progress = (step + 1) / (step_count + 1)
        optimizer.param_groups[0]["lr"] = learning_rate * min(20 * progress, 1, 2 * (1 - progress))
        crops, targets = map(torch.from_numpy, sampler.sample_batch(BATCH_SIZE))
        loss = _compute_loss(network.train()(crops), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        if step % 100 == 99:
            logger.info("Plume network: step %d of %d, loss %.4f", step + 1, step_count, np.mean(losses[-100:]))
    network.eval()
    return float(np.mean(losses[-max(1, step_count // 10) :]))


def _compute_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Add a loss on each crop's best cell to that on all cells, so that a small plume counts as much as a large one."""
    is_plume, is_known = targets == 1, targets >= 0
    cell_loss = functional.binary_cross_entropy_with_logits(logits[is_known], is_plume[is_known].float())
    best_plume = logits.masked_fill(~is_plume, -1e4).amax((1, 2))[is_plume.any((1, 2))]
    best_other = logits.masked_fill(targets != 0, -1e4).amax((1, 2))
    crop_loss = functional.softplus(-best_plume).sum() + functional.softplus(best_other).sum()
    return 4 * cell_loss + crop_loss / len(logits)


@torch.no_grad()
def _mine_hard_negatives(network: PlumeNetwork, sampler: CropSampler) -> None:
    network.eval()
    for scene in sampler.scenes:
        scene.difficulty = network(torch.from_numpy(scene.stack)[None])[0].sigmoid().numpy() ** 2 + 1e-5
    sampler.update_weights()
