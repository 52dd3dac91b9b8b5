"""Detect in every image and video frame of a list of files, in order and on all cores."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

from emberwatch.drawing import draw_boxes
from emberwatch.errors import EmberwatchError
from emberwatch.images import ImageArray
from emberwatch.media.discovery import is_image, list_media_files
from emberwatch.media.frames import Frame
from emberwatch.media.recordings import ImageFile, open_recording
from emberwatch.runtime.detections import Detections
from emberwatch.runtime.detector import Detector
from emberwatch.runtime.engines import EngineName
from emberwatch.utils.urls import is_url, redact_credentials

_PENDING_FRAMES_PER_WORKER = 2
_MAX_SMALL_JOB_IMAGES = 32


@dataclass(frozen=True)
class MediaFile:
    path: Path
    is_still: bool
    """False for a video, an animation or a multi-page image."""
    pixel_aspect_ratio: Fraction = Fraction(1)


@dataclass(frozen=True)
class FrameResult:
    file: MediaFile
    index: int
    time_s: float
    detections: Detections
    annotated_image: ImageArray | None

    def to_dict(self) -> dict[str, Any]:
        timing = {} if self.file.is_still else {"time_s": round(self.time_s, 3)}
        return {"source": str(self.file.path), "frame": self.index, **timing, **self.detections.to_dict()}


@dataclass(frozen=True)
class DetectionOptions:
    conf: float | None = None
    verify: bool = False
    tiles: bool = True
    """Whether large stills are also analysed in tiles."""
    annotate: bool = False


def list_source_files(source: str) -> dict[Path, Path]:
    """Map each file that `source` names to its path relative to `source`."""
    path = Path(source)
    if is_url(source):
        raise EmberwatchError("`detect` reads files and directories. For a camera's URL, use `emberwatch watch`.")
    if not path.exists():
        raise EmberwatchError(f"{redact_credentials(source)} does not exist. Check the path.")
    if not path.is_dir():
        return {path: Path(path.name)}
    if files := list_media_files(path):
        return {file: file.relative_to(path) for file in files}
    raise EmberwatchError(f"{path} contains no images or videos. Specify another directory.")


def choose_engine(paths: Collection[Path]) -> EngineName | None:
    """Return ONNX Runtime for a few images, since OpenVINO takes 0.5 s longer to start; else None, the default."""
    return "onnxruntime" if len(paths) <= _MAX_SMALL_JOB_IMAGES and all(map(is_image, paths)) else None


def detect_in_files(
    paths: Iterable[Path], detector: Detector, worker_count: int, options: DetectionOptions
) -> Iterator[FrameResult | EmberwatchError]:
    """Yield a result for each frame. An unreadable file yields an error instead, and the other files continue."""

    def detect_in_frame(item: tuple[MediaFile, Frame] | EmberwatchError) -> FrameResult | EmberwatchError:
        if isinstance(item, EmberwatchError):
            return item
        file, frame = item
        annotated_image = None
        try:
            detections = detector.detect(
                frame, conf=options.conf, verify=options.verify, tiles=options.tiles and file.is_still
            )
            if options.annotate:
                annotated_image = draw_boxes(
                    frame.decode_full_size(), detections.boxes, detections.labels, detections.scores
                )
        except EmberwatchError as error:
            return error if file.is_still else EmberwatchError(f"{file.path}: {error}")
        return FrameResult(file, frame.index, frame.time_s, detections, annotated_image)

    pending: deque[Future[FrameResult | EmberwatchError]] = deque()
    with ThreadPoolExecutor(worker_count) as pool:
        for path in paths:
            for item in _read_frames(path, detector.size, worker_count):
                pending.append(pool.submit(detect_in_frame, item))
                if len(pending) > _PENDING_FRAMES_PER_WORKER * worker_count:
                    yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _read_frames(path: Path, size: int, threads: int) -> Iterator[tuple[MediaFile, Frame] | EmberwatchError]:
    try:
        recording = open_recording(path, size, threads=threads)
        is_still = isinstance(recording, ImageFile) and recording.frame_count == 1
        for frame in recording.read_frames():
            yield MediaFile(path, is_still, getattr(frame, "pixel_aspect_ratio", Fraction(1))), frame
    except EmberwatchError as error:
        yield error
