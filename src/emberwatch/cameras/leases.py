"""File locks by which the processes that share a state directory analyse each camera once.

The operating system releases the locks of a process that dies, and another process then takes its cameras over.
"""

from collections.abc import Iterable
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from emberwatch.utils.files import hash_bytes

_ANY_CAMERA = ""
"""Claimed together with any camera, so that a process with many leases usually has one lock to probe."""


class CameraLeases:
    """A process `has_priority` if it is `watch`, whose command line may name receivers that `serve` does not know.

    While such a process waits for a lease it locks a claim, on which a process without priority gives that lease up.
    """

    def __init__(self, state_directory: Path, has_priority: bool) -> None:
        self._directory, self._has_priority = state_directory / "locks", has_priority
        self._locks: dict[tuple[str, str], BaseFileLock] = {}
        self._claimed_names: set[str] = set()
        self.names: set[str] = set()
        """The cameras that this process may analyse."""

    def acquire_leases(self, names: Iterable[str]) -> None:
        """Lease those of `names` that are free. Call `release_unused` once the other cameras are stopped."""
        requested = set(names)
        if not self._has_priority and requested and self._is_claimed(_ANY_CAMERA):
            requested = {name for name in requested if not self._is_claimed(name)}
        self.names = {name for name in requested if self._try_lock(name, "lease")}
        if self._has_priority:
            self._claimed_names = (requested - self.names) | {_ANY_CAMERA} if requested != self.names else set()
            for name in self._claimed_names:
                self._try_lock(name, "claim")

    def release_unused(self) -> None:
        for name, kind in list(self._locks):
            if name not in (self.names if kind == "lease" else self._claimed_names):
                self._locks.pop((name, kind)).release()

    def close(self) -> None:
        self.acquire_leases([])
        self.release_unused()

    def _is_claimed(self, name: str) -> bool:
        is_free = self._try_lock(name, "claim")
        if lock := self._locks.pop((name, "claim"), None):
            lock.release()
        return not is_free

    def _try_lock(self, name: str, kind: str) -> bool:
        if (name, kind) not in self._locks:
            lock = FileLock(self._directory / f"{hash_bytes(name.encode())}.{kind}", thread_local=False)
            try:
                lock.acquire(blocking=False)
            except Timeout:
                return False
            except OSError:  # on a full or read-only disk, analysing a camera twice is better than not at all
                return True
            self._locks[name, kind] = lock
        return True
