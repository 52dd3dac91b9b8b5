"""Tells a frozen image from a quiet scene. Sensor noise never repeats; an encoder that is fed one image does."""

import math
import zlib
from collections import deque

import cv2
import numpy as np

from emberwatch.images import ImageArray

IMAGE_SAMPLE_INTERVAL_S = 0.15
VISIBLE_CHANGE = 32  # levels of 255, in the pixel that changed most
ENCODER_RIPPLE = 8

GRID_ROWS, GRID_COLUMNS = 12, 16
OVERLAY_ROWS = 2
"""The rows of cells, at the top and at the bottom, in which cameras and recorders draw their clock."""
MAX_OVERLAY_CELLS = 8
"""A clock's ticking digits cover no more cells than this, wherever they are drawn."""
SCENE_SAMPLE_INTERVAL_S = 0.9
SCENE_HISTORY_LENGTH = 6
"""Spans a usual key-frame interval. A longer history would take a looped test clip for a frozen image."""
MIN_TEXTURE = 2
"""The range of levels below which a cell is flat. Flat cells, such as clipped sky, repeat on a healthy camera too."""
MIN_TEXTURED_FRACTION = 0.25
MIN_NOVEL_FRACTION = 0.5
"""Sensor noise renews at least this fraction of the textured cells, at the latest with each key frame."""
_CELL_SIDE = 12
_HASH_WEIGHTS = np.random.default_rng(0).integers(1, 2**32, _CELL_SIDE**2, np.uint32)


class FreezeDetector:
    def __init__(self, time_s: float) -> None:
        self.image_changed_s = time_s
        """When any part of the image last changed."""
        self.scene_changed_s = time_s
        """When the image last changed apart from a clock overlay."""
        self._frame_hashes: deque[int] = deque(maxlen=64)
        self._repeats: deque[bool] = deque(maxlen=8)
        self._previous_image: ImageArray | None = None
        self._cell_hashes: deque[np.ndarray] = deque(maxlen=SCENE_HISTORY_LENGTH)
        self._previous_cells: np.ndarray | None = None
        self._compared_s = self._sampled_s = -math.inf

    def add_frame(self, image: ImageArray, time_s: float) -> None:
        if time_s - self._compared_s >= IMAGE_SAMPLE_INTERVAL_S:
            self._compared_s = time_s
            if self._is_new_image(np.ascontiguousarray(image)):
                self.image_changed_s = time_s
        if time_s - self._sampled_s >= SCENE_SAMPLE_INTERVAL_S:
            self._sampled_s = time_s
            if self._is_new_scene(image):
                self.scene_changed_s = time_s

    def _is_new_image(self, image: ImageArray) -> bool:
        previous, self._previous_image = self._previous_image, image
        frame_hash = zlib.crc32(image[image.shape[0] // 2].data) ^ hash(cv2.sumElems(image))
        self._repeats.append(frame_hash in self._frame_hashes)
        self._frame_hashes.append(frame_hash)
        if previous is None or previous.shape != image.shape or not any(self._repeats):
            return True
        return cv2.norm(previous, image, cv2.NORM_INF) > (VISIBLE_CHANGE if self._repeats[-1] else ENCODER_RIPPLE)

    def _is_new_scene(self, image: ImageArray) -> bool:
        """Return False only if most cells repeat exactly, and what moves is small enough to be a clock."""
        grid_size = (GRID_COLUMNS * _CELL_SIDE, GRID_ROWS * _CELL_SIDE)
        green = cv2.resize(image, grid_size, interpolation=cv2.INTER_NEAREST)[..., 1]
        cells = green.reshape(GRID_ROWS, _CELL_SIDE, GRID_COLUMNS, _CELL_SIDE).swapaxes(1, 2)
        cells = cells.reshape(GRID_ROWS, GRID_COLUMNS, -1)[OVERLAY_ROWS:-OVERLAY_ROWS]
        hashes = cells @ _HASH_WEIGHTS
        is_novel = (np.array(self._cell_hashes) != hashes).all(axis=0) if self._cell_hashes else None
        previous, self._previous_cells = self._previous_cells, cells
        self._cell_hashes.append(hashes)
        is_textured = np.ptp(cells, axis=2) >= MIN_TEXTURE
        if previous is None or is_novel is None or is_textured.mean() < MIN_TEXTURED_FRACTION:
            return True
        moving_cell_count = np.count_nonzero(np.abs(cells.astype(np.int16) - previous).max(axis=2) > VISIBLE_CHANGE)
        return bool(is_novel[is_textured].mean() >= MIN_NOVEL_FRACTION or moving_cell_count > MAX_OVERLAY_CELLS)
