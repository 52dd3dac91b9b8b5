"""A thumbnail of a camera's view, and its statistics on a grid of tiles."""

from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np

from emberwatch.boxes import FloatArray
from emberwatch.images import Channels, ImageArray

WIDTH, HEIGHT = 256, 144
GRID = (8, 6)
BLACK_LEVEL = 13
"""The gray level below which a tile has no usable content."""
NOISE_LEVEL = 0.3
"""The level of detail that sensor noise does not reach in a window's median."""
_NIGHT_LEVEL, _DUSK_LEVEL = 45, 80
_MIN_TEXTURED_FRACTION = 0.15
_MAX_INFRARED_SATURATION = 1 / 400
_MAX_GRAIN = 0.6
_COARSE_BAND_PENALTY = 0.15  # the coarse band correlates more often by chance


def make_thumbnail(frame: ImageArray, channels: Channels = "rgb") -> ImageArray:
    """Return `frame` as RGB of `WIDTH` by `HEIGHT`. A large frame is reduced in two steps, each of which averages."""
    intermediate = cv2.resize(frame, (2 * WIDTH, 2 * HEIGHT)) if frame.shape[1] > 2 * WIDTH else frame
    thumbnail = cv2.resize(intermediate, (WIDTH, HEIGHT))
    return np.asarray(cv2.cvtColor(thumbnail, cv2.COLOR_BGR2RGB) if channels == "bgr" else thumbnail, np.uint8)


def compute_median_image(images: Sequence[ImageArray]) -> ImageArray:
    """Return the per-pixel median, which removes moving objects and noise.

    A partial bubble sort is 30 times as fast as `np.median` here.
    """
    layers, middle = list(images), len(images) // 2
    for end in range(len(layers) - 1, middle - 1, -1):
        for index in range(end):
            pair = layers[index], layers[index + 1]
            layers[index], layers[index + 1] = np.minimum(*pair), np.maximum(*pair)
    return layers[middle]


def _average_tiles(plane: FloatArray) -> FloatArray:
    """Return the mean of each tile, in row-major order."""
    return cv2.resize(plane, GRID, interpolation=cv2.INTER_AREA).reshape(-1, *plane.shape[2:]).astype(np.float32)


def _blur_plane(plane: FloatArray, sigma: float) -> FloatArray:
    kernel_size = 2 * round(2 * sigma) + 1
    return np.asarray(cv2.GaussianBlur(plane, (kernel_size, kernel_size), sigma), np.float32)


class ImageStatistics:
    """Luminance in three frequency bands. The fine band measures focus, and the other two identify the scene."""

    def __init__(self, image: ImageArray, stability: FloatArray | None = None) -> None:
        self.image = image
        self.stability = np.ones(GRID[0] * GRID[1], np.float32) if stability is None else stability
        """The reliability of each tile: low where traffic or clouds passed while a baseline was learnt."""
        gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
        self.half_gray = np.asarray(cv2.pyrDown(gray), np.float32)
        smooth = _blur_plane(self.half_gray, 1.5)
        self._middle_band, self._coarse_band = self.half_gray - smooth, smooth - _blur_plane(smooth, 3)
        self.fine_energy = _average_tiles(np.square(gray - _blur_plane(gray, 1)))
        self.detail = np.sqrt(_average_tiles(np.square(self._middle_band))) + 1e-3
        self.contrast = np.sqrt(_average_tiles(np.square(self._coarse_band))) + 1e-3
        self._grain = self._middle_band.clip(-_MAX_GRAIN, _MAX_GRAIN)
        self._grain_level = np.sqrt(_average_tiles(np.square(self._grain))) + 1e-2
        self.colors = _average_tiles(image[::4, ::4].astype(np.float32)) + 1
        self.brightness = self.colors.mean(axis=1)
        self.mean_brightness = float(self.brightness.mean())

    @cached_property
    def is_infrared(self) -> bool:
        """True if the camera has switched to monochrome."""
        return bool(np.ptp(self.colors, axis=1).mean() < self.mean_brightness * _MAX_INFRARED_SATURATION)

    @property
    def lighting(self) -> str:
        if self.mean_brightness < _NIGHT_LEVEL:
            return "night"
        if self.is_infrared:
            return "infrared"
        return "dusk" if self.mean_brightness < _DUSK_LEVEL else "day"

    @property
    def is_blank(self) -> bool:
        """True if the image has almost no content. A clock overlay on a black image is blank."""
        return bool(np.mean((self.detail > NOISE_LEVEL) & (self.brightness > BLACK_LEVEL)) < _MIN_TEXTURED_FRACTION)

    @cached_property
    def normalized_edges(self) -> FloatArray:
        """Edges at equal strength over the whole image, so that no single bright object decides an alignment."""
        band = self._middle_band + self._coarse_band
        return band / (_blur_plane(np.abs(band), 4) + NOISE_LEVEL)

    def correlate_tiles(self, other: "ImageStatistics") -> FloatArray:
        """Return each tile's correlation with `other`, in the band that correlates best.

        Lamps and infrared can invert an edge, and the grain of a surface persists under the edge of a shadow.
        """
        grain = _average_tiles(self._grain * other._grain) / (self._grain_level * other._grain_level)
        middle = _average_tiles(self._middle_band * other._middle_band) / (self.detail * other.detail)
        coarse = _average_tiles(self._coarse_band * other._coarse_band) / (self.contrast * other.contrast)
        return np.max([grain, np.abs(middle), coarse - _COARSE_BAND_PENALTY], axis=0)
