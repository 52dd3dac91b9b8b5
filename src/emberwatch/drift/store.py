"""The baselines and drift status of each camera on disk, one file per camera, readable from any process."""

import hashlib
import io
import json
import logging
import re
import zipfile
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from emberwatch.drift.status import DriftStatus
from emberwatch.drift.window import FrameSample, SampleWindow
from emberwatch.errors import EmberwatchError
from emberwatch.images import ImageArray
from emberwatch.utils.files import write_atomically
from emberwatch.utils.format_version import check_format_version
from emberwatch.utils.urls import redact_credentials

FORMAT_VERSION = 1
DRIFT_DIRECTORY = "drift"
logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class DriftRecord:
    camera: str
    status: DriftStatus
    baselines: list[SampleWindow]
    last_image: ImageArray
    """The image of the last window."""
    saved_at: str = ""


def make_file_stem(camera: str) -> str:
    """Return a name that is safe in any path, with a hash that distinguishes names whose characters were replaced."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", camera).strip("-")[:40] or "camera"
    return f"{readable}-{hashlib.sha256(camera.encode(errors='replace')).hexdigest()[:6]}"


def get_record_path(state_directory: Path, camera: str) -> Path:
    return state_directory / DRIFT_DIRECTORY / f"{make_file_stem(camera)}.npz"


def save_record(state_directory: Path, record: DriftRecord) -> None:
    header = {
        "format_version": FORMAT_VERSION,
        "camera": record.camera,
        "saved": datetime.now(UTC).isoformat(timespec="seconds"),
        "status": record.status.to_dict(),
        "baselines": [_serialize_baseline(baseline) for baseline in record.baselines],
    }
    stream = io.BytesIO()
    images = np.stack([record.last_image, *(baseline.summary.image for baseline in record.baselines)])
    np.savez(stream, header=np.frombuffer(json.dumps(header).encode(), np.uint8), pictures=images)
    write_atomically(get_record_path(state_directory, record.camera), stream.getvalue())


def load_record(path: Path) -> DriftRecord | None:
    """Return None for a missing or damaged file: the camera then learns new baselines and stays monitored."""
    try:
        with np.load(path) as stored:
            header = json.loads(stored["header"].tobytes())
            check_format_version(path, header["format_version"], FORMAT_VERSION)
            last_image, *images = stored["pictures"]
        baselines = [
            _deserialize_baseline(image, fields) for image, fields in zip(images, header["baselines"], strict=True)
        ]
        status = DriftStatus.from_dict(header["status"])
        return DriftRecord(header["camera"], status, baselines, last_image, header["saved"])
    except FileNotFoundError:
        return None
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        logger.warning("%s cannot be read (%s). Its camera learns new baselines.", path, error)
        return None


def list_records(state_directory: Path) -> list[DriftRecord]:
    return [
        record for path in sorted((state_directory / DRIFT_DIRECTORY).glob("*.npz")) if (record := load_record(path))
    ]


def read_camera_statuses(state_directory: Path) -> dict[str, DriftStatus]:
    return {record.camera: record.status for record in list_records(state_directory)}


def request_accept(state_directory: Path, camera: str) -> None:
    """Ask the process that watches `camera`, now or later, to learn its current view as a baseline."""
    path = get_record_path(state_directory, camera)
    if not path.exists():
        camera_names = ", ".join(read_camera_statuses(state_directory)) or "none"
        raise EmberwatchError(
            f"{state_directory} has no camera named {redact_credentials(camera)!r}. Its cameras are: {camera_names}."
        )
    path.with_suffix(".accept").touch()


def consume_accept_request(state_directory: Path, camera: str) -> bool:
    try:
        get_record_path(state_directory, camera).with_suffix(".accept").unlink()
    except OSError:
        return False
    return True


def _serialize_baseline(baseline: SampleWindow) -> dict[str, Any]:
    summary = baseline.summary
    return {
        "width": summary.frame_width,
        "score": summary.max_score,
        "model": summary.model,
        "features": summary.features.tolist(),
        "steadiness": baseline.statistics.stability.tolist(),
    }


def _deserialize_baseline(image: ImageArray, fields: dict[str, Any]) -> SampleWindow:
    features, stability = (np.array(fields[name], np.float32) for name in ("features", "steadiness"))
    return SampleWindow(
        FrameSample(image, fields["width"], features, fields["score"], fields["model"], False), stability
    )
