"""Decode and letterbox images: the one path from a file to pixels, for ingest, training and inference.

Decoding applies the EXIF orientation, converts gray and palette images to RGB, ignores an alpha channel, and maps high
bit depth and HDR values to 8 bits.
"""

import io
import math
import os
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from emberwatch.errors import ImageError, ImageTooLargeError
from emberwatch.utils.raster_decoding import (
    TIFF_SIGNATURES,
    TRANSPOSITIONS,
    decode_raster,
    is_lossy_in_pillow,
    list_tiff_page_sizes,
)
from emberwatch.utils.tone_mapping import HDR_TRANSFERS, convert_hdr_to_sdr, scale_to_uint8

ImageArray = NDArray[np.uint8]
Channels = Literal["rgb", "bgr"]
ImageSource = str | os.PathLike[str] | bytes | Image.Image

JPEG_SUFFIXES = frozenset({".jfif", ".jpe", ".jpeg", ".jpg", ".mpo"})
IMAGE_SUFFIXES = (
    JPEG_SUFFIXES
    | {".apng", ".avif", ".bmp", ".dib", ".gif", ".heic", ".heics", ".heif", ".hif", ".j2k", ".jp2", ".png"}
    | {".j2c", ".jpf", ".jpx", ".pbm", ".pfm", ".pgm", ".pnm", ".ppm", ".tif", ".tiff", ".webp"}
)
MAX_PIXELS = 64_000_000
MAX_SIDE = 65_535  # decoders allocate memory for each row, so a narrow image costs far more than its pixel count
PADDING = 114
JPEG_START_MARKER, JPEG_END_MARKER = b"\xff\xd8\xff", b"\xff\xd9"

_COMMON_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM")  # Pillow opens these without importing its other plugins
_FORMATS = (*_COMMON_FORMATS, "WEBP", "TIFF", "AVIF", "JPEG2000", "HEIF")
_MULTI_FRAME_FORMATS = ("GIF", "PNG", "WEBP", "TIFF", "AVIF", "HEIF")  # the further frames of an MPO are previews
_DEFAULT_FRAME_DURATION_MS = 1000
_MAX_JPEG_MCU_BYTES = 2048
_HEADER_BYTES = 16

warnings.filterwarnings("ignore", module=r"PIL\.")  # about malformed tags and large images, which are handled here


@dataclass(frozen=True)
class DecodedImage:
    """Upright RGB `pixels`, possibly downscaled, with the `width` and `height` of the upright original."""

    pixels: ImageArray
    width: int
    height: int


def decode_image(source: ImageSource, at_least: int | None = None) -> DecodedImage:
    """Decode the first frame of a path, encoded bytes or a PIL image.

    With `at_least`, a JPEG is decoded at the smallest DCT scale whose longer side has at least that many pixels.
    """
    with open_image(source) as image:
        try:
            return _decode_current_frame(image, source, at_least)
        except OSError:
            if image.format not in ("JPEG", "MPO") or isinstance(source, Image.Image):
                raise
            content = _read_content(source).rstrip(b"\xff")  # the first byte of a marker
            if not _has_complete_scan(content):
                raise
            return _decode_current_frame(Image.open(io.BytesIO(content + JPEG_END_MARKER)), source, at_least)


def count_image_frames(source: ImageSource) -> int:
    """Return the frame count of an animation or a multi-page file, and 1 for any other image."""
    if isinstance(source, bytes) and source.startswith(JPEG_START_MARKER):
        return 1  # spares the most common upload a second parse
    with open_image(source) as image:
        return _count_frames(image)


def decode_image_frames(source: ImageSource) -> Iterator[tuple[DecodedImage, float]]:
    """Yield each frame of `source` with its time in seconds. Frames without a duration are 1 s apart."""
    with open_image(source) as image:
        frame_count, time_ms = _count_frames(image), 0.0
        if frame_count == 1:
            yield decode_image(source), 0.0
            return
        for index in range(frame_count):
            image.seek(index)
            _check_dimensions(*image.size)
            yield _decode_current_frame(image, source), time_ms / 1000
            time_ms += image.info.get("duration") or _DEFAULT_FRAME_DURATION_MS


@contextmanager
def open_image(source: ImageSource) -> Iterator[Image.Image]:
    """Open `source` and read only its header. Convert any exception within the context to `ImageError`."""
    name = "the image" if isinstance(source, bytes | Image.Image) else os.fspath(source)
    try:
        if isinstance(source, Image.Image):
            _check_dimensions(*source.size)
            yield source
            return
        with closing(_identify_image(source)) as image:
            _check_dimensions(*image.size)
            yield image
    except Image.DecompressionBombError:
        limits = f"{MAX_PIXELS // 10**6} megapixels or {MAX_SIDE} pixels a side"
        raise ImageTooLargeError(f"{name} has over {limits}. Scale it down.") from None
    except UnidentifiedImageError:
        raise ImageError(f"{name} is not an image in a supported format. Use {', '.join(_FORMATS)}.") from None
    except ImageError:
        raise
    except Exception as error:  # on a malformed file, Pillow's plugins raise exceptions of nearly every type
        reason = str(getattr(error, "strerror", None) or error).strip()
        raise ImageError(f"{name} cannot be read: {reason}. Check that the file exists and is complete.") from error


def get_orientation(image: Image.Image) -> int:
    """Return the EXIF orientation (1 to 8) that remains to be applied to `image`. From 5 on, the sides swap."""
    if image.format == "TIFF":  # Pillow applies it to the size on opening, and to the pixels on loading
        return 1
    try:
        orientation = int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # malformed EXIF data does not affect the pixels
        return 1
    return orientation if orientation in TRANSPOSITIONS else 1


def compute_resized_size(width: int, height: int, size: int) -> tuple[int, int]:
    """Return `width` and `height` scaled so that the longer one equals `size`."""
    scale = size / max(width, height)
    return max(1, round(width * scale)), max(1, round(height * scale))


def downscale_image(image: ImageArray, max_size: int, interpolation: int = cv2.INTER_AREA) -> ImageArray:
    """Return `image` with a longer side of at most `max_size` pixels."""
    height, width = image.shape[:2]
    if max(width, height) <= max_size:
        return image
    return cv2.resize(image, compute_resized_size(width, height, max_size), interpolation=interpolation)  # type: ignore[return-value]


def letterbox_image(
    image: ImageArray, resized_size: tuple[int, int], multiple: int, channels: Channels = "rgb"
) -> ImageArray:
    """Resize to `resized_size` (width, height) as RGB, and pad the right and bottom to a multiple of `multiple`."""
    width, height = resized_size
    padded_image = np.empty((height + -height % multiple, width + -width % multiple, 3), np.uint8)
    padded_image[height:] = PADDING
    padded_image[:height, width:] = PADDING
    content = padded_image[:height, :width]
    cv2.resize(image, resized_size, dst=content, interpolation=cv2.INTER_LINEAR)
    if channels == "bgr":
        cv2.cvtColor(content, cv2.COLOR_BGR2RGB, dst=content)
    return padded_image


def encode_jpeg(rgb: ImageArray, quality: int = 90) -> bytes:
    """Encode RGB or gray with OpenCV, which gives Pillow's bytes faster and without the interpreter lock."""
    bgr = rgb if rgb.ndim == 2 else cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    is_encoded, content = cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, quality))
    if not is_encoded:
        raise ImageError(f"An image of {rgb.shape[1]}x{rgb.shape[0]} pixels cannot be encoded as JPEG.")
    return content.tobytes()


def _identify_image(source: str | os.PathLike[str] | bytes) -> Image.Image:
    file = io.BytesIO(source) if isinstance(source, bytes) else source
    try:
        return Image.open(file, formats=_COMMON_FORMATS)
    except UnidentifiedImageError:
        import pi_heif

        pi_heif.register_heif_opener()
    try:
        return Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        header = _read_content(source, _HEADER_BYTES)
        if header.startswith(TIFF_SIGNATURES):
            return _RasterTiff(_read_content(source))
        if header.lstrip().startswith(JPEG_START_MARKER):  # a camera's web server sent an extra line break
            return Image.open(io.BytesIO(_read_content(source).lstrip()), formats=["JPEG"])
        raise


class _RasterTiff(Image.Image):
    """A TIFF whose samples have no Pillow mode, such as floating-point RGB."""

    format = "TIFF"

    def __init__(self, content: bytes) -> None:
        super().__init__()
        page_sizes = list_tiff_page_sizes(content)
        for width, height in page_sizes:
            _check_dimensions(width, height)
        self._content, self.n_frames = content, len(page_sizes)
        self.seek(0)

    def seek(self, frame: int) -> None:
        page = decode_raster(self._content, frame)
        self.im, self._mode, self._size = page.im, page.mode, page.size


def _decode_current_frame(image: Image.Image, source: ImageSource, at_least: int | None = None) -> DecodedImage:
    stored_size = image.size
    if at_least and image is not source and image.format in ("JPEG", "MPO"):
        scale = at_least / max(stored_size)
        image.draft("RGB", (math.ceil(stored_size[0] * scale), math.ceil(stored_size[1] * scale)))
    is_downscaled = image.size != stored_size
    rgb_image = _convert_to_rgb(image, source)
    orientation = get_orientation(image)
    if orientation != 1:  # ImageOps.exif_transpose would serialize every tag again, and fail on a mistyped one
        rgb_image = rgb_image.transpose(TRANSPOSITIONS[orientation])
    if not is_downscaled:
        return DecodedImage(np.asarray(rgb_image), *rgb_image.size)
    width, height = stored_size[::-1] if orientation >= 5 else stored_size
    return DecodedImage(np.asarray(rgb_image), width, height)


def _convert_to_rgb(image: Image.Image, source: ImageSource) -> Image.Image:
    if not isinstance(source, Image.Image) and is_lossy_in_pillow(image):
        return decode_raster(_read_content(source), image.tell()).convert("RGB")
    image.load()
    if image.mode.startswith(("I", "F")):  # Pillow's conversion would clip the values at 255
        return Image.fromarray(scale_to_uint8(np.asarray(image))).convert("RGB")
    rgb_image = image if image.mode == "RGB" else image.convert("RGB")
    transfer = image.info.get("nclx_profile", {}).get("transfer_characteristics")
    if transfer in HDR_TRANSFERS:
        return Image.fromarray(convert_hdr_to_sdr(np.asarray(rgb_image), transfer))
    return rgb_image


def _has_complete_scan(content: bytes) -> bool:
    """Return True if the JPEG `content` lacks only its end marker, so that appended bytes change no pixel."""
    previews = []
    for filler in (b"", b"\x55" * _MAX_JPEG_MCU_BYTES):
        with Image.open(io.BytesIO(content + filler + JPEG_END_MARKER)) as image:
            image.draft("RGB", (1, 1))
            previews.append(image.tobytes())
    return previews[0] == previews[1]


def _count_frames(image: Image.Image) -> int:
    return getattr(image, "n_frames", 1) if image.format in _MULTI_FRAME_FORMATS else 1


def _check_dimensions(width: int, height: int) -> None:
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise Image.DecompressionBombError
    if not width or not height:
        raise ValueError(f"its size is {width}x{height}")


def _read_content(source: str | os.PathLike[str] | bytes, max_bytes: int | None = None) -> bytes:
    if isinstance(source, bytes):
        return source[:max_bytes]
    with Path(source).open("rb") as file:
        return file.read(max_bytes)
