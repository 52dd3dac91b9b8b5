"""Frames that are converted to RGB on demand, since most frames of a video are never analysed."""

from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from emberwatch.errors import ImageError
from emberwatch.images import DecodedImage, ImageArray, decode_image, downscale_image
from emberwatch.media.discovery import UNSUPPORTED_SUFFIXES

PixelRegion = tuple[int, int, int, int]
"""Left, top, right and bottom in the pixels of the upright, full-size frame."""


class Frame(Protocol):
    size: int
    """The longer side of the network's input."""
    index: int
    time_s: float

    def decode_resized(self) -> DecodedImage:
        """Return upright RGB, downscaled towards `size`. The result is cached."""

    def decode_full_size(self) -> ImageArray:
        """Return upright RGB at full size."""

    def decode_region(self, region: PixelRegion) -> ImageArray:
        """Return upright RGB of `region`, clipped to the frame, at native scale."""


class ImageFrame:
    """An image file, or its encoded bytes."""

    def __init__(self, source: Path | bytes, size: int, index: int = 0, time_s: float = 0.0) -> None:
        self.source, self.size, self.index, self.time_s = source, size, index, time_s
        self._images: dict[int | None, DecodedImage] = {}

    def decode_resized(self) -> DecodedImage:
        return self._decode_cached(self.size)

    def decode_full_size(self) -> ImageArray:
        return self._decode_cached(None).pixels

    def decode_region(self, region: PixelRegion) -> ImageArray:
        return crop_region(self.decode_full_size(), region)

    def _decode_cached(self, at_least: int | None) -> DecodedImage:
        if at_least not in self._images:
            if isinstance(self.source, Path) and self.source.suffix.lower() in UNSUPPORTED_SUFFIXES:
                # Pillow would open a RAW file as a TIFF, and return its thumbnail.
                raise ImageError(f"{self.source} has an unsupported format. Convert it to JPEG, PNG, TIFF or MP4.")
            image = self._images[at_least] = decode_image(self.source, at_least)
            if image.pixels.shape[:2] == (image.height, image.width):
                self._images[None] = image
        return self._images[at_least]


class ArrayFrame:
    """A frame that is already decoded to upright RGB."""

    def __init__(self, rgb: ImageArray, size: int, index: int = 0, time_s: float = 0.0) -> None:
        self.rgb, self.size, self.index, self.time_s = rgb, size, index, time_s
        self._images: dict[int, DecodedImage] = {}

    def decode_resized(self) -> DecodedImage:
        if self.size not in self._images:
            resized = downscale_image(self.rgb, self.size, cv2.INTER_LINEAR)
            self._images[self.size] = DecodedImage(resized, self.rgb.shape[1], self.rgb.shape[0])
        return self._images[self.size]

    def decode_full_size(self) -> ImageArray:
        return self.rgb

    def decode_region(self, region: PixelRegion) -> ImageArray:
        return crop_region(self.rgb, region)


def crop_region(image: ImageArray, region: PixelRegion) -> ImageArray:
    """Return `region` of `image`, clipped to its bounds, as a contiguous array."""
    left, top, right, bottom = (max(0, edge) for edge in region)
    return np.ascontiguousarray(image[top:bottom, left:right])
