"""Chooses the few tiles of a camera's large frame that are analysed: known flames, changes, and a slow sweep."""

import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import cv2
import numpy as np

from emberwatch.images import ImageArray
from emberwatch.media.frames import Frame, PixelRegion
from emberwatch.runtime.detections import Detections
from emberwatch.runtime.detector import Detector
from emberwatch.runtime.tiling import MAX_FLAME_SIDE, extract_flames, list_tiles, merge_flames, needs_tiles

TILE_SIDE = 192
TILE_INPUT_SIZE = 256
"""Tiles are enlarged, since a flame of 24 pixels is at the limit of what the network resolves."""
ZOOM_TILE_SIDE = 128
"""The tile of a known flame that is at most a third as long. The network scores it higher when it is larger."""
MAX_FOCUS_TILES = 4
CHANGE_TILES_PER_S, SWEEP_TILES_PER_S = 24.0, 2.0
MAX_TILES_PER_KIND = 24
"""Bounds the change tiles and the sweep tiles of one frame, after a long interval."""
FOLLOW_FRAME_COUNT = 3
"""A flame's tile is analysed again on this many frames, until the alarm rule has a track for it."""
MIN_CHANGE = 8
"""In levels of 255, after weighting by color."""
REVISIT_S = 8.0
"""The priority of a change recovers over this time after its tile was analysed, so that traffic cannot hide a flame."""
PENDING_CHANGE_S = 4.0
"""The time constant with which a change that got no tile is forgotten. An ignition is one large change."""
_CELL_PX = 8  # of the resized frame

Polygon = Sequence[tuple[float, float]]


class TileScheduler:
    """The state of one camera. The number of tiles per second is bounded, whatever the scene."""

    def __init__(self) -> None:
        self._layout: tuple[Any, ...] = ()
        self._time_s = 0.0
        self._credits: Any = None  # the change tiles and the sweep tiles that are due
        self._recovery: Any = None  # per cell, from 0 (just analysed) to 1
        self._pending: Any = None  # per cell, the strongest change that has had no tile
        self._followed: list[tuple[Any, int]] = []  # a flame's corners, and the frames left

    def add_tile_detections(
        self,
        detector: Detector,
        frame: Frame,
        whole: Detections,
        time_s: float,
        conf: float | None = None,
        focus_boxes: Iterable[Sequence[float]] = (),
        zones: Iterable[Polygon] = (),
    ) -> Detections:
        """Return `whole`, the detections of the resized `frame`, with the flames of this frame's tiles.

        `focus_boxes` are the normalized xyxy boxes of tracks and alarms. With `zones`, only tiles in them are chosen.
        """
        if not needs_tiles(whole.width, whole.height, frame.size):
            return whole
        image = frame.decode_resized().pixels
        layout = (whole.width, whole.height, image.shape, [list(zone) for zone in zones])
        if layout != self._layout:
            self._reset(layout, image, time_s)
        elapsed_s, self._time_s = max(0.0, time_s - self._time_s), time_s
        self._credits = np.minimum(
            self._credits % 1 + elapsed_s * np.array([CHANGE_TILES_PER_S, SWEEP_TILES_PER_S]), MAX_TILES_PER_KIND
        )
        self._recovery = np.minimum(self._recovery + elapsed_s / REVISIT_S, 1)
        self._pending *= math.exp(-elapsed_s / PENDING_CHANGE_S)
        focus_regions = self._select_focus_tiles(focus_boxes)
        new_regions = [
            *self._select_change_tiles(image, int(self._credits[0])),
            *self._select_sweep_tiles(int(self._credits[1])),
        ]
        flames = [
            extract_flames(detector.detect(frame.decode_region(region), "rgb", conf, size=TILE_INPUT_SIZE), region)
            for region in focus_regions + new_regions
        ]
        for tile_flames in flames[len(focus_regions) :]:  # a lamp must not renew its own tile for ever
            self._followed += [(flame[:4].reshape(2, 2), FOLLOW_FRAME_COUNT) for flame in tile_flames[:1]]
        return merge_flames(whole, np.concatenate(flames)) if flames else whole

    def _reset(self, layout: tuple[Any, ...], image: ImageArray, time_s: float) -> None:
        width, height, _, zones = self._layout = layout
        self._frame_size = np.array([width, height])
        self._previous_image, self._time_s = image, time_s
        self._credits, self._followed = np.zeros(2), []
        self._watched = np.full(image.shape[:2], 0 if zones else 1, np.uint8)
        for zone in zones:
            cv2.fillPoly(self._watched, [(np.array(zone) * image.shape[1::-1]).astype(np.int32)], (1,))
        self._scale = np.array(image.shape[1::-1]) / self._frame_size
        self._recovery = np.ones_like(_pool_cells(self._watched), np.float32)
        self._pending = np.zeros_like(self._recovery)
        tiles = list_tiles(width, height, TILE_SIDE)
        self._sweep = [tile for tile in tiles if self._watched[self._slice_region(tile)].any()]
        self._sweep_index = 0

    def _select_focus_tiles(self, focus_boxes: Iterable[Sequence[float]]) -> list[PixelRegion]:
        corners = [np.reshape(box, (2, 2)) * self._frame_size for box in focus_boxes]
        corners += [box for box, _ in self._followed]
        self._followed = [(box, count - 1) for box, count in self._followed if count > 1]
        centers: list[Any] = []
        regions = []
        for box in corners:
            center, length = box.mean(axis=0), np.ptp(box, axis=0).max()
            if length <= MAX_FLAME_SIDE * TILE_SIDE and not any(_is_near(center, other) for other in centers):
                centers.append(center)
                regions.append(self._claim_tile(center, ZOOM_TILE_SIDE if 3 * length <= ZOOM_TILE_SIDE else TILE_SIDE))
            if len(regions) == MAX_FOCUS_TILES:
                break
        return regions

    def _select_change_tiles(self, image: ImageArray, max_count: int) -> Iterator[PixelRegion]:
        """Yield tiles around the strongest changes. A change counts in full where its color is that of a flame."""
        if not max_count:
            return
        previous, self._previous_image = self._previous_image, image
        red, _, blue = cv2.split(image)
        change = functools.reduce(cv2.max, cv2.split(cv2.absdiff(image, previous)))
        weight = cv2.addWeighted(red, 0.25, cv2.subtract(red, blue), 1.5, 0)
        cells = _pool_cells(cv2.multiply(change, weight, scale=1 / 255) * self._watched)
        np.maximum(self._pending, cells, out=self._pending)
        for _ in range(max_count):
            _, priority, _, cell = cv2.minMaxLoc(self._pending * self._recovery)
            if priority < MIN_CHANGE:
                return
            yield self._claim_tile((np.array(cell) + 0.5) * _CELL_PX / self._scale)

    def _select_sweep_tiles(self, count: int) -> Iterator[PixelRegion]:
        for _ in range(min(count, len(self._sweep))):
            self._sweep_index = (self._sweep_index + 1) % len(self._sweep)
            yield self._sweep[self._sweep_index]

    def _claim_tile(self, center: Any, side: int = TILE_SIDE) -> PixelRegion:
        """Return the tile around `center`, and lower the priority of changes there."""
        left, top = np.minimum(center - side / 2, self._frame_size - side).clip(0).astype(int).tolist()
        column, row = (center * self._scale // _CELL_PX).astype(int).clip(0, np.array(self._recovery.shape[::-1]) - 1)
        self._recovery[max(0, row - 1) : row + 2, max(0, column - 1) : column + 2] *= 0.5
        self._recovery[row, column] = self._pending[row, column] = 0
        return left, top, left + side, top + side

    def _slice_region(self, region: PixelRegion) -> tuple[slice, slice]:
        left, top, right, bottom = (np.array(region) * np.tile(self._scale, 2)).astype(int)
        return slice(top, bottom + 1), slice(left, right + 1)


def _pool_cells(values: Any) -> Any:
    """Return the maximum of each cell."""
    return cv2.dilate(values, np.ones((_CELL_PX, _CELL_PX), np.uint8), anchor=(0, 0))[::_CELL_PX, ::_CELL_PX]


def _is_near(center: Any, other: Any) -> bool:
    return bool(np.abs(center - other).max() < ZOOM_TILE_SIDE / 4)
