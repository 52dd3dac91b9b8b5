"""Augmentation of single images: one warp for scale, aspect and position, then the defects of real cameras."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from emberwatch.boxes import FloatArray, clip_boxes, compute_areas, compute_sizes
from emberwatch.images import ImageArray

MAX_STRETCH = 1.35
MIN_VISIBLE_FRACTION = 0.15
"""The fraction of a box's area that must stay in view for it to remain a target."""
MIN_BOX_SIDE = 2
PATCH_MARGIN = (0.25, 0.8)
"""The context around a pasted object, on each side, as a fraction of the object's size."""
LUMA = np.array([0.299, 0.587, 0.114])
GAMMA_RAMP = np.arange(256) / 255

Region = tuple[int, int, int, int]
"""xyxy in pixels of a training image."""


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


def sample_mosaic_regions(width: int, height: int, rng: Generator) -> list[Region]:
    x, y = (int(side * rng.uniform(0.3, 0.7)) for side in (width, height))
    return [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]


def warp_into_region(
    image: ImageArray, boxes: FloatArray, region: Region, zoom: float, rng: Generator
) -> tuple[ImageArray, Region, FloatArray]:
    """Scale, stretch, shift and perhaps mirror `image` for `region`, whose area it has at a `zoom` of 1.

    Return the tile, the part of `region` that it covers, and `boxes` in the tile's coordinates, not clipped.
    """
    region_size, image_size = np.array(region[2:]) - region[:2], np.array(image.shape[1::-1])
    fill = region_size / image_size
    aspect_change = np.clip(fill[0] / fill[1], 0.5, 2) ** rng.random()
    stretch = math.sqrt(aspect_change * sample_log_uniform(rng, 1 / MAX_STRETCH, MAX_STRETCH))
    drawn_size = np.maximum(image_size * zoom * math.sqrt(fill.prod()) * [stretch, 1 / stretch], 1).round()
    shift = ((region_size - drawn_size) * rng.random(2)).round()
    left, top = (region[:2] + shift.clip(min=0)).astype(int)
    width, height = np.minimum(drawn_size, region_size).astype(int)
    scale, origin = drawn_size / image_size, shift.clip(max=0)
    if rng.random() < 0.5:
        scale[0], origin[0] = -scale[0], origin[0] + drawn_size[0]
    # OpenCV counts from pixel centers, and boxes from pixel edges.
    matrix = np.column_stack([np.diag(scale), origin + scale / 2 - 0.5])
    tile = cv2.warpAffine(image, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)
    moved_boxes = np.sort(boxes.reshape(-1, 2, 2) * scale + origin, axis=1).reshape(-1, 4)
    return tile, (left, top, left + width, top + height), moved_boxes  # type: ignore[return-value]


def clip_to_tile(boxes: FloatArray, tile: ImageArray) -> tuple[FloatArray, np.ndarray]:
    """Return `boxes` clipped to `tile`, and a mask of those that are still visible enough to be targets."""
    clipped = clip_boxes(boxes, tile.shape[1], tile.shape[0])
    is_visible = compute_areas(clipped) >= MIN_VISIBLE_FRACTION * compute_areas(boxes)
    return clipped, is_visible & (compute_sizes(clipped) >= MIN_BOX_SIDE).all(axis=1)


def crop_object(image: ImageArray, boxes: FloatArray, rng: Generator) -> tuple[ImageArray, FloatArray]:
    """Crop around one of `boxes`, or around a random area if there is none. Return the crop and `boxes` in it."""
    image_size = np.array(image.shape[1::-1])
    if len(boxes):
        corners = boxes[rng.integers(len(boxes))].reshape(2, 2)
    else:
        size = image_size * sample_log_uniform(rng, 0.08, 0.5) * rng.uniform(0.7, 1.3, 2)
        corners = (image_size - size) * rng.random(2) + [0 * size, size]
    margin = (corners[1] - corners[0]) * rng.uniform(*PATCH_MARGIN, (2, 2)) + 2
    low = np.clip(corners[0] - margin[0], 0, image_size - 1).astype(int)
    high = np.maximum((corners[1] + margin[1]).astype(int), low + 1)
    return image[low[1] : high[1], low[0] : high[0]], boxes - np.tile(low, 2)


def blend_tile(tile: ImageArray, target: ImageArray, feather: float) -> None:
    """Draw `tile` over `target`, of the same shape, fading it in over `feather` pixels from each edge."""
    rows, columns = (np.minimum(np.arange(1, side + 1), np.arange(side, 0, -1)) / feather for side in tile.shape[:2])
    alpha = np.minimum.outer(rows, columns).clip(max=1).astype(np.float32)
    target[...] = cv2.blendLinear(tile, target, alpha, 1 - alpha)


def crop_surface(image: ImageArray, rng: Generator) -> np.ndarray:
    """Return a close-up of a negative `image`, perhaps in the colors of smoke or of fire.

    Collections of fire photographs lack what fixed cameras mostly see: gray asphalt, bare walls, wood and brick.
    """
    size = np.maximum(np.array(image.shape[:2]) * sample_log_uniform(rng, 0.15, 0.7), 1).astype(int)
    top, left = rng.integers(image.shape[:2] - size + 1)
    patch = image[top : top + size[0], left : left + size[1]]
    warm = np.array([rng.uniform(1.1, 1.5), rng.uniform(0.7, 1), rng.uniform(0.3, 0.65)])
    tints = [np.eye(3), np.outer(np.ones(3), LUMA), np.outer(warm, LUMA) * 0.7 + np.diag(warm) * 0.3]
    return cv2.transform(patch, tints[rng.integers(len(tints))])


def jitter_color(tile: np.ndarray, rng: Generator) -> np.ndarray:
    """Vary saturation, white balance, exposure, haze and gamma. Hue barely moves, because it identifies fire."""
    is_night_mode = rng.random() < 0.06
    saturation = max(0, rng.uniform(-0.3, 0.4)) if is_night_mode else rng.uniform(0.6, 1.35)
    gains = sample_log_uniform(rng, 0.7, 1.4) * rng.uniform(0.94, 1.06, (3, 1))
    haze = rng.uniform(0, 0.3) if rng.random() < 0.15 else 0
    mix = (saturation * np.eye(3) + (1 - saturation) * LUMA) * gains * (1 - haze)
    tile = cv2.transform(tile, np.column_stack([mix, np.full(3, 200 * haze)]))
    if rng.random() < 0.3:
        tile = cv2.LUT(tile, (GAMMA_RAMP ** sample_log_uniform(rng, 0.7, 1.4) * 255).round().astype(np.uint8))
    return tile


def degrade_image(tile: np.ndarray, rng: Generator) -> np.ndarray:
    """Randomly apply defocus, a camera's sharpening, or sensor noise."""
    draw = rng.random()
    if draw < 0.25:
        sharpening = -1 if draw < 0.08 else rng.uniform(0.3, 1.5)
        tile = cv2.addWeighted(tile, 1 + sharpening, cv2.blur(tile, (3, 3)), -sharpening, 0)
    if rng.random() < 0.25:
        noise = np.frombuffer(rng.bytes(tile.size), np.uint8).reshape(tile.shape)
        amplitude = rng.uniform(0.01, 0.08)
        tile = cv2.addWeighted(tile, 1, noise, amplitude, -127.5 * amplitude)
    return tile
