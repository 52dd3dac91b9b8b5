"""Decode the sample layouts that Pillow truncates, reduces to gray or cannot open, and scale them to 8 bits.

OpenCV reads interleaved samples. It scrambles a TIFF's separate planes without an error, so tifffile reads those.
"""

import io
import math
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from emberwatch.utils.tone_mapping import scale_to_uint8

if TYPE_CHECKING:
    from tifffile import TiffPage

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")  # classic TIFF and BigTIFF
TRANSPOSITIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""By EXIF orientation."""

_MAX_TIFF_PAGE_BYTES = 2**30
_PHOTOMETRIC_GRAY, _PHOTOMETRIC_RGB = 1, 2


def is_lossy_in_pillow(image: Image.Image) -> bool:
    """Return True for 16-bit color, of which Pillow keeps the high byte, and for bands that it would reduce to one."""
    tiles = getattr(image, "tile", None)
    if not tiles:
        return False
    if image.format == "TIFF":
        tags = image.getexif()
        photometric = tags.get(ExifTags.Base.PhotometricInterpretation)
        if photometric == _PHOTOMETRIC_GRAY:  # as GDAL writes color bands
            return tags.get(ExifTags.Base.SamplesPerPixel, 1) >= 3
        return photometric == _PHOTOMETRIC_RGB and np.max(tags.get(ExifTags.Base.BitsPerSample, 1)) > 8
    if image.mode not in ("RGB", "RGBA"):
        return False
    if image.format == "PPM":
        return tiles[0].codec_name == "ppm" and tiles[0].args[-1] > 255
    return image.format == "PNG" and ";16" in str(tiles[0].args)


def list_tiff_page_sizes(content: bytes) -> list[tuple[int, int]]:
    """Return the width and height of each page, without decoding it."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(content)) as file:
        return [(page.aspage().imagewidth, page.aspage().imagelength) for page in file.pages]


def decode_raster(content: bytes, frame_index: int = 0) -> Image.Image:
    """Decode one frame at its full bit depth. The orientation of a TIFF is applied, as Pillow does."""
    if content.startswith(TIFF_SIGNATURES):
        import tifffile

        with tifffile.TiffFile(io.BytesIO(content)) as file:
            page = file.pages[frame_index].aspage()
            if max(page.nbytes, math.prod(page.chunks) * page.bitspersample // 8) > _MAX_TIFF_PAGE_BYTES:
                raise Image.DecompressionBombError
            has_bands = page.samplesperpixel > 1 and page.photometric == _PHOTOMETRIC_GRAY
            if has_bands or page.axes.startswith("S") or page.dtype == np.float16:
                return _decode_tiff_page(page)
    return _decode_with_opencv(content, frame_index)


def _decode_tiff_page(page: "TiffPage") -> Image.Image:
    """Take the first three bands as RGB. With fewer, take the first as gray."""
    bands = page.asarray(squeeze=False)[:, 0].transpose(1, 2, 0, 3).reshape(page.imagelength, page.imagewidth, -1)
    samples = bands[..., :3] if bands.shape[2] >= 3 else bands[..., 0]
    image = Image.fromarray(samples if samples.dtype == np.uint8 else scale_to_uint8(samples))
    transposition = TRANSPOSITIONS.get(page.tags.valueof(ExifTags.Base.Orientation))
    return image if transposition is None else image.transpose(transposition)


def _decode_with_opencv(content: bytes, frame_index: int) -> Image.Image:
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    buffer = np.frombuffer(content, np.uint8)
    is_decoded, frames = cv2.imdecodemulti(buffer, cv2.IMREAD_UNCHANGED, range=(frame_index, frame_index + 1))
    if not is_decoded:
        raise OSError("its pixel data is truncated or has an unsupported layout")
    samples: NDArray[Any] = frames[0]
    return Image.fromarray(scale_to_uint8(samples if samples.ndim == 2 else samples[..., 2::-1]))
