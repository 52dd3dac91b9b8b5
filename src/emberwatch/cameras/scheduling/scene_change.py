"""Detect a change of scene between a camera's key frames, relative to how much that scene usually changes."""

import cv2
import numpy as np

from emberwatch.images import ImageArray

_SAMPLED_SIZE, _GRID_SIZE = (192, 108), (48, 27)
_MIN_CELL_DIFFERENCE = 24  # of 255
_MIN_CHANGED_CELLS = 3  # a clock overlay changes fewer
_USUAL_CHANGE_FACTOR = 2.0
_USUAL_CHANGE_DECAY = 0.98  # for each frame


class SceneChangeDetector:
    """Steady traffic or moving foliage counts as a change once, and then raises the threshold."""

    def __init__(self) -> None:
        self._previous_grid: ImageArray | None = None
        self._usual_cell_count = 0.0

    def detect_change(self, rgb: ImageArray) -> bool:
        """Return True if `rgb` differs from the previous frame in unusually many cells."""
        sampled = cv2.resize(rgb, _SAMPLED_SIZE, interpolation=cv2.INTER_NEAREST)
        grid = cv2.resize(cv2.cvtColor(sampled, cv2.COLOR_RGB2GRAY), _GRID_SIZE, interpolation=cv2.INTER_AREA)
        previous_grid, self._previous_grid = self._previous_grid, np.asarray(grid, np.uint8)
        if previous_grid is None:
            return False
        cell_count = np.count_nonzero(cv2.absdiff(grid, previous_grid) >= _MIN_CELL_DIFFERENCE)
        threshold = _MIN_CHANGED_CELLS + _USUAL_CHANGE_FACTOR * self._usual_cell_count
        self._usual_cell_count = max(float(cell_count), self._usual_cell_count * _USUAL_CHANGE_DECAY)
        return bool(cell_count >= threshold)
