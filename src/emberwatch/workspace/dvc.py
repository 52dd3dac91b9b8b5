"""Access to DVC's Python API."""

import logging
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

from emberwatch.errors import EmberwatchError


@contextmanager
def open_dvc_repository(workspace: Path) -> Iterator[Any]:
    """Yield the workspace's `dvc.repo.Repo`, with DVC's log silenced and its errors raised as `EmberwatchError`.

    Operations wait for DVC's lock, as with `dvc --wait-for-lock`. By default DVC gives up after three seconds, and a
    `dvc push` that is running when training ends would discard the result.
    """
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    for name in ("dvc", "dvc_data", "dvc_objects"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        with chdir(workspace), Repo(_wait_for_lock=True) as repository:
            yield repository
    except DvcException as error:
        reason = f": {error.__cause__}" if error.__cause__ else ""
        raise EmberwatchError(f"DVC failed in {workspace}: {error}{reason}") from error
