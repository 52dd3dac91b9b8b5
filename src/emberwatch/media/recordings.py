"""Read video files, animations and directories of frames, as fast as they decode and with their own timestamps."""

import math
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from emberwatch.errors import EmberwatchError, ImageError
from emberwatch.images import JPEG_SUFFIXES, count_image_frames, decode_image_frames
from emberwatch.media.discovery import classify_file, list_sequence_images
from emberwatch.media.frames import ArrayFrame, Frame, ImageFrame

if TYPE_CHECKING:
    from emberwatch.media.video_file import VideoFile

DEFAULT_INTERVAL_S = 1.0
_TIME_TOLERANCE_S = 1e-3
_UNIX_TIME = re.compile(r"(?<!\d)([12]\d{9})\.?(\d{3})?(?!\d)")
_DATE_TIME = re.compile(r"(?<!\d)(20\d\d)[-_]?(\d\d)[-_]?(\d\d)[-_T ]?(\d\d)[-_:.]?(\d\d)[-_:.]?(\d\d)(?!\d)")


class ImageFile:
    """An image file as a recording: the frames of an animation or a multi-page file, else one frame."""

    def __init__(self, path: Path, size: int) -> None:
        self.path, self._size = path, size
        self.frame_count = 1
        self.duration_s: float | None = None
        if path.suffix.lower() not in JPEG_SUFFIXES and classify_file(path) != "unsupported":
            try:
                self.frame_count = count_image_frames(path)
            except ImageError:  # raised again when the frame is decoded
                return

    def read_frames(self, get_next_time_s: Callable[[], float] = lambda: -math.inf) -> Iterator[Frame]:
        """Yield each frame whose time has reached `get_next_time_s()`."""
        if self.frame_count == 1:
            if get_next_time_s() <= 0:
                yield ImageFrame(self.path, self._size)
            return
        for index, (image, time_s) in enumerate(decode_image_frames(self.path)):
            self.duration_s = time_s * (index + 1) / max(index, 1)
            if time_s >= get_next_time_s():
                yield ArrayFrame(image.pixels, self._size, index, time_s)


class ImageSequence:
    """A directory of images, `interval` seconds apart; by default as the timestamps in their names say, else 1 s."""

    def __init__(self, path: Path, size: int, interval: float | None = None) -> None:
        self.path, self._size = path, size
        files = list_sequence_images(path)
        if not files:
            raise EmberwatchError(f"{path} contains no images. Specify a directory of frames or a video.")
        timestamps = [timestamp for file in files if (timestamp := _parse_timestamp(file.stem)) is not None]
        if interval or len(set(timestamps)) < len(files):
            timestamps = [index * (interval or DEFAULT_INTERVAL_S) for index in range(len(files))]
        start_s = min(timestamps)
        self._files = sorted((timestamp - start_s, file) for timestamp, file in zip(timestamps, files, strict=True))
        self.frame_count = len(files)
        self.duration_s: float | None = self._files[-1][0] * len(files) / max(len(files) - 1, 1)

    def read_frames(self, get_next_time_s: Callable[[], float] = lambda: -math.inf) -> Iterator[Frame]:
        """Yield each frame whose time has reached `get_next_time_s()`. An animation delays the files after it.

        A corrupt file yields a frame that raises `ImageError` when it is decoded.
        """
        delay_s = 0.0
        for index, (file_time_s, file) in enumerate(self._files):
            start_s = file_time_s + delay_s
            image_file = ImageFile(file, self._size)
            try:
                for frame in image_file.read_frames():
                    frame.index, frame.time_s = index, start_s + frame.time_s
                    if frame.time_s >= get_next_time_s():
                        yield frame
            except ImageError as error:
                yield _CorruptFrame(error, self._size, index, start_s)
            delay_s += image_file.duration_s or 0


def open_recording(
    path: Path, size: int, interval: float | None = None, threads: int = 1
) -> "VideoFile | ImageFile | ImageSequence":
    """Open a directory of frames, an image file or a video file. FFmpeg is imported only for a video."""
    if path.is_dir():
        return ImageSequence(path, size, interval)
    if classify_file(path) in ("image", "unsupported"):
        return ImageFile(path, size)
    from emberwatch.media.video_file import VideoFile

    return VideoFile(path, size, threads)


def sample_frames(path: Path, interval_s: float, size: int = 640) -> Iterator[Frame]:
    """Yield the first frame of a recording, and then one frame for each `interval_s` seconds."""
    next_time_s = -math.inf
    for frame in open_recording(path, size, threads=0).read_frames():
        if frame.time_s >= next_time_s:
            next_time_s = frame.time_s + interval_s - _TIME_TOLERANCE_S
            yield frame


class _CorruptFrame(ImageFrame):
    """The remainder of an animation that cannot be decoded."""

    def __init__(self, error: ImageError, size: int, index: int, time_s: float) -> None:
        super().__init__(b"", size, index, time_s)
        self._error = error

    def _decode_cached(self, at_least: int | None) -> NoReturn:
        raise self._error


def _parse_timestamp(name: str) -> float | None:
    """Return the Unix time in `name`, written as a date and time (`2024-07-28_21-27-06`) or as a number."""
    if match := _DATE_TIME.search(name):
        try:
            return datetime.strptime("".join(match.groups()), "%Y%m%d%H%M%S").replace(tzinfo=UTC).timestamp()
        except ValueError:
            return None
    match = _UNIX_TIME.search(name)
    return float(f"{match[1]}.{match[2] or 0}") if match else None
