"""Which of the processes that share a state directory are running.

Each process holds a file lock, which the kernel releases when it dies, and renews a heartbeat file, which reveals a
hang. Heartbeats use the monotonic clock, so a step of the wall clock changes nothing. They are kept outside
`cameras.db`, so that a locked database does not make a healthy process look dead.
"""

import math
import threading
import uuid
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from emberwatch.utils.clock import Clock

UNATTENDED_S = 9.0
RENEW_INTERVAL_S = 0.5


class ProcessRegistry:
    def __init__(self, directory: Path, clock: Clock) -> None:
        self.process_id = uuid.uuid4().hex[:16]
        self._directory, self._clock = directory, clock
        self._lock = threading.Lock()
        self._file_lock = self._create_file_lock(self.process_id)
        self._renewed_s = -math.inf
        self._is_closed = False

    def renew_heartbeat(self) -> None:
        now_s = self._clock.monotonic()
        with self._lock, suppress(OSError):
            if self._is_closed or now_s - self._renewed_s < RENEW_INTERVAL_S:
                return
            self._renewed_s = now_s
            path = self._directory / f"{self.process_id}.heartbeat"
            if not path.exists():
                self._register_process()
                path.touch()
            # Overwritten in place at a fixed length, which succeeds on a full disk.
            with path.open("r+") as stream:
                stream.write(f"{self._clock.boot_id} {now_s:020.3f}")

    def is_alive(self, process_id: str | None) -> bool:
        """Return True if the process is running and has renewed its heartbeat within `UNATTENDED_S`."""
        if process_id == self.process_id:
            return self._clock.monotonic() - self._renewed_s <= UNATTENDED_S
        try:
            boot_id, renewed_s = (self._directory / f"{process_id}.heartbeat").read_text().split()
            is_recent = abs(self._clock.monotonic() - float(renewed_s)) <= UNATTENDED_S
        except (OSError, ValueError):
            return False
        return boot_id == self._clock.boot_id and is_recent and self._is_locked(str(process_id))

    def close(self) -> None:
        with self._lock, suppress(OSError):
            self._is_closed = True
            self._file_lock.release(force=True)
            self._delete_files(self.process_id)

    def _register_process(self) -> None:
        self._directory.mkdir(parents=True, exist_ok=True)
        self._file_lock.release(force=True)
        self._file_lock.acquire()
        for path in self._directory.glob("*.heartbeat"):
            if not self._is_locked(path.stem):
                self._delete_files(path.stem)

    def _is_locked(self, process_id: str) -> bool:
        try:
            with self._create_file_lock(process_id):
                return False
        except (Timeout, PermissionError):  # another user's lock cannot be tested; its heartbeat decides
            return True
        except OSError:
            return False

    def _create_file_lock(self, process_id: str) -> FileLock:
        return FileLock(self._directory / f"{process_id}.lock", timeout=0, thread_local=False)

    def _delete_files(self, process_id: str) -> None:
        for suffix in ("heartbeat", "lock"):
            (self._directory / f"{process_id}.{suffix}").unlink(missing_ok=True)
