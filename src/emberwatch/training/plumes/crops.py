"""An endless supply of training crops: real changes of smoke-free sequences, with and without composited plumes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import cv2
import numpy as np

from emberwatch.boxes import FloatArray
from emberwatch.errors import EmberwatchError
from emberwatch.images import ImageArray
from emberwatch.plumes.compositing import CROP_SIZE, GRAY_WEIGHTS, Compositor
from emberwatch.plumes.history import BACKGROUND, PRESENT, RECENT, SPREAD, FrameHistory
from emberwatch.plumes.model import CELL_SIZE
from emberwatch.plumes.scene_prior import estimate_horizon
from emberwatch.plumes.sequences import TowerSequence

MIN_VISIBLE_DIFFERENCE = 3.0
"""The mean change of a cell, in levels of 255, from which a composited plume must be detected."""
MIN_TOTAL_DIFFERENCE = 9.0
"""The same, summed over the cells. A fainter speck cannot be told from dust or a glint."""
MIN_GROUND_LEVEL = 30
"""Darker parts of a view are mostly the camera's housing, where no plume can be."""
PLUME_SHARE, DISTRACTOR_SHARE, HARD_NEGATIVE_SHARE, MONOCHROME_SHARE = 0.42, 0.36, 0.85, 0.12
_CELL_COUNT = CROP_SIZE // CELL_SIZE


@dataclass(eq=False)
class Scene:
    stack: ImageArray
    horizon: FloatArray
    difficulty: FloatArray
    """Per cell, the weight with which it is drawn as a negative."""


def build_scenes(images: Iterable[tuple[ImageArray, float]], step: int = 1) -> Iterator[Scene]:
    """Yield a scene for every `step`-th sample of (working image, time) pairs; every fourth is at a reduced size."""
    history, horizons = FrameHistory(), {}
    for index, (image, time_s) in enumerate(images):
        history.add_sample(image, time_s)
        if not history.is_ready or index % step:
            continue
        level = (0, 0, 0, 1, 0, 0, 0, 2)[index // step % 8]
        stack = history.build_stack(history.select_background(), level)
        if min(stack.shape[:2]) < CROP_SIZE:
            continue
        if stack.shape not in horizons:
            horizons[stack.shape] = estimate_horizon(stack[..., BACKGROUND])
        change = cv2.absdiff(stack[..., 1], stack[..., BACKGROUND.start + 1])
        cells = cv2.resize(change, None, fx=1 / CELL_SIZE, fy=1 / CELL_SIZE, interpolation=cv2.INTER_AREA)
        yield Scene(stack, horizons[stack.shape], cells.clip(0, 12).astype(np.float32) ** 3 + 0.01)


def load_scenes(sequences: Iterable[TowerSequence], max_count: int, rng: np.random.Generator) -> list[Scene]:
    """Return a uniform sample of at most `max_count` scenes from the smoke-free parts of `sequences`."""
    scenes: list[Scene] = []
    for index, scene in enumerate(chain.from_iterable(map(_read_scenes, sequences))):
        if index < max_count:
            scenes.append(scene)
        elif (replaced_index := rng.integers(index + 1)) < max_count:
            scenes[replaced_index] = scene
    return scenes


def _read_scenes(sequence: TowerSequence) -> Iterator[Scene]:
    scenes = build_scenes(sequence.read_images(sequence.ignition_s))
    if first_scene := next(scenes, None):
        return chain([first_scene], scenes)
    raise EmberwatchError(
        f"{sequence.path} has fewer than 4 smoke-free frames of one view, 1 to 15 minutes apart. "
        "Name each frame with its capture time, such as 2024-07-28_21-27-06.jpg."
    )


class CropSampler:
    def __init__(self, scenes: list[Scene], rng: np.random.Generator, sprite_count: int) -> None:
        self.scenes, self._rng, self._compositor = scenes, rng, Compositor(rng, sprite_count)
        self.update_weights()

    def update_weights(self) -> None:
        """Read the scenes' `difficulty` again."""
        self._cumulative = [np.cumsum(scene.difficulty, dtype=np.float64) for scene in self.scenes]
        self._scene_cumulative = np.cumsum([np.sqrt(weights[-1]) for weights in self._cumulative])

    def sample_batch(self, size: int) -> tuple[FloatArray, FloatArray]:
        """Return crops, and a target for each of their cells: 1 for a plume, 0 for none, -1 for ambiguous."""
        crops, targets = zip(*(self._sample_crop() for _ in range(size)), strict=True)
        return np.stack(crops), np.stack(targets)

    def _sample_crop(self) -> tuple[FloatArray, FloatArray]:
        rng = self._rng
        kind = rng.random()
        target = np.zeros((_CELL_COUNT, _CELL_COUNT), np.float32)
        crop, source = self._crop_ground()
        if kind < PLUME_SHARE and crop[::8, ::8, BACKGROUND].mean() >= MIN_GROUND_LEVEL:
            clean = crop[..., PRESENT] @ GRAY_WEIGHTS
            opacity = self._compositor.draw_plume(crop, source)
            change = _average_cells(np.abs(crop[..., PRESENT] @ GRAY_WEIGHTS - clean))
            target[_average_cells(opacity) > 0.004] = -1
            if change.sum() >= MIN_TOTAL_DIFFERENCE:
                target[change > max(MIN_VISIBLE_DIFFERENCE, 0.3 * change.max())] = 1
        elif kind < PLUME_SHARE + DISTRACTOR_SHARE * (1 - PLUME_SHARE):
            self._compositor.draw_distractor(crop)
        elif rng.random() < HARD_NEGATIVE_SHARE:
            crop = self._crop_difficult()
        self._jitter_colors(crop)
        return (crop[:, ::-1], target[:, ::-1]) if rng.random() < 0.5 else (crop, target)

    def _crop_ground(self) -> tuple[FloatArray, FloatArray]:
        """Return a crop around a point on the ground, most often near the horizon, and that point within it."""
        rng = self._rng
        scene = self.scenes[rng.integers(len(self.scenes))]
        height, width = scene.stack.shape[:2]
        x = rng.uniform(0.05, 0.95) * width
        y = min(scene.horizon[int(x)] + rng.exponential(0.07 * height), height - 1)
        crop, origin = _crop_stack(scene.stack, x - rng.uniform(14, 50), y - rng.uniform(28, 58))
        return crop, np.array([x, y]) - origin

    def _crop_difficult(self) -> FloatArray:
        rng = self._rng
        index = np.searchsorted(self._scene_cumulative, rng.random() * self._scene_cumulative[-1])
        scene, cumulative = self.scenes[index], self._cumulative[index]
        cell = int(np.searchsorted(cumulative, rng.random() * cumulative[-1]))
        row, column = divmod(cell, scene.difficulty.shape[1])
        left, top = np.array([column, row]) * CELL_SIZE - rng.uniform(12, 48, 2)
        crop = _crop_stack(scene.stack, left, top)[0]
        if rng.random() < 0.5:  # a stronger change of the same kind
            gray, gain = crop[..., BACKGROUND] @ GRAY_WEIGHTS, rng.uniform(0, 1)
            crop[..., PRESENT] += gain * (crop[..., PRESENT] - crop[..., BACKGROUND])
            crop[..., RECENT] += gain * (crop[..., RECENT] - gray[..., None])
        return crop

    def _jitter_colors(self, crop: FloatArray) -> None:
        rng = self._rng
        saturation = 0 if rng.random() < MONOCHROME_SHARE else rng.uniform(0.6, 1.3)
        tint = rng.normal(1, 0.04 * saturation, 3)
        matrix = np.diag(tint / (tint @ GRAY_WEIGHTS)) @ (saturation * np.eye(3) + (1 - saturation) * GRAY_WEIGHTS)
        transform = np.eye(crop.shape[2], dtype=np.float32)
        transform[PRESENT, PRESENT] = transform[BACKGROUND, BACKGROUND] = matrix.T
        offset = np.full(crop.shape[2], rng.uniform(-15, 25), np.float32)
        offset[SPREAD] = 0
        transform *= rng.uniform(0.7, 1.25)
        pixels = crop.reshape(-1, crop.shape[2])
        np.rint((pixels @ transform + offset).clip(0, 255), out=pixels)


def _crop_stack(stack: ImageArray, left: float, top: float) -> tuple[FloatArray, FloatArray]:
    x = int(min(max(left, 0), stack.shape[1] - CROP_SIZE))
    y = int(min(max(top, 0), stack.shape[0] - CROP_SIZE))
    return stack[y : y + CROP_SIZE, x : x + CROP_SIZE].astype(np.float32), np.array([x, y])


def _average_cells(values: FloatArray) -> Any:
    return cv2.resize(values, (_CELL_COUNT, _CELL_COUNT), interpolation=cv2.INTER_AREA)
