"""Procedural plumes, and the clouds, shadows and objects that resemble them, drawn onto crops of a stack."""

from typing import Any

import cv2
import numpy as np

from emberwatch.boxes import FloatArray
from emberwatch.plumes.history import BACKGROUND, PRESENT, RECENT, SPREAD

CROP_SIZE = 64
SPRITE_SIZE = 64
SPRITE_SOURCE = np.array([16.0, 56.0])
"""The (x, y) of the fire in a sprite, whose wind blows to the right."""
GRAY_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
_PUFF_COUNT = 40
_TEXTURE_SIZE = 256
_COORDINATES = np.arange(SPRITE_SIZE, dtype=np.float32)


class Compositor:
    """Draws in place on float32 crops of shape (CROP_SIZE, CROP_SIZE, channels)."""

    def __init__(self, rng: np.random.Generator, sprite_count: int = 1500) -> None:
        self._rng = rng
        octaves = [
            cv2.resize(rng.standard_normal((side, side), np.float32), (_TEXTURE_SIZE,) * 2, None, 0, 0, cv2.INTER_CUBIC)
            * side**-0.6
            for side in (16, 32, 64, 128)
        ]
        texture = np.sum(octaves, axis=0)
        self._texture = texture / texture.std()
        self._sprites = [self._render_sprite() for _ in range(sprite_count)]

    def draw_plume(self, crop: FloatArray, source: FloatArray) -> FloatArray:
        """Draw a plume that grows from the (x, y) `source`, and return its present opacity."""
        rng = self._rng
        scale = self._sample_log_uniform(0.25, 1.7)
        scales = np.array([scale * rng.choice([-1, 1]), scale * rng.uniform(0.5, 1.15)])
        sprite = self._sprites[rng.integers(len(self._sprites))]
        density = _warp_sprite(sprite, scales, source - SPRITE_SOURCE * scales)
        if rng.random() < 0.5:  # the fire is behind a ridge
            ridge = source[1] - rng.uniform(0, 8) * scale + rng.normal(0, 0.15) * (_COORDINATES - source[0])
            density *= (ridge[None] - _COORDINATES[:, None]).clip(0, 1)[..., None]
        opacity = 1 - np.exp(-density * self._sample_log_uniform(0.22, 2.5))
        row, column = source.astype(int).clip(0, CROP_SIZE - 1)[::-1]
        ground = crop[max(0, row - 3) : row + 4, max(0, column - 3) : column + 4, BACKGROUND].mean(axis=(0, 1))
        is_dark = rng.random() < 0.1
        color = ground * rng.uniform(0.45, 0.8) if is_dark else self._sample_smoke_color(ground)
        self._blend_layers(crop, opacity, color.clip(0, 255))
        return opacity[..., 0]

    def draw_distractor(self, crop: FloatArray) -> None:
        """Draw a change that is not smoke."""
        kinds = (self._draw_cloud, self._draw_object, *[self._draw_light, self._draw_flare] * 2)
        kinds[self._rng.integers(len(kinds))](crop)

    def _draw_flare(self, crop: FloatArray) -> None:
        """Draw a lens flare or a glint: a smooth spot that keeps its shape, and moves or brightens with the sun."""
        rng = self._rng
        radii = self._sample_log_uniform(1.5, 12) * np.array([rng.uniform(1, 2.5), 1])
        center, velocity = rng.uniform(12, CROP_SIZE - 12, 2), rng.normal(0, self._sample_log_uniform(0.2, 4), 2)
        angle, exponent, fade = rng.uniform(0, np.pi), rng.uniform(1, 3), rng.uniform(0.75, 1.1)
        light = (self._sample_log_uniform(6, 110) * rng.normal(1, rng.choice([0.04, 0.25]), 3)).astype(np.float32)
        spots = []
        for step in (0, 1, 2, 8):
            x, y = _COORDINATES[None] - center[0] + step * velocity[0], _COORDINATES[:, None] - center[1]
            y = y + step * velocity[1]
            along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
            distance = np.minimum((along / radii[0]) ** 2 + (across / radii[1]) ** 2, 9)
            spots.append(np.exp(-np.minimum(distance**exponent, 20)) * fade**step)
        layers, gray = np.dstack(spots).astype(np.float32), light @ GRAY_WEIGHTS
        crop[..., PRESENT] += layers[..., :1] * light
        crop[..., RECENT] += layers[..., 1:3] * gray
        if rng.random() < 0.5:  # the background shows its earlier position
            crop[..., BACKGROUND] += layers[..., 3:] * light * np.float32(rng.random())
            crop[..., SPREAD] += layers[..., 3:] * gray

    def _draw_cloud(self, crop: FloatArray) -> None:
        """Draw a cloud that drifts, and so has no fixed source."""
        rng = self._rng
        radii = self._sample_log_uniform(3, 20) * np.array([rng.uniform(1, 3), 1])
        velocity = np.array([rng.choice([-1, 1]) * rng.uniform(0.8, 2.5) * radii[0], rng.normal(0, 1)])
        opacity = self._render_patch(radii, velocity, 0.6) * rng.uniform(0.2, 0.9)
        self._blend_layers(crop, opacity, self._sample_smoke_color(crop[::8, ::8, BACKGROUND].mean(axis=(0, 1))))

    def _draw_light(self, crop: FloatArray) -> None:
        """Draw a cloud's shadow or a sunlit patch. Unlike smoke, sunlight raises the contrast of the ground."""
        rng = self._rng
        radii = self._sample_log_uniform(2, 14) * np.array([rng.uniform(2, 8), 1])
        velocity = rng.normal(0, 0.4, 2) * radii
        gain = self._render_patch(radii, velocity, 1.5) * rng.choice([-0.5, 1.0]) * rng.uniform(0.2, 1)
        haze = crop[::4, ::4, BACKGROUND].min(axis=(0, 1)) * rng.uniform(0.6, 1)
        tint = np.array([1.1, 1, 0.8], np.float32)
        crop[..., PRESENT] += gain[..., :1] * tint * (crop[..., PRESENT] - haze)
        crop[..., RECENT] += gain[..., 1:] * (crop[..., RECENT] - haze @ GRAY_WEIGHTS)
        if rng.random() < 0.5:  # other patches passed earlier
            crop[..., SPREAD] += (self._sample_texture()[..., None] * rng.uniform(2, 10)).clip(0)

    def _draw_object(self, crop: FloatArray) -> None:
        """Draw something with sharp edges that arrives or leaves, such as a vehicle, a bird or a lamp's light."""
        rng = self._rng
        mask = np.zeros((CROP_SIZE, CROP_SIZE), np.uint8)
        corners = rng.uniform(8, CROP_SIZE - 8, 2) + rng.normal(0, self._sample_log_uniform(1.5, 16), (6, 2))
        cv2.fillConvexPoly(mask, cv2.convexHull(corners.astype(np.int32)), (255,), cv2.LINE_AA)
        opacity = mask[..., None] / np.float32(255) * (np.arange(3) < rng.integers(1, 5))
        color = rng.uniform(10, 255) * rng.normal(1, rng.choice([0.03, 0.3]), 3)
        self._blend_layers(crop, opacity, color.clip(0, 255))

    def _render_sprite(self) -> FloatArray:
        """Return a plume's optical density now, one sample ago and two samples ago, as three channels."""
        rng = self._rng
        age = self._sample_log_uniform(1.2, 14)  # in samples
        rise, drift = rng.uniform(12, 42), rng.uniform(0, 36)
        spread, dilution = rng.uniform(3, 10), rng.uniform(0.6, 1.7)
        rise_exponent, drift_exponent = rng.uniform(0.5, 1), rng.uniform(0.9, 1.8)
        emitted_at = np.linspace(0, 1, _PUFF_COUNT)
        wander = cv2.resize(rng.normal(0, 0.5, (7, 2)), (2, _PUFF_COUNT))
        strength = np.exp(cv2.resize(rng.normal(0, 0.5, (8, 1)), (1, _PUFF_COUNT))[:, 0])
        source_radius, roughness = rng.uniform(1, 3.5), rng.uniform(0.15, 0.6)
        front = rng.normal(0, self._sample_log_uniform(0.5, 8), _PUFF_COUNT)  # a fire burns along a line
        layers = []
        for step in range(3):
            puff_age = 1 - step / age - emitted_at
            travel = puff_age.clip(0)
            radius = source_radius + spread * travel
            x = SPRITE_SOURCE[0] + front + drift * travel**drift_exponent + wander[:, 0] * radius
            y = SPRITE_SOURCE[1] - rise * travel**rise_exponent + wander[:, 1] * radius
            columns, rows = (np.exp(-(((_COORDINATES - c[:, None]) / radius[:, None]) ** 2)) for c in (x, y))
            weight = (puff_age >= 0) * strength * radius**-dilution
            layers.append((rows.T * weight) @ columns * np.exp(roughness * self._sample_texture()))
        density = np.dstack(layers)
        density /= density[..., 0].max()
        edge = rng.uniform(0.02, 0.25)  # a dense plume has a distinct outline
        return ((density - edge).clip(0, 1.2) / (1 - edge)).astype(np.float32)

    def _render_patch(self, radii: FloatArray, velocity: FloatArray, sharpness: float) -> FloatArray:
        """Return the coverage, in the three samples, of a ragged ellipse that moves by `velocity` per sample."""
        center, texture = self._rng.uniform(8, CROP_SIZE - 8, 2), self._sample_texture()
        layers = []
        for step in range(3):
            shift = -step * velocity
            x, y = (((_COORDINATES - center[axis] - shift[axis]) / radii[axis]) ** 2 for axis in range(2))
            layers.append(1 - x[None] - y[:, None] + 0.35 * np.roll(texture, int(shift[0]), axis=1))
        return (np.dstack(layers) * sharpness).clip(0, 1).astype(np.float32)

    def _blend_layers(self, crop: FloatArray, opacity: Any, color: Any) -> None:
        color = color.astype(np.float32)
        shading = 1 + self._sample_texture()[..., None] * np.float32(self._rng.uniform(0, 0.06))
        crop[..., PRESENT] += opacity[..., :1] * (color * shading - crop[..., PRESENT])
        crop[..., RECENT] += opacity[..., 1:] * (color @ GRAY_WEIGHTS * shading - crop[..., RECENT])

    def _sample_smoke_color(self, ground: FloatArray) -> FloatArray:
        """Return a color that is brighter than `ground`: between bluish and tan, and tinted by the same haze."""
        rng = self._rng
        ground_gray = float(ground @ GRAY_WEIGHTS)
        brightness = min(250, ground_gray + rng.uniform(25, 130))
        tint = 1 + rng.normal(0, 0.06) * np.array([1, 0, -1.2])
        return (brightness * tint + rng.uniform(0, 0.7) * (ground - ground_gray)).clip(0, 255)

    def _sample_texture(self) -> FloatArray:
        top, left = self._rng.integers(_TEXTURE_SIZE - SPRITE_SIZE, size=2)
        return self._texture[top : top + SPRITE_SIZE, left : left + SPRITE_SIZE]

    def _sample_log_uniform(self, low: float, high: float) -> float:
        return float(low * (high / low) ** self._rng.random())


def _warp_sprite(sprite: FloatArray, scales: FloatArray, offset: FloatArray) -> Any:
    smoothed = cv2.GaussianBlur(sprite, (0, 0), 0.4 / min(1.0, float(scales[1])))  # against aliasing
    return cv2.warpAffine(smoothed, np.column_stack([np.diag(scales), offset]), (CROP_SIZE, CROP_SIZE))
