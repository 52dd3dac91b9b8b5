"""The similarity of images, from their thumbnails.

Color is robust to camera motion. Structure is robust to changes of lighting, tint and encoding, and to mirroring.
"""

import copy
from collections.abc import Iterator
from typing import Self

import cv2
import numpy as np

from emberwatch.boxes import FloatArray, IntArray
from emberwatch.images import ImageArray

_COLOR_WEIGHT = 0.75
_HISTOGRAM_BINS = (6, 9, 9)  # of luma and of the two chromas
_GRID_SIZE = 12
_BATCH_SIZE = 256
_MAX_BLOCK_ELEMENTS = 2**20
_MAX_EXHAUSTIVE_COUNT = 8000
_IMAGES_PER_PIVOT = 1000


class ImageDescriptors:
    """Similarity is 1 for identical images, above 0.85 for near-copies, and about 0.3 for unrelated images."""

    def __init__(self, thumbnails: ImageArray) -> None:
        self.thumbnails = thumbnails
        batches = [
            np.array(thumbnails[start : start + _BATCH_SIZE]) for start in range(0, len(thumbnails), _BATCH_SIZE)
        ]
        self._color = np.concatenate([_compute_color_descriptors(batch) for batch in batches])
        structure = np.concatenate([_compute_structure_descriptors(batch) for batch in batches])
        self._symmetric, self._antisymmetric = np.split(structure, [_GRID_SIZE**2 // 2 + 1], axis=1)

    def select_subset(self, indices: IntArray) -> Self:
        subset = copy.copy(self)
        subset.thumbnails, subset._color = self.thumbnails[indices], self._color[indices]
        subset._symmetric, subset._antisymmetric = self._symmetric[indices], self._antisymmetric[indices]
        return subset

    def iterate_blocks(
        self, rows: IntArray, columns: IntArray | None = None, color_weight: float = _COLOR_WEIGHT
    ) -> Iterator[tuple[IntArray, FloatArray]]:
        """Yield batches of `rows` with their similarity to `columns` or, without `columns`, to the rows so far."""
        others = rows if columns is None else columns
        color, symmetric, antisymmetric = self._color[others], self._symmetric[others], self._antisymmetric[others]
        step = max(64, _MAX_BLOCK_ELEMENTS // len(others))
        for start in range(0, len(rows), step):
            batch, end = rows[start : start + step], start + step if columns is None else len(others)
            structure = np.abs(self._antisymmetric[batch] @ antisymmetric[:end].T)
            structure += self._symmetric[batch] @ symmetric[:end].T
            yield batch, _blend_similarities(self._color[batch] @ color[:end].T, structure, color_weight)

    def compare_pairs(self, first: IntArray, second: IntArray) -> FloatArray:
        """Return the similarity of `first[i]` and `second[i]` for each i."""
        color, symmetric, antisymmetric = (
            np.vecdot(vectors[first], vectors[second])
            for vectors in (self._color, self._symmetric, self._antisymmetric)
        )
        return _blend_similarities(color, symmetric + np.abs(antisymmetric), _COLOR_WEIGHT)

    def find_nearest(self, rows: IntArray, columns: IntArray) -> tuple[IntArray, FloatArray]:
        """Return for each of `rows` the most similar of `columns`, and the similarity."""
        if not (len(rows) and len(columns)):
            return rows, np.zeros(len(rows))
        results = [(block.argmax(axis=1), block.max(axis=1)) for _, block in self.iterate_blocks(rows, columns)]
        positions, similarities = zip(*results, strict=True)
        return columns[np.concatenate(positions)], np.concatenate(similarities)

    def iterate_neighborhoods(self, indices: IntArray) -> Iterator[IntArray]:
        """Yield overlapping subsets such that two similar images very probably share one, to keep the cost linear.

        Each image is assigned to its two nearest pivots by color, and to its two nearest by structure.
        """
        if len(indices) <= _MAX_EXHAUSTIVE_COUNT:
            yield indices
            return
        for vectors in (self._color, self._symmetric):
            center = vectors[indices[::20]].mean(axis=0)
            pivots = _normalize_rows(vectors[indices[::_IMAGES_PER_PIVOT]] - center)
            nearest = np.argpartition((vectors @ pivots.T)[indices] - center @ pivots.T, -2)[:, -2:]
            yield from filter(len, (indices[(nearest == pivot).any(axis=1)] for pivot in range(len(pivots))))


def _blend_similarities(color: FloatArray, structure: FloatArray, color_weight: float) -> FloatArray:
    """Return `structure` raised toward `color` where that is higher. `color` is overwritten."""
    color -= structure
    np.maximum(color, 0, out=color)
    color *= color_weight
    color += structure
    return color


def _normalize_rows(vectors: FloatArray) -> FloatArray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-6)


def _compute_bin_weights(positions: FloatArray, bin_count: int) -> FloatArray:
    """Return the weights of each 8-bit value in `bin_count` bins, interpolated between the two nearest."""
    return (1 - np.abs(positions[:, None] * (bin_count - 1) - np.arange(bin_count))).clip(min=0).astype(np.float32)


def _compute_color_descriptors(thumbnails: ImageArray) -> FloatArray:
    """Return the square root of a histogram whose bins are finer near gray, where most pixels of a camera are."""
    values, count = np.arange(256.0), len(thumbnails)
    chroma_positions = np.tanh((values - 128) / 24) / 2 + 0.5
    pixels = cv2.cvtColor(thumbnails.reshape(count, -1, 3), cv2.COLOR_RGB2YCrCb).astype(np.intp)
    luma, red, blue = (
        _compute_bin_weights(positions, _HISTOGRAM_BINS[channel]).T.take(pixels[..., channel], axis=1)
        for channel, positions in enumerate((values / 255, chroma_positions, chroma_positions))
    )
    joint = (luma[:, None] * red[None]).reshape(-1, count, pixels.shape[1])
    return _normalize_rows(np.sqrt(joint.transpose(1, 0, 2) @ blue.transpose(1, 2, 0)).reshape(count, -1))


def _compute_structure_descriptors(thumbnails: ImageArray) -> FloatArray:
    """Return local contrast on a coarse grid: the component that a mirror preserves, then the one that it negates."""
    grays = (cv2.cvtColor(thumbnail, cv2.COLOR_RGB2GRAY).astype(np.float32) for thumbnail in thumbnails)
    grids = (cv2.resize(gray, (_GRID_SIZE, _GRID_SIZE), interpolation=cv2.INTER_AREA) for gray in grays)
    contrast = np.tanh(np.stack([grid - cv2.blur(grid, (3, 3)) for grid in grids]) / 6)
    left, right = contrast[..., : _GRID_SIZE // 2], contrast[..., : _GRID_SIZE // 2 - 1 : -1]
    symmetric, antisymmetric = ((left + sign * right).reshape(len(contrast), -1) for sign in (1, -1))
    bias = np.full((len(contrast), 1), 0.1, np.float32)  # makes two featureless images similar
    return _normalize_rows(np.concatenate([bias, symmetric, antisymmetric], axis=1))
