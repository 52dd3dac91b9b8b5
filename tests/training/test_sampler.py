from dataclasses import replace
from itertools import islice

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from emberwatch.training.distributed import DistributedContext
from emberwatch.training.sampler import StepSampler
from tests.support.blobs import make_train_settings

CONTEXT = DistributedContext(torch.device("cpu"))


def count_draws(sampler, step_count, sample_count):
    indices = np.concatenate([plan.primary_indices for plan in islice(sampler.plan_steps(0), step_count)])
    return np.bincount(indices, minlength=sample_count)


@given(st.lists(st.integers(0, 5), min_size=1, max_size=12).filter(any))
def test_epoch_draws_each_sample_by_its_weight(blobs, weights):
    samples = [replace(blobs[0], weight=weight) for weight in weights]
    sampler = StepSampler(samples, make_train_settings(batch=1), CONTEXT)
    assert count_draws(sampler, sampler.steps_per_epoch, len(samples)).tolist() == weights


def test_negative_with_high_score_is_mined(blobs):
    sampler = StepSampler(blobs, make_train_settings(hard_negatives=0.5), CONTEXT)
    for _ in range(5):
        sampler.record_scores(torch.tensor([2, 5, -1]), torch.tensor([0.9, 0.0, 0.9]))
    counts = count_draws(sampler, 300, len(blobs))
    assert counts[2] > 3 * counts[5] > 3 * counts[0]


def test_partially_annotated_image_is_no_background(blobs):
    samples = [blobs[0], replace(blobs[2], annotated=(True, False))]
    assert len(next(StepSampler(samples, make_train_settings(), CONTEXT).plan_steps(0)).background_indices) == 0
