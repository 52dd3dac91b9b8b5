"""The novelty of a view, measured against a summary of the training images' features that the model carries.

The summary is a few cluster centers of the standardized features. A view's novelty is its distance from the nearest
center, divided by the distance within which `COVERAGE` of the held-out training images lie.
"""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from emberwatch.boxes import FloatArray
from emberwatch.runtime.detector import Detector

FORMAT_VERSION = 1
MAX_IMAGES = 512
MIN_IMAGES = 8
COVERAGE = 0.95
_MAX_STORED_VALUES = 10_000  # at two bytes each, in base64, under 30 kB


@dataclass(frozen=True, eq=False)
class FeatureReference:
    mean: FloatArray
    deviation: FloatArray
    centers: FloatArray
    max_distance: float

    @classmethod
    def from_detector(cls, detector: Detector) -> "FeatureReference | None":
        """Return the model's reference, or None if it has none that this release reads."""
        stored = detector.info.reference
        if stored.get("format_version") != FORMAT_VERSION:
            return None
        rows = np.frombuffer(base64.b64decode(stored["rows"]), "<f2").astype(np.float32).reshape(-1, stored["width"])
        return cls(rows[0] * stored["scale"], rows[1] * stored["scale"], rows[2:], stored["limit"])

    def compute_novelty(self, features: FloatArray) -> float:
        return float(
            _compute_distances((features[None] - self.mean) / self.deviation, self.centers).min() / self.max_distance
        )

    def compute_distance(self, first: FloatArray, second: FloatArray) -> float:
        """Return the distance between two feature vectors. Two unrelated training images are about 1.4 apart."""
        return float(_compute_distances(first[None] / self.deviation, second[None] / self.deviation).item())


def build_reference(detector: Detector, images: Sequence[Path]) -> dict[str, Any]:
    """Return `ModelInfo.reference` for a model trained on `images`. It is empty for fewer than `MIN_IMAGES`."""
    if len(images) < MIN_IMAGES:
        return {}
    selected_indices = np.random.default_rng(0).permutation(len(images))[:MAX_IMAGES]
    features = np.stack([detector.detect(images[index]).features for index in selected_indices])
    scale = float(np.abs(features).max()) or 1.0
    mean, deviation = features.mean(axis=0), features.std(axis=0)
    deviation = np.maximum(
        deviation, max(deviation.mean() / 4, scale / 1000)
    )  # a channel that is never active must not dominate
    held_out, fitted = np.split((features - mean) / deviation, [len(features) // 3])
    centers = _run_kmeans(fitted, max(1, min(len(fitted) // 5, _MAX_STORED_VALUES // len(mean) - 2)))
    rows = np.vstack([mean / scale, deviation / scale, centers]).astype("<f2")
    return {
        "format_version": FORMAT_VERSION,
        "width": len(mean),
        "scale": scale,
        "rows": base64.b64encode(rows.tobytes()).decode(),
        "limit": max(float(np.quantile(_compute_distances(held_out, centers).min(axis=1), COVERAGE)), 0.1),
    }


def _run_kmeans(points: FloatArray, count: int) -> FloatArray:
    """Return `count` centers. The initial ones are the first `points`, which are in random order."""
    centers = points[:count].copy()
    for _ in range(10):
        nearest = _compute_distances(points, centers).argmin(axis=1)
        for index in np.unique(nearest):
            centers[index] = points[nearest == index].mean(axis=0)
    return centers


def _compute_distances(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the root mean square difference of every pair of rows."""
    return np.sqrt(np.square(first[:, None] - second[None]).mean(axis=-1))
