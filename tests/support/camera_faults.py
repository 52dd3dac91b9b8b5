"""A generated fixed camera, and simulated faults, for the drift tests and benchmark.

Each fault takes a frame, an `amount` from 0 (mild but visible) to 1 (severe), and a `variant` that selects
how the fault is simulated.
"""

import cv2
import numpy as np

_NOISE = np.random.default_rng(0).standard_normal(3_000_000, np.float32)


def make_scene(seed, width=320, height=180):
    """Return colored blocks on a mottled background."""
    rng = np.random.default_rng(seed)
    image = cv2.resize(rng.integers(90, 170, (9, 16, 3), np.uint8), (width, height), interpolation=cv2.INTER_CUBIC)
    for _ in range(120):
        corner, sides = rng.integers(0, (width, height)), rng.integers(width // 80, width // 12, 2)
        cv2.rectangle(image, corner, corner + sides, (rng.integers(40, 210) + rng.integers(-25, 25, 3)).tolist(), -1)
    return image


def add_noise(frame, sigma, rng):
    start = rng.integers(len(_NOISE) - frame.size)
    noise = _NOISE[start : start + frame.size].reshape(frame.shape)
    return cv2.addWeighted(frame, 1, noise, sigma, 0, dtype=cv2.CV_8U)


def _apply_curve(frame, function):
    levels = np.broadcast_to(function(np.arange(256.0)[:, None]), (256, 3))
    return cv2.LUT(frame, levels.clip(0, 255).round().astype(np.uint8)[None])


def darken_frame(frame, amount, variant=0):
    """Darken from day (0) to night (1): by gain, by a steeper and bluer curve, or by amber light on a raised black."""
    if variant % 3 == 0:
        return _apply_curve(frame, lambda v: v * 0.22**amount)
    if variant % 3 == 1:
        return _apply_curve(
            frame, lambda v: 255 * (v / 255) ** (1 + 0.5 * amount) * np.array([0.3, 0.34, 0.42]) ** amount
        )
    return _apply_curve(frame, lambda v: v * np.array([0.3, 0.24, 0.16]) ** amount + 6 * amount)


def convert_to_infrared(frame):
    return cv2.cvtColor(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


def defocus_frame(frame, amount, variant=0):
    sigma = frame.shape[1] * (0.003 + 0.012 * amount)
    if variant % 2:
        return cv2.blur(frame, (2 * round(1.75 * sigma) + 1,) * 2)
    return cv2.GaussianBlur(frame, (0, 0), sigma)


def fog_frame(frame, amount, variant=0):
    """Add uniform haze, or haze that increases toward the top, as with distance."""
    transmission = np.full(len(frame), 0.65 - 0.45 * amount, np.float32)
    if variant % 2:
        transmission *= np.linspace(0.7, 1.1, len(frame), dtype=np.float32)
    haze = np.full_like(frame, min(230, round(1.6 * frame[::8, ::8].mean())))
    weights = np.repeat(transmission[:, None], frame.shape[1], axis=1)
    return cv2.blendLinear(frame, haze, weights, 1 - weights)


def tint_frame(frame, amount, variant=0):
    cast = [(1, -0.5, -1), (-0.7, 0.7, -0.7), (-1, 0, 1), (0.7, -0.7, 0.7), (0, 0, -2), (1.5, 0, 0)][variant % 6]
    return _apply_curve(frame, lambda v: v * np.exp(np.array(cast) * (0.15 + 0.3 * amount)))


def cover_frame(frame, amount, variant=0):
    """Cover half to all of the view with black, gray or a skin tone."""
    height, width = frame.shape[:2]
    shades = (
        np.random.default_rng(variant).uniform(0.8, 1.2, (2, 3, 1))
        * [(4, 4, 4), (90, 90, 90), (60, 25, 20)][variant % 3]
    )
    cover = cv2.resize(shades.astype(np.uint8), (width, height))
    part = min(1, 0.55 + 0.6 * amount)
    hidden = np.s_[:, : round(width * part)] if variant % 2 == 0 else np.s_[height - round(height * part) :]
    result = frame.copy()
    result[hidden] = cover[hidden]
    return result


def move_frame(frame, amount, variant=0):
    """Pan, tilt, rotate or zoom."""
    height, width = frame.shape[:2]
    shift, angle, zoom = width * (0.03 + 0.17 * amount), 6 + 20 * amount, 1.15 + 0.4 * amount
    motion = cv2.getRotationMatrix2D(
        (width / 2, height / 2), angle * (variant % 4 == 2), zoom if variant % 4 == 3 else 1
    )
    motion[:, 2] += [(shift, 0), (shift / 4, -shift), (0, 0), (0, 0)][variant % 4]
    return cv2.warpAffine(frame, motion, (width, height), borderMode=cv2.BORDER_REFLECT)


FAULTS = {
    "covered": cover_frame,
    "moved": move_frame,
    "defocused": defocus_frame,
    "fogged": fog_frame,
    "tinted": tint_frame,
}
