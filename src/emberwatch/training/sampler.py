"""The choice of samples for each step: weighted epochs, with hard negative mining."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from emberwatch.boxes import IntArray
from emberwatch.sample import Sample
from emberwatch.training.distributed import DistributedContext
from emberwatch.training.settings import TrainSettings

SCARCE_NEGATIVE_FRACTION = 0.2
"""Below this fraction of the total weight, negatives count twice: cameras show little else."""
SCORE_MOMENTUM = 0.5
BASE_HARDNESS, MAX_HARDNESS = 0.03, 0.3
"""Mining weights span only this range, so that an unlabelled fire among the negatives does not dominate."""
GPU_REFRESH_STEPS = 50
"""Reading the scores makes the host wait for a GPU, so there it is done only this often."""


class StepPlan(NamedTuple):
    step: int
    primary_indices: IntArray  # (batch,): the sample that each image is built around
    extra_indices: IntArray  # (batch, 3): for mosaics and patches
    background_indices: IntArray  # (batch,): negatives to paste patches on; empty if the data has none


def is_negative(sample: Sample) -> bool:
    return not len(sample.labels) and all(sample.annotated)


class StepSampler:
    """A plan depends only on the seed, its step and `hardness`, so a resumed run sees the same batches."""

    def __init__(self, samples: Sequence[Sample], settings: TrainSettings, context: DistributedContext) -> None:
        self._settings, self._context = settings, context
        self._is_negative = np.array([is_negative(sample) for sample in samples])
        self._weights = np.array([sample.weight for sample in samples], float)
        if self._weights[self._is_negative].sum() < SCARCE_NEGATIVE_FRACTION * self._weights.sum():
            self._weights[self._is_negative] *= 2
        self.steps_per_epoch = math.ceil(self._weights.sum() / settings.batch)
        self.hardness = torch.full((len(samples) + 1,), BASE_HARDNESS, device=context.device)
        """A moving average of the top score on each negative. The last element absorbs the index -1."""

    def record_scores(self, negative_indices: Tensor, top_scores: Tensor) -> None:
        previous = self.hardness[negative_indices]
        self.hardness[negative_indices] = top_scores.clamp(max=MAX_HARDNESS).lerp(previous, SCORE_MOMENTUM)

    def plan_steps(self, first_step: int) -> Iterator[StepPlan]:
        """Yield plans without end."""
        step, refresh_steps = first_step, 1 if self._context.device.type == "cpu" else GPU_REFRESH_STEPS
        while True:
            epoch, position = divmod(step, self.steps_per_epoch)
            if step == first_step or position == 0:
                order = self._draw_epoch(epoch)
            if step == first_step or step % refresh_steps == 0:
                hardness = self.hardness[:-1].cpu().numpy().astype(float) + BASE_HARDNESS
                mining_weights = self._weights * self._is_negative * hardness
            yield self._plan_step(step, order, mining_weights)
            step += 1

    def _draw_epoch(self, epoch: int) -> IntArray:
        """Draw each sample its weight times, rounded at random, by systematic sampling."""
        rng = np.random.default_rng([self._settings.seed, 0, epoch])
        cumulative_weights = self._weights.cumsum()
        count = max(1, round(cumulative_weights[-1]))
        points = (np.arange(count) + rng.random()) * (cumulative_weights[-1] / count)
        return rng.permutation(np.searchsorted(cumulative_weights, points))

    def _plan_step(self, step: int, order: IntArray, mining_weights: np.ndarray) -> StepPlan:
        settings, context = self._settings, self._context
        rng = np.random.default_rng([settings.seed, 1, step, context.rank])
        slots = np.arange(context.rank, settings.batch, context.world_size)
        primary_indices = order.take(slots + step % self.steps_per_epoch * settings.batch, mode="wrap")
        extra_indices = rng.choice(order, (len(slots), 3))
        if not mining_weights.any():
            return StepPlan(step, primary_indices, extra_indices, np.empty(0, int))
        hard_indices = rng.choice(len(mining_weights), (2, len(slots)), p=mining_weights / mining_weights.sum())
        is_mined = rng.random(len(slots)) < settings.hard_negatives
        return StepPlan(step, np.where(is_mined, hard_indices[0], primary_indices), extra_indices, hard_indices[1])
