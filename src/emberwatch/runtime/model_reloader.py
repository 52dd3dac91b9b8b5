"""Hot reloading of the served model when its file changes."""

import logging
import threading
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from emberwatch.runtime.detector import Detector

POLL_INTERVAL_S = 0.5

log = logging.getLogger(__name__)


class ModelReloader:
    """Follows the file that `get_path` names. A request reads `detector` once, and keeps that one to its end."""

    def __init__(self, get_path: Callable[[], Path], size: int | None) -> None:
        self._get_path, self._size = get_path, size
        self._file_signature = _read_file_signature(get_path())
        self.detector = load_model(get_path(), size)
        self.loaded_at = datetime.now(UTC)
        self.error: str | None = None
        """Why the current file could not be loaded."""
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._poll_file, name="model", daemon=True)
        self._thread.start()

    def reload_if_changed(self) -> None:
        """Load the file if it has changed and is usable."""
        path = self._get_path()
        if (signature := _read_file_signature(path)) == self._file_signature:
            return
        self._file_signature = signature
        try:
            detector = load_model(path, self._size)
            if (detector.size, detector.info.multiple) == (self.detector.size, self.detector.info.multiple):
                detector.prepare_to_replace(self.detector)
        except Exception as error:  # whatever is wrong with the new model, the cameras stay watched
            self.error = str(error)
            log.error("Model %s stays in use. %s", self.detector.version, error)
        else:
            self.detector, self.loaded_at, self.error = detector, datetime.now(UTC), None
            log.info("Model %s from %s is now in use.", detector.version, path)

    def to_dict(self) -> dict[str, Any]:
        detector = self.detector
        details = {"precision": detector.info.precision, "size": detector.size, "engine": detector.engine}
        details |= {"thresholds": detector.info.thresholds, "loaded_at": self.loaded_at.isoformat(timespec="seconds")}
        return describe_model(detector) | details | {"error": self.error}

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def _poll_file(self) -> None:
        while not self._closed.wait(POLL_INTERVAL_S):
            self.reload_if_changed()


def load_model(path: Path, size: int | None) -> Detector:
    """Load a detector and run it once. It uses one core a call, since requests run in parallel."""
    detector = Detector(path, size, threads=1)
    detector.detect(np.zeros((9, 16, 3), np.uint8), channels="rgb")
    return detector


def describe_model(detector: Detector) -> dict[str, str]:
    """Return the fields that trace a response to the run, the code and the data that made its model."""
    lineage = {name: getattr(detector.info, name) for name in ("variant", "run_id", "commit", "data_version")}
    return {"version": detector.version, **lineage}


def _read_file_signature(path: Path) -> tuple[object, ...]:
    try:
        status = path.stat()
    except OSError:
        return (path,)
    return path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
