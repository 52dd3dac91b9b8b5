"""Training batches, from images that are cached in memory as far as they fit, and else read from disk."""

import math
import multiprocessing
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import psutil
import torch
from torch.utils.data import DataLoader, Dataset

from emberwatch.images import PADDING, ImageArray, compute_resized_size, decode_image, downscale_image
from emberwatch.sample import Sample
from emberwatch.training.batch import Batch
from emberwatch.training.composition import Composition, LoadedSample
from emberwatch.training.distributed import DistributedContext
from emberwatch.training.sampler import StepPlan, is_negative
from emberwatch.training.settings import TrainSettings
from emberwatch.utils.processes import get_cpu_count

ASPECT_RATIOS = (1, 3 / 4, 9 / 16, 3 / 4, 1, 9 / 16)
"""Height over width of each batch shape, smallest shape first. Each new shape costs the kernels a warm-up."""
CACHE_MEMORY_FRACTION = 0.3
"""The fraction of the available memory that decoded images may take."""
MAX_WORKER_COUNT = 16


class BatchDataset(Dataset[Batch]):
    """Maps a `StepPlan` to its batch. Both sides of each batch are a multiple of `multiple`."""

    def __init__(
        self, samples: Sequence[Sample], settings: TrainSettings, multiple: int, context: DistributedContext
    ) -> None:
        self._samples, self._settings, self._context = samples, settings, context
        widths = np.linspace(*settings.scales, len(ASPECT_RATIOS)) * settings.size
        self._shapes = [
            (max(2, round(width * aspect / multiple)) * multiple, max(2, round(width / multiple)) * multiple)
            for width, aspect in zip(widths, ASPECT_RATIOS, strict=True)
        ]
        self._max_side = self._shapes[-1][1]
        cache_bytes = CACHE_MEMORY_FRACTION * psutil.virtual_memory().available / context.local_world_size
        cached_count = int(np.searchsorted(np.cumsum([self._count_bytes(sample) for sample in samples]), cache_bytes))
        with ThreadPoolExecutor(get_cpu_count()) as executor:
            self._cache = list(executor.map(self._read_image, samples[:cached_count]))

    def __getitem__(self, plan: StepPlan) -> Batch:
        rng = np.random.default_rng([self._settings.seed, 2, plan.step, self._context.rank])
        image_count = len(plan.primary_indices)
        images = np.full((image_count, *self._shapes[plan.step % len(self._shapes)], 3), PADDING, np.uint8)
        compositions = [Composition(image, rng) for image in images]
        negative_indices = [self._draw_image(compositions[slot], plan, slot, rng) for slot in range(image_count)]
        labels = [np.concatenate(composition.labels) for composition in compositions]
        return Batch(
            torch.from_numpy(images),
            torch.from_numpy(np.concatenate([boxes for item in compositions for boxes in item.boxes])).float(),
            torch.from_numpy(np.concatenate(labels)).long(),
            torch.from_numpy(np.arange(image_count).repeat([len(image_labels) for image_labels in labels])),
            torch.from_numpy(np.stack([composition.annotated_cells for composition in compositions])),
            torch.from_numpy(np.stack([composition.positive_cells for composition in compositions])),
            torch.tensor(negative_indices),
        )

    def stream_batches(self, plans: Iterable[StepPlan]) -> Iterator[Batch]:
        """Yield batches on the device. Worker processes feed a GPU; a CPU has no core to spare for them."""
        device, worker_count = self._context.device, 0
        if device.type != "cpu" and "fork" in multiprocessing.get_all_start_methods():  # a fork shares the cache
            worker_count = min(MAX_WORKER_COUNT, max(1, get_cpu_count() // self._context.local_world_size - 1))
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=plans,
            num_workers=worker_count,
            multiprocessing_context="fork" if worker_count else None,
            worker_init_fn=lambda _: cv2.setNumThreads(0),
            pin_memory=device.type == "cuda",
        )
        return (batch.to(device) for batch in loader)

    def _draw_image(self, composition: Composition, plan: StepPlan, slot: int, rng: np.random.Generator) -> int:
        """Draw image `slot` of the batch, and return its entry of `Batch.negative_indices`."""
        indices, draw = [plan.primary_indices[slot], *plan.extra_indices[slot]], rng.random()
        if draw < self._settings.mosaic:
            composition.draw_mosaic([self._load_sample(index) for index in indices])
        elif draw < self._settings.mosaic + self._settings.paste and len(plan.background_indices):
            patches = [self._load_sample(index) for index in indices[: rng.integers(1, len(indices)) + 1]]
            composition.draw_patches(self._load_sample(plan.background_indices[slot]), patches)
        else:
            composition.draw_single(self._load_sample(indices[0]))
            return int(indices[0]) if is_negative(self._samples[indices[0]]) else -1
        return -1

    def _load_sample(self, index: int) -> LoadedSample:
        sample = self._samples[index]
        return LoadedSample(sample, self._cache[index] if index < len(self._cache) else self._read_image(sample))

    def _count_bytes(self, sample: Sample) -> int:
        side = min(self._max_side, max(sample.width, sample.height))
        return 3 * math.prod(compute_resized_size(sample.width, sample.height, side))

    def _read_image(self, sample: Sample) -> ImageArray:
        return downscale_image(decode_image(sample.image, self._max_side).pixels, self._max_side)
