"""Composition of one training image: a single source image, a mosaic, or small patches on a fire-free scene."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from emberwatch import CLASSES
from emberwatch.boxes import FloatArray, IntArray
from emberwatch.images import ImageArray
from emberwatch.sample import Sample
from emberwatch.training import augmentation
from emberwatch.training.augmentation import Region, sample_log_uniform

CELL_SIZE = 8
"""The side, in pixels, of a cell of the maps that say where a class is annotated."""
SINGLE_ZOOM, MOSAIC_ZOOM = (0.7, 1.5), (0.6, 2.0)
SURFACE_PROBABILITY = 0.25
"""How often a negative is shown as a bare surface."""
INSET_PROBABILITY, INSET_ZOOM = 0.4, (0.45, 1.0)
"""How often a patch is a whole image and not one object, and its zoom within a quarter of the scene."""
OBJECT_PATCH_SIDE = (20, 170)
MAX_OBJECT_ENLARGEMENT = 1.5


class LoadedSample(NamedTuple):
    sample: Sample
    image: ImageArray  # may be a downscaled copy

    @property
    def boxes(self) -> FloatArray:
        scale = self.image.shape[1] / self.sample.width, self.image.shape[0] / self.sample.height
        return self.sample.boxes * np.tile(scale, 2)


class Composition:
    """Draws into `image`, and collects the targets and the cells in which a missing box proves nothing."""

    def __init__(self, image: ImageArray, rng: Generator) -> None:
        self.image, self._rng = image, rng
        self.boxes: list[FloatArray] = []
        self.labels: list[IntArray] = []
        grid_shape = image.shape[0] // CELL_SIZE, image.shape[1] // CELL_SIZE
        self.annotated_cells = np.ones((*grid_shape, len(CLASSES)), bool)
        self.positive_cells = np.zeros(grid_shape, bool)

    def draw_single(self, source: LoadedSample) -> None:
        height, width, _ = self.image.shape
        self._draw_tile(source, (0, 0, width, height), sample_log_uniform(self._rng, *SINGLE_ZOOM))

    def draw_mosaic(self, sources: Sequence[LoadedSample]) -> None:
        for source, region in zip(sources, self._sample_regions(), strict=True):
            self._draw_tile(source, region, sample_log_uniform(self._rng, *MOSAIC_ZOOM))

    def draw_patches(self, background: LoadedSample, sources: Iterable[LoadedSample]) -> None:
        """Paste up to four `sources` on a negative. Negative ones are pasted alike, so the seam predicts nothing."""
        scene = cv2.resize(background.image, self.image.shape[1::-1])
        self.image[...] = augmentation.jitter_color(
            cv2.flip(scene, 1) if self._rng.random() < 0.5 else scene, self._rng
        )
        for source, region in zip(sources, self._sample_regions(), strict=False):
            self._draw_patch(source, region)
        self.image[...] = augmentation.degrade_image(self.image, self._rng)

    def _sample_regions(self) -> list[Region]:
        regions = augmentation.sample_mosaic_regions(self.image.shape[1], self.image.shape[0], self._rng)
        return [regions[index] for index in self._rng.permutation(len(regions))]

    def _draw_tile(self, source: LoadedSample, region: Region, zoom: float) -> None:
        image, rng = source.image, self._rng
        if not len(source.sample.labels) and rng.random() < SURFACE_PROBABILITY:
            image, zoom = augmentation.crop_surface(image, rng), max(zoom, 1.2)
        tile, (left, top, right, bottom), boxes = augmentation.warp_into_region(image, source.boxes, region, zoom, rng)
        self.image[top:bottom, left:right] = augmentation.degrade_image(augmentation.jitter_color(tile, rng), rng)
        self._add_targets(source.sample, tile, boxes, left, top)

    def _draw_patch(self, source: LoadedSample, region: Region) -> None:
        image, boxes, rng = source.image, source.boxes, self._rng
        if rng.random() < INSET_PROBABILITY:
            zoom, feather_fraction = sample_log_uniform(rng, *INSET_ZOOM), max(0, rng.uniform(-0.1, 0.1))
        else:
            image, boxes = augmentation.crop_object(image, boxes, rng)
            scale = min(sample_log_uniform(rng, *OBJECT_PATCH_SIDE) / max(image.shape[:2]), MAX_OBJECT_ENLARGEMENT)
            region_area = (region[2] - region[0]) * (region[3] - region[1])
            zoom = min(1, scale * (image.shape[0] * image.shape[1] / region_area) ** 0.5)
            feather_fraction = rng.uniform(0.08, 0.22)
        tile, (left, top, right, bottom), boxes = augmentation.warp_into_region(image, boxes, region, zoom, rng)
        feather = max(1, feather_fraction * min(tile.shape[:2]))
        augmentation.blend_tile(augmentation.jitter_color(tile, rng), self.image[top:bottom, left:right], feather)
        self._add_targets(source.sample, tile, boxes, left, top)

    def _add_targets(self, sample: Sample, tile: ImageArray, boxes: FloatArray, left: int, top: int) -> None:
        clipped_boxes, keep_mask = augmentation.clip_to_tile(boxes, tile)
        self.boxes.append(clipped_boxes[keep_mask] + np.array([left, top, left, top]))
        self.labels.append(sample.labels[keep_mask])
        rows = slice(top // CELL_SIZE, (top + tile.shape[0] - 1) // CELL_SIZE + 1)
        columns = slice(left // CELL_SIZE, (left + tile.shape[1] - 1) // CELL_SIZE + 1)
        if not all(sample.annotated):
            self.annotated_cells[rows, columns] &= sample.annotated
        if len(sample.labels) or not all(sample.annotated):
            self.positive_cells[rows, columns] = True
