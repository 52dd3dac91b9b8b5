"""Masks and zones. They are fractions of the frame, so they hold when a camera changes its resolution."""

import math
from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from emberwatch import CLASSES
from emberwatch.alarms.observations import NormalizedBox
from emberwatch.alarms.settings import Mask, Polygon

GRID_SIZE = 400
MAX_MASKED_FRACTION = 0.5  # a fire that spreads out of a mask is seen once half of its box lies outside
MIN_ZONE_FRACTION = 0.2


class RegionFilter:
    def __init__(self, masks: Sequence[Mask], zones: Mapping[str, Polygon]) -> None:
        polygons = {label: [mask.area for mask in masks if mask.label in (None, label)] for label in CLASSES}
        self._masks = {label: _Region(areas) for label, areas in polygons.items() if areas}
        self._zones = {name: _Region([polygon]) for name, polygon in zones.items()}

    def is_watched(self, box: NormalizedBox, label: str) -> bool:
        """Return True if no mask for `label` hides `box` and, where there are zones, it is in one."""
        if label in self._masks and self._masks[label].compute_overlap_fractions(box)[0] > MAX_MASKED_FRACTION:
            return False
        return not self._zones or self.find_zone(box) is not None

    def find_zone(self, box: NormalizedBox) -> str | None:
        """Return the zone that contains most of `box`, or that `box` covers most of."""
        fractions = {name: max(region.compute_overlap_fractions(box)) for name, region in self._zones.items()}
        best_zone = max(fractions, key=fractions.__getitem__, default=None)
        return best_zone if best_zone is not None and fractions[best_zone] >= MIN_ZONE_FRACTION else None


class _Region:
    def __init__(self, polygons: Sequence[Polygon]) -> None:
        self._cells = np.zeros((GRID_SIZE, GRID_SIZE), np.uint8)
        for polygon in polygons:  # one at a time, or overlaps would cancel
            corners = (np.array(polygon) * GRID_SIZE).clip(max=GRID_SIZE - 1).astype(np.int32)
            cv2.fillPoly(self._cells, [corners], (1,))
        self._cell_count = np.count_nonzero(self._cells)

    def compute_overlap_fractions(self, box: NormalizedBox) -> tuple[float, float]:
        """Return the overlap as a fraction of `box`, and as a fraction of this region."""
        left, top, right, bottom = (edge * GRID_SIZE for edge in box)
        window = self._cells[int(top) : math.ceil(bottom), int(left) : math.ceil(right)]
        overlap = np.count_nonzero(window)
        return float(overlap / max(window.size, 1)), float(overlap / self._cell_count)
