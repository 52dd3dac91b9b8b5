"""Detection on tiles at native scale, for flames that vanish when a large image is resized for the network.

Tiles report only `fire`: without its surroundings, a tile of sky or of a wall looks like smoke.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from emberwatch import CLASSES
from emberwatch.boxes import FloatArray, compute_areas, compute_intersection, compute_iou, compute_sizes
from emberwatch.images import ImageArray
from emberwatch.media.frames import PixelRegion, crop_region
from emberwatch.runtime.detections import Detections

FIRE_LABEL = CLASSES.index("fire")
MAX_UNTILED_SIDE = 1920
TILE_OVERLAP = 0.12
MAX_STILL_TILES = 72
"""Tiles of a larger still grow beyond the network's size, which bounds its cost."""
MIN_STILL_TILE_SCORE = 0.45
"""A still's tiles are dozens of chances for a false box, and no later frame confirms one."""
MAX_FLAME_SIDE = 0.6
"""As a fraction of its tile. A larger flame is visible in the whole frame, with the context that the tile lacks."""
MAX_SMALL_BOX_SIDE = 1 / 30
"""As a fraction of a tiled image's longer side. The whole image rarely gives a smaller box."""
SMALL_BOX_LOGIT_MARGIN = 3.5
"""Tiles show the verifier far more signs, lamps and roofs than the whole images that set its threshold."""
_MIN_MERGED_COVERAGE = 0.3
_MIN_DUPLICATE_IOU = 0.3


def needs_tiles(width: int, height: int, size: int) -> bool:
    """Return True if a network input of `size` loses small flames in an image of `width` by `height`."""
    return max(width, height) > max(MAX_UNTILED_SIDE, 2 * size)


def get_logit_margin(box: FloatArray, width: int, height: int) -> float:
    """Return what the verifier adds to its threshold for an xyxy `box` in an image of `width` by `height`."""
    side = max(width, height)
    is_tile_box = side > MAX_UNTILED_SIDE and compute_sizes(np.asarray(box)).max() <= MAX_SMALL_BOX_SIDE * side
    return SMALL_BOX_LOGIT_MARGIN if is_tile_box else 0.0


def list_tiles(width: int, height: int, side: int) -> list[PixelRegion]:
    """Return overlapping squares of `side` pixels that cover the image, row by row."""
    lefts, tops = (_list_tile_starts(length, side) for length in (width, height))
    return [(left, top, min(width, left + side), min(height, top + side)) for top in tops for left in lefts]


def add_tile_detections(
    detect: Callable[[ImageArray], Detections], image: ImageArray, whole: Detections, size: int
) -> Detections:
    """Return `whole`, the detections of the full-size RGB `image`, with the flames that `detect` finds in its tiles."""
    side = size
    while len(regions := list_tiles(whole.width, whole.height, side)) > MAX_STILL_TILES:
        side += side // 8
    flames = np.concatenate([extract_flames(detect(crop_region(image, region)), region) for region in regions])
    return merge_flames(whole, flames[flames[:, 4] >= MIN_STILL_TILE_SCORE])


def extract_flames(detections: Detections, region: PixelRegion) -> FloatArray:
    """Return the small fire boxes of the tile at `region`, as rows of xyxy in the frame's pixels and score."""
    is_small = compute_sizes(detections.boxes).max(axis=1) <= MAX_FLAME_SIDE * max(detections.width, detections.height)
    flames = detections.select(is_small & (detections.labels == FIRE_LABEL))
    return np.column_stack([flames.boxes + np.tile(region[:2], 2), flames.scores]).astype(np.float32)


def merge_flames(whole: Detections, flames: FloatArray) -> Detections:
    """Add the rows of `extract_flames` to the `whole` frame's detections, with one box for each flame."""
    if not len(flames):
        return whole
    flames = _join_fragments(flames)
    boxes, scores = flames[:, :4], flames[:, 4]
    is_fire = whole.labels == FIRE_LABEL
    is_inside = compute_intersection(boxes, whole.boxes) > _MIN_MERGED_COVERAGE * compute_areas(boxes)[:, None]
    is_known = is_inside & is_fire & (whole.scores >= np.minimum(scores, MIN_STILL_TILE_SCORE)[:, None])
    boxes, scores = boxes[~is_known.any(axis=1)], scores[~is_known.any(axis=1)]
    whole = whole.select(~(is_fire & (compute_iou(whole.boxes, boxes) > _MIN_DUPLICATE_IOU).any(axis=1)))
    merged = replace(
        whole,
        boxes=np.concatenate([whole.boxes, boxes]),
        scores=np.concatenate([whole.scores, scores]),
        labels=np.concatenate([whole.labels, np.full(len(scores), FIRE_LABEL, whole.labels.dtype)]),
    )
    return merged.select(np.argsort(-merged.scores, kind="stable"))


def _join_fragments(flames: FloatArray) -> FloatArray:
    """Replace overlapping boxes, such as the parts of a flame on a tile's edge, by their union with the best score."""
    joined: list[FloatArray] = []
    for flame in flames[np.argsort(-flames[:, 4], kind="stable")]:
        for other in joined:
            pair = np.stack([flame[:4], other[:4]])
            if compute_intersection(pair[:1], pair[1:]).item() > _MIN_MERGED_COVERAGE * compute_areas(pair).min():
                other[:4] = [*pair[:, :2].min(axis=0), *pair[:, 2:].max(axis=0)]
                break
        else:
            joined.append(flame)
    return np.stack(joined)


def _list_tile_starts(length: int, side: int) -> Sequence[int]:
    last_start = max(0, length - side)
    step_count = math.ceil(last_start / (side * (1 - TILE_OVERLAP)))
    return np.linspace(0, last_start, step_count + 1).round().astype(int).tolist()
