"""A bounded, diverse queue of frames to label, on disk and shared between processes."""

import base64
import hashlib
import json
import threading
from collections import Counter
from collections.abc import Container
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, TypedDict

import cv2
import numpy as np
from filelock import FileLock

from emberwatch import CLASSES
from emberwatch.drift.image_statistics import ImageStatistics, make_thumbnail
from emberwatch.drift.status import DriftStatus
from emberwatch.images import ImageArray, downscale_image, encode_jpeg
from emberwatch.runtime.detections import Detections
from emberwatch.utils.files import write_atomically
from emberwatch.utils.format_version import check_format_version

Reason = Literal["false_alarm", "confirmed_fire", "missed_fire", "drift", "unfamiliar", "uncertain"]

FORMAT_VERSION = 1
DEFAULT_CAPACITY = 500
MAX_IMAGE_SIZE = 1920
UNCERTAINTY_FACTOR = 1.5
"""A score within this factor of its threshold is uncertain."""
MIN_PATCH_DIFFERENCE = 16
"""The gray levels by which some patch must differ, after compensating for exposure, for a frame to be new."""
_OPERATOR_REASONS = ("false_alarm", "confirmed_fire", "missed_fire")
_SIGNATURE_SIZE = (16, 12)
_EXPOSURE_RANGE = (0.8, 1.25)


class PredictedBox(TypedDict):
    label: str
    score: float
    box: list[float]
    """Normalized xyxy."""


@dataclass(frozen=True)
class QueuedFrame:
    """The field names are the keys of `pool/ID.json`."""

    id: str
    camera: str
    reason: Reason
    taken: str
    model_version: str
    boxes: list[PredictedBox]
    signature: str
    sent: bool = False
    """An uploaded frame keeps only this metadata, so that no similar frame is uploaded again."""
    format_version: int = FORMAT_VERSION


def get_labelling_reason(
    status: DriftStatus, detections: Detections, thresholds: dict[str, float], frame: ImageArray
) -> Reason | None:
    """Return why `frame` should be labelled, if it should. A blank frame from a covered camera is not."""
    if len(detections):
        score, threshold = detections.scores[0], thresholds[CLASSES[detections.labels[0]]]
        if score / UNCERTAINTY_FACTOR < threshold < score * UNCERTAINTY_FACTOR:
            return "uncertain"
    if (status.drift or status.unfamiliar) and not ImageStatistics(make_thumbnail(frame)).is_blank:
        return "drift" if status.drift else "unfamiliar"
    return None


class LabellingQueue:
    """A full queue evicts the oldest frame of its most frequent camera and reason. Operators' frames go last."""

    def __init__(self, state_directory: Path, capacity: int = DEFAULT_CAPACITY) -> None:
        self.directory, self._capacity = state_directory / "pool", capacity
        self._cached_frames: dict[str, QueuedFrame] = {}
        self._cache_lock = threading.Lock()

    def __len__(self) -> int:
        return len(self.list_pending())

    def list_pending(self) -> list[QueuedFrame]:
        """Return the frames that are not uploaded yet, oldest first."""
        return [frame for frame in self._list_frames() if not frame.sent]

    def get_image_path(self, frame: QueuedFrame) -> Path:
        return self.directory / f"{frame.id}.jpg"

    def add_frame(
        self, rgb: ImageArray, detections: Detections | None, camera: str, reason: Reason, model_version: str = ""
    ) -> QueuedFrame | None:
        """Queue a frame. Return None if `camera` gave a similar one, or the queue is full of more important ones."""
        signature = _compute_signature(rgb)
        with self._lock_directory():
            frames = self._list_frames()
            comparable = [frame for frame in frames if frame.camera == camera]
            if reason in _OPERATOR_REASONS:
                comparable = [frame for frame in comparable if frame.reason == reason]
            if _matches_any_frame(signature, comparable):
                return None
            jpeg = encode_jpeg(downscale_image(rgb, MAX_IMAGE_SIZE))
            new_frame = QueuedFrame(
                id=hashlib.sha256(f"{camera} {reason}".encode(errors="replace") + jpeg).hexdigest()[:16],
                camera=camera,
                reason=reason,
                taken=datetime.now(UTC).isoformat(timespec="microseconds"),
                model_version=model_version,
                boxes=[] if detections is None else _to_predicted_boxes(detections),
                signature=base64.b64encode(signature.tobytes()).decode(),
            )
            pending = [*(frame for frame in frames if not frame.sent), new_frame]
            if len(pending) > self._capacity:
                if (evicted := _select_frame_to_evict(pending)) is new_frame:
                    return None
                self._delete_frame(evicted)
            write_atomically(self.get_image_path(new_frame), jpeg)
            self._write_metadata(new_frame)
        return new_frame

    def mark_sent(self, frames: list[QueuedFrame]) -> None:
        with self._lock_directory():
            for frame in frames:
                self._write_metadata(replace(frame, sent=True))
                self._delete_frame(frame)
            uploaded = [frame for frame in self._list_frames() if frame.sent]
            for frame in uploaded[: -self._capacity]:
                self._delete_frame(frame)

    def remove_pending(self, frame_ids: Container[str]) -> None:
        with self._lock_directory():
            for frame in self.list_pending():
                if frame.id in frame_ids:
                    self._delete_frame(frame)

    def _lock_directory(self) -> FileLock:
        self.directory.mkdir(parents=True, exist_ok=True)
        return FileLock(self.directory / "lock", timeout=5)

    def _get_metadata_path(self, frame: QueuedFrame) -> Path:
        return self.directory / (f"{frame.id}.sent.json" if frame.sent else f"{frame.id}.json")

    def _write_metadata(self, frame: QueuedFrame) -> None:
        write_atomically(self._get_metadata_path(frame), json.dumps(asdict(frame)))

    def _delete_frame(self, frame: QueuedFrame) -> None:
        self._get_metadata_path(frame).unlink(missing_ok=True)
        self.get_image_path(frame).unlink(missing_ok=True)

    def _list_frames(self) -> list[QueuedFrame]:
        """Return all frames, oldest first. Metadata files never change, so each is read once."""
        with self._cache_lock:
            paths = self.directory.glob("*.json")
            frames = {path.name: self._cached_frames.get(path.name) or _read_metadata(path) for path in paths}
            self._cached_frames = {name: frame for name, frame in frames.items() if frame}
            return sorted(self._cached_frames.values(), key=lambda frame: frame.taken)


def _read_metadata(path: Path) -> QueuedFrame | None:
    try:
        fields = json.loads(path.read_bytes())
        check_format_version(path, fields["format_version"], FORMAT_VERSION)
        return QueuedFrame(**fields)
    except (FileNotFoundError, ValueError, KeyError, TypeError):  # evicted meanwhile, or not a metadata file
        return None


def _compute_signature(rgb: ImageArray) -> ImageArray:
    step = max(1, min(rgb.shape[:2]) // 96)
    return np.asarray(cv2.resize(rgb[::step, ::step], _SIGNATURE_SIZE, interpolation=cv2.INTER_AREA), np.uint8).ravel()


def _matches_any_frame(signature: ImageArray, frames: list[QueuedFrame]) -> bool:
    content = b"".join(base64.b64decode(frame.signature) for frame in frames)
    signatures = np.frombuffer(content, np.uint8).reshape(-1, len(signature)).astype(np.float32)
    gains = ((signature.mean() + 1) / (signatures.mean(axis=1, keepdims=True) + 1)).clip(*_EXPOSURE_RANGE)
    return bool((np.abs(signatures * gains - signature).max(axis=1) < MIN_PATCH_DIFFERENCE).any())


def _to_predicted_boxes(detections: Detections) -> list[PredictedBox]:
    normalized_boxes = detections.boxes / np.array([detections.width, detections.height] * 2)
    rows = zip(detections.labels.tolist(), detections.scores.tolist(), normalized_boxes.tolist(), strict=True)
    return [{"label": CLASSES[label], "score": score, "box": box} for label, score, box in rows]


def _select_frame_to_evict(frames: list[QueuedFrame]) -> QueuedFrame:
    counts = Counter((frame.camera, frame.reason) for frame in frames)
    return max(frames, key=lambda frame: (frame.reason not in _OPERATOR_REASONS, counts[frame.camera, frame.reason]))
