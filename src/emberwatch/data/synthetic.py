"""Generated scenes with flames, plumes and harmless lamps, for trying the pipeline without data.

`data.dvc` holds their checksum, so every machine must write the same bytes: drawing uses integer arithmetic, random
numbers come from SHAKE-128, and the files are uncompressed bitmaps.
"""

import hashlib
import struct
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from emberwatch import CLASSES

DEFAULT_SCENE_COUNT = 320
WIDTH, HEIGHT = 128, 96

WideImage = NDArray[np.int64]
_Y, _X = np.indices((HEIGHT, WIDTH), np.int64)


class _DeterministicRng:
    def __init__(self, scene: int) -> None:
        self._scene, self._draw_count = scene, 0

    def draw_array(self, low: int, high: int, *shape: int) -> WideImage:
        """Return integers from `low` to `high`, both included."""
        self._draw_count += 1
        stream = hashlib.shake_128(f"{self._scene}/{self._draw_count}".encode()).digest(2 * int(np.prod(shape)))
        return low + np.frombuffer(stream, "<u2").astype(np.int64).reshape(shape) % (high - low + 1)

    def draw_integer(self, low: int, high: int) -> int:
        return int(self.draw_array(low, high, 1)[0])


def write_demo_dataset(output_directory: Path, scenes: int = DEFAULT_SCENE_COUNT) -> None:
    """Write a YOLO data set. A quarter of the scenes each show nothing, fire, smoke, and both."""
    for subdirectory in ("images", "labels"):
        (output_directory / subdirectory).mkdir(parents=True, exist_ok=True)
    (output_directory / "classes.txt").write_bytes("".join(f"{name}\n" for name in CLASSES).encode())
    for scene in range(scenes):
        image, rows = _draw_scene(scene)
        (output_directory / "images" / f"{scene:04}.bmp").write_bytes(_encode_bitmap(image))
        (output_directory / "labels" / f"{scene:04}.txt").write_bytes("".join(rows).encode())


def _draw_scene(scene: int) -> tuple[WideImage, list[str]]:
    rng = _DeterministicRng(scene)
    image, rows = _draw_landscape(rng), []
    if rng.draw_integer(0, 1):
        _draw_lamp(image, rng)
    if scene & 2:
        rows.append(_format_yolo_row("smoke", _draw_plume(image, rng)))
    if scene & 1:
        rows.append(_format_yolo_row("fire", _draw_flame(image, rng)))
    return image + rng.draw_array(-4, 4, HEIGHT, WIDTH, 1), rows


def _draw_landscape(rng: _DeterministicRng) -> WideImage:
    sky = rng.draw_array(0, 50, 3) + np.array([10, 40, 90]) + _Y[..., None] * rng.draw_integer(-40, 40) // HEIGHT
    ground = rng.draw_array(0, 50, 3) + np.array([20, 45, 10])
    horizon = rng.draw_integer(20, 70) + (_X - WIDTH // 2) * rng.draw_integer(-30, 30) // WIDTH
    image = np.where((horizon > _Y)[..., None], sky, ground)
    for _ in range(rng.draw_integer(4, 8)):
        left, top = rng.draw_integer(-10, WIDTH - 10), rng.draw_integer(0, HEIGHT - 10)
        block = image[top : top + rng.draw_integer(10, 50), max(left, 0) : left + rng.draw_integer(12, 45)]
        block[:] = rng.draw_integer(0, 80) + rng.draw_array(0, 40, 3)
    return image


def _draw_lamp(image: WideImage, rng: _DeterministicRng) -> None:
    distance = (_X - rng.draw_integer(8, WIDTH - 8)) ** 2 + (_Y - rng.draw_integer(8, HEIGHT - 8)) ** 2
    image[distance < rng.draw_integer(3, 6) ** 2] = (255, 250, rng.draw_integer(170, 230))


def _draw_plume(image: WideImage, rng: _DeterministicRng) -> NDArray[np.bool_]:
    """Draw puffs that grow as they rise, and return their mask."""
    x, y, slope = rng.draw_integer(30, WIDTH - 30), rng.draw_integer(50, HEIGHT - 10), rng.draw_integer(-4, 4)
    density = np.zeros_like(_X)
    for puff in range(rng.draw_integer(3, 5)):
        radius = rng.draw_integer(9, 12) + 2 * puff
        distance = (_X - x - slope * puff - rng.draw_integer(-3, 3)) ** 2 + (_Y - y + 7 * puff) ** 2
        density = np.maximum(density, (400 - 400 * distance // radius**2).clip(0, 220))
    image += (rng.draw_integer(175, 220) - image) * density[..., None] // 256
    return density > 40


def _draw_flame(image: WideImage, rng: _DeterministicRng) -> NDArray[np.bool_]:
    """Draw tongues that narrow upward, yellow at the core and red at the edge, and return their mask."""
    x, base, half_width = rng.draw_integer(20, WIDTH - 20), rng.draw_integer(48, HEIGHT - 2), rng.draw_integer(5, 11)
    heat = np.zeros_like(_X)
    for tongue in (-1, 0, 1):
        tongue_height = half_width * rng.draw_integer(25, 42) // 10
        horizontal_falloff = (
            256 * np.abs(_X - x - tongue * half_width * 2 // 3 - rng.draw_array(-1, 1, HEIGHT, 1)) // half_width
        )
        heat = np.maximum(heat, (256 - 256 * (base - _Y) ** 2 // tongue_height**2 - horizontal_falloff) * (base >= _Y))
    mask = heat > 20
    image[mask] = np.stack([np.full_like(heat, rng.draw_integer(230, 255)), 40 + heat * 3 // 4, heat // 5], -1)[mask]
    return mask


def _format_yolo_row(name: str, mask: NDArray[np.bool_]) -> str:
    (left, right), (top, bottom) = ((int(axis[mask].min()), int(axis[mask].max()) + 1) for axis in (_X, _Y))
    box = (left + right) / 2 / WIDTH, (top + bottom) / 2 / HEIGHT, (right - left) / WIDTH, (bottom - top) / HEIGHT
    return " ".join([str(CLASSES.index(name)), *(f"{value:.5f}" for value in box)]) + "\n"


def _encode_bitmap(image: WideImage) -> bytes:
    pixels = image.clip(0, 255).astype(np.uint8)[::-1, :, ::-1].tobytes()
    header = struct.pack("<2sI4xIIiiHH24x", b"BM", 54 + len(pixels), 54, 40, WIDTH, HEIGHT, 1, 24)
    return header + pixels
