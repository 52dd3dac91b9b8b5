"""Convert decoded video frames to upright RGB, resizing or cropping the YUV planes first to save work."""

import threading
from fractions import Fraction
from functools import cached_property

import av
import cv2
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.plane import VideoPlane
from av.video.reformatter import Colorspace, VideoReformatter

from emberwatch.errors import ImageError, ImageTooLargeError
from emberwatch.images import MAX_PIXELS, DecodedImage, ImageArray, compute_resized_size
from emberwatch.media.frames import PixelRegion, crop_region
from emberwatch.utils.tone_mapping import HDR_TRANSFERS, convert_hdr_to_sdr, scale_to_uint8

_PLANAR_FORMATS = frozenset({"yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p"})
_SUBSTITUTE_MATRICES = {10: Colorspace.BT2020, 12: Colorspace.ITU709, 13: Colorspace.ITU709}
"""By ITU-T H.273 code, the closest supported matrix to each YCbCr one that FFmpeg's scaler refuses."""
_reformatters = threading.local()  # initializing one costs more than a conversion, and threads cannot share one


class VideoFrame:
    """A decoded frame of a video file or a stream."""

    def __init__(
        self,
        frame: av.VideoFrame,
        size: int,
        index: int = 0,
        time_s: float = 0.0,
        pixel_aspect_ratio: Fraction = Fraction(1),
    ) -> None:
        self.frame, self.size, self.index, self.time_s = frame, size, index, time_s
        self._stored_aspect_ratio = pixel_aspect_ratio
        self._images: dict[int, DecodedImage] = {}
        self._full_size_rgb: ImageArray | None = None

    def decode_resized(self) -> DecodedImage:
        """Resize the planes before the color conversion, with the same filter as `letterbox_image`."""
        if self.size not in self._images:
            width, height = self.frame.width, self.frame.height
            if width * height > MAX_PIXELS:
                raise ImageTooLargeError(f"The video has over {MAX_PIXELS // 10**6} megapixels a frame. Scale it down.")
            if max(width, height) <= self.size:
                rgb = self.decode_full_size()
            elif self.frame.format.name in _PLANAR_FORMATS:
                resized_frame = _resize_planes(self.frame, *compute_resized_size(width, height, self.size))
                rgb = self._convert_frame(resized_frame, "resized")
            else:
                rgb = self._convert_frame(self.frame, "resized", compute_resized_size(width, height, self.size))
            upright_size = (height, width) if self._quarter_turns % 2 else (width, height)
            self._images[self.size] = DecodedImage(rgb, *upright_size)
        return self._images[self.size]

    def decode_full_size(self) -> ImageArray:
        if self._full_size_rgb is None:
            self._full_size_rgb = self._convert_frame(self.frame, "full_size")
        return self._full_size_rgb

    def decode_region(self, region: PixelRegion) -> ImageArray:
        frame = self.frame
        left, top = max(0, region[0]), max(0, region[1])
        right, bottom = min(frame.width, region[2]), min(frame.height, region[3])
        is_transformed = self._quarter_turns or self._is_mirrored
        if is_transformed or frame.format.name not in _PLANAR_FORMATS or right <= left or bottom <= top:
            return crop_region(self.decode_full_size(), region)
        # A chroma sample covers up to 2x2 pixels, so the planes are cropped at even coordinates.
        x, y = left - left % 2, top - top % 2
        width, height = min(frame.width, right + right % 2) - x, min(frame.height, bottom + bottom % 2) - y
        rgb = self._convert_frame(_crop_planes(frame, x, y, width, height), "region")
        return crop_region(rgb, (left - x, top - y, right - x, bottom - y))

    @property
    def pixel_aspect_ratio(self) -> Fraction:
        """The displayed width of an upright pixel divided by its height."""
        return 1 / self._stored_aspect_ratio if self._quarter_turns % 2 else self._stored_aspect_ratio

    @cached_property
    def _quarter_turns(self) -> int:
        """The count of counterclockwise 90-degree rotations that make the frame upright."""
        return round(self.frame.rotation / 90) % 4

    @cached_property
    def _is_mirrored(self) -> bool:
        # `frame.side_data` would create a reference cycle, which keeps the frame's buffers until garbage collection.
        side_data = SideDataContainer(self.frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
        if side_data is None:
            return False
        matrix = np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)
        return bool(np.linalg.det(matrix[:2, :2]) < 0)

    def _convert_frame(self, frame: av.VideoFrame, purpose: str, size: tuple[int, int] | None = None) -> ImageArray:
        """Convert `frame` to upright RGB of `size` (width, height), with this thread's reformatter for `purpose`."""
        if not hasattr(_reformatters, purpose):
            setattr(_reformatters, purpose, VideoReformatter())
        reformatter: VideoReformatter = getattr(_reformatters, purpose)
        is_hdr = self.frame.color_trc in HDR_TRANSFERS
        has_raw_counts = not is_hdr and _has_raw_counts(frame.format)
        width, height = size or (frame.width, frame.height)
        pixel_format = "rgb48le" if has_raw_counts else "rgb24"
        matrix = _SUBSTITUTE_MATRICES.get(frame.colorspace)
        try:
            converted = reformatter.reformat(
                frame, width, height, pixel_format, matrix, matrix, src_color_range=frame.color_range, threads=1
            )
        except OSError:
            raise ImageError(
                f"The video's pixel format {frame.format.name} with matrix coefficients {frame.colorspace} cannot be "
                "converted to RGB. Record it in BT.709."
            ) from None
        rgb: ImageArray = converted.to_ndarray()  # type: ignore[assignment]
        if has_raw_counts:
            rgb = scale_to_uint8(rgb)
        elif is_hdr:
            rgb = convert_hdr_to_sdr(rgb, self.frame.color_trc)
        if self._is_mirrored:
            return np.ascontiguousarray(np.rot90(rgb[::-1], self._quarter_turns))
        return np.ascontiguousarray(np.rot90(rgb, self._quarter_turns)) if self._quarter_turns else rgb


def _has_raw_counts(pixel_format: av.VideoFormat) -> bool:
    """Return True for gray or RGB of over 8 bits, in which thermal and industrial cameras store sensor counts."""
    return pixel_format.name.startswith(("gray", "rgb", "bgr", "gbr")) and pixel_format.components[0].bits > 8


def _resize_planes(frame: av.VideoFrame, width: int, height: int) -> av.VideoFrame:
    resized_frame = _allocate_frame(frame, width, height)
    for source, target in zip(frame.planes, resized_frame.planes, strict=True):
        cv2.resize(_view_plane(source), (target.width, target.height), dst=_view_plane(target))
    return resized_frame


def _crop_planes(frame: av.VideoFrame, x: int, y: int, width: int, height: int) -> av.VideoFrame:
    cropped_frame = _allocate_frame(frame, width, height)
    for source, target in zip(frame.planes, cropped_frame.planes, strict=True):
        left = x if source.width == frame.width else x // 2
        top = y if source.height == frame.height else y // 2
        _view_plane(target)[:] = _view_plane(source)[top : top + target.height, left : left + target.width]
    return cropped_frame


def _allocate_frame(template: av.VideoFrame, width: int, height: int) -> av.VideoFrame:
    frame = av.VideoFrame(width, height, template.format.name)
    frame.colorspace, frame.color_range = template.colorspace, template.color_range
    return frame


def _view_plane(plane: VideoPlane) -> ImageArray:
    rows = np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)  # type: ignore[call-overload]
    return rows[: plane.height, : plane.width]
