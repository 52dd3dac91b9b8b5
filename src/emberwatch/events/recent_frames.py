"""Each camera's last few minutes as sparse JPEG files, from which an operator can report a missed fire."""

import hashlib
import math
import shutil
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from emberwatch.utils.clock import Clock, format_timestamp

FRAME_INTERVAL_S = 10.0
FRAMES_PER_CAMERA = 30


class RecentFrame(TypedDict):
    frame: str
    at: str


class RecentFrames:
    """Files are named by their Unix time in milliseconds, which is also the frame's id."""

    def __init__(self, directory: Path, clock: Clock) -> None:
        self._directory, self._clock = directory, clock
        self._saved_s: dict[str, float] = {}
        self._paths: dict[str, deque[Path]] = {}  # in order of arrival, which a clock step cannot disturb

    def add_frame(self, camera: str, jpeg: bytes) -> None:
        """Save `jpeg`, unless the camera's previous frame is under `FRAME_INTERVAL_S` old or the disk is full."""
        if self._clock.monotonic() - self._saved_s.get(camera, -math.inf) < FRAME_INTERVAL_S:
            return
        self._saved_s[camera] = self._clock.monotonic()
        directory = self._get_directory(camera)
        with suppress(OSError):
            directory.mkdir(parents=True, exist_ok=True)
            if camera not in self._paths:
                self._paths[camera] = deque(self._list_paths(camera))
            paths, partial_path = self._paths[camera], directory / "partial"
            partial_path.write_bytes(jpeg)
            paths.append(partial_path.replace(directory / f"{self._clock.time() * 1000:014.0f}.jpg"))
            while len(paths) > FRAMES_PER_CAMERA:
                paths.popleft().unlink(missing_ok=True)

    def list_frames(self, camera: str) -> list[RecentFrame]:
        """List the camera's frames, oldest first."""
        return [
            {"frame": path.stem, "at": format_timestamp(int(path.stem) / 1000)} for path in self._list_paths(camera)
        ]

    def read_frame(self, camera: str, frame_id: str) -> bytes | None:
        with suppress(OSError):
            if frame_id.isdecimal():
                return (self._get_directory(camera) / f"{frame_id}.jpg").read_bytes()
        return None

    def delete_frames(self, camera: str) -> None:
        self._saved_s.pop(camera, None)
        self._paths.pop(camera, None)
        shutil.rmtree(self._get_directory(camera), ignore_errors=True)

    def _list_paths(self, camera: str) -> list[Path]:
        return sorted(path for path in self._get_directory(camera).glob("*.jpg") if path.stem.isdecimal())

    def _get_directory(self, camera: str) -> Path:
        return self._directory / hashlib.sha256(camera.encode()).hexdigest()[:16]
