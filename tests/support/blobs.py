"""Tiny labelled images that a network learns in seconds, and settings to match."""

import numpy as np
from PIL import Image

from emberwatch.sample import Sample
from emberwatch.training.settings import TrainSettings

CLASS_COLORS = [(255, 90, 0), (220, 220, 220)]
SCHEDULE = {"size": 64, "scales": (1, 1), "epochs": 1, "minutes": None, "batch": 8, "learning_rate": None, "seed": 0}
AUGMENTATION = {"mosaic": 0.25, "paste": 0, "hard_negatives": 0}
START = {"start_from": "scratch", "distill_start": False, "frozen_stages": 0, "teacher": None}


def make_train_settings(**changes):
    return TrainSettings(**SCHEDULE | AUGMENTATION | START | {"device": "cpu"} | changes)


def make_anchors(variant):
    return np.linspace(12, 40, variant.anchor_count).repeat(2).reshape(-1, 2)


def write_blobs(directory, count):
    """Write dark 64-pixel squares. Of every three, one has a patch of fire, one a patch of smoke, and one nothing."""
    rng, samples = np.random.default_rng(0), []
    for index in range(count):
        image = rng.integers(0, 60, (64, 64, 3), np.uint8)
        (left, top), (width, height) = rng.integers(0, 32, 2), rng.integers(16, 32, 2)
        labels = np.array([[0], [1], []][index % 3], int)
        for label in labels:
            image[top : top + height, left : left + width] = CLASS_COLORS[label]
        Image.fromarray(image).save(directory / f"{index}.png")
        box = np.array([[left, top, left + width, top + height]], np.float32)
        samples.append(Sample(directory / f"{index}.png", 64, 64, box[: len(labels)], labels))
    return samples


def make_batch(samples, settings, multiple=32):
    """Return the first training batch of `samples`."""
    import torch

    from emberwatch.training.dataset import BatchDataset
    from emberwatch.training.distributed import DistributedContext
    from emberwatch.training.sampler import StepSampler

    context = DistributedContext(torch.device("cpu"))
    return BatchDataset(samples, settings, multiple, context)[
        next(StepSampler(samples, settings, context).plan_steps(0))
    ]
