"""One writer at a time in a workspace."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from emberwatch.errors import EmberwatchError
from emberwatch.paths import STATE_DIRECTORY


class WorkspaceLockedError(EmberwatchError):
    """Another process is running the pipeline or changing the data."""


@contextmanager
def lock_workspace(workspace: Path) -> Iterator[None]:
    """Hold the workspace's lock, which is reentrant within a process and is released when that process exits."""
    lock = FileLock(
        workspace.resolve() / STATE_DIRECTORY / "workspace.lock", timeout=0, thread_local=False, is_singleton=True
    )
    try:
        lock.acquire()
    except Timeout:
        raise WorkspaceLockedError(
            f"{workspace} is locked by another run or data change. Retry when it has ended."
        ) from None
    try:
        yield
    finally:
        lock.release()
