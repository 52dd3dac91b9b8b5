"""Simulated rain, fog and low light. They rank models; they do not predict results in real weather."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import cv2
import numpy as np

from emberwatch.evaluation.metrics.average_precision import SCORING_CONF
from emberwatch.evaluation.metrics.slices import SliceResult
from emberwatch.evaluation.metrics.summary import summarize_metrics
from emberwatch.images import ImageArray, compute_resized_size, decode_image
from emberwatch.runtime.detections import Detections
from emberwatch.runtime.detector import Detector
from emberwatch.sample import Sample

Effect = Callable[[ImageArray, np.random.Generator], ImageArray]


def add_rain(rgb: ImageArray, rng: np.random.Generator) -> ImageArray:
    """Draw slanted pale streaks over a duller, slightly blurred scene."""
    height, width = rgb.shape[:2]
    starts = rng.uniform((0, 0), (width, height), (height * width // 400, 2))
    direction = np.array([rng.uniform(-0.4, 0.4), 1]) * max(height, width) / 25
    streaks = cv2.polylines(
        rgb.copy(), list(np.stack([starts, starts + direction], axis=1).astype(np.int32)), False, (230,) * 3
    )
    return np.asarray(cv2.blur(cv2.addWeighted(rgb, 0.5, streaks, 0.35, 10), (2, 2)), np.uint8)


def add_fog(rgb: ImageArray, rng: np.random.Generator) -> ImageArray:
    """Apply Koschmieder's law, with a transmission of 30% to 60% that varies in patches."""
    patches = rng.uniform(0.3, 0.6, (4, 4)).astype(np.float32)
    transmission = cv2.resize(patches, rgb.shape[1::-1])
    return np.asarray(cv2.blendLinear(rgb, np.full_like(rgb, 210), transmission, 1 - transmission), np.uint8)


def reduce_light(rgb: ImageArray, rng: np.random.Generator) -> ImageArray:
    """Darken shadows and mid-tones more than highlights, such as flames, and add sensor noise."""
    dimmed = (200 * np.linspace(0, 1, 256, dtype=np.float32) ** 2.2)[rgb]
    return (dimmed + 6 * rng.standard_normal(rgb.shape, np.float32)).clip(0, 255).astype(np.uint8)


EFFECTS: dict[str, Effect] = {"rain": add_rain, "fog": add_fog, "low light": reduce_light}


def evaluate_weather(detector: Detector, samples: Sequence[Sample], thresholds: dict[str, float]) -> list[SliceResult]:
    """Return a row for each effect. Effects are applied at the network's input size."""
    detections: dict[str, list[Detections]] = {name: [] for name in EFFECTS}
    rng = np.random.default_rng(0)
    for sample in samples:
        image = decode_image(sample.image, detector.size)
        resized_size = compute_resized_size(image.width, image.height, detector.size)
        pixels = np.asarray(cv2.resize(image.pixels, resized_size), np.uint8)
        for name, effect in EFFECTS.items():
            detections[name].append(detector.detect(replace(image, pixels=effect(pixels, rng)), conf=SCORING_CONF))
    return [
        {"by": "weather", "part": name, **summarize_metrics(samples, detections[name], thresholds)} for name in EFFECTS
    ]
