"""A Prefect worker that trains variants in a clone of its own."""

import asyncio
import os
from contextlib import chdir
from pathlib import Path

from emberwatch.errors import EmberwatchError
from emberwatch.paths import STATE_DIRECTORY, find_workspace
from emberwatch.pipeline.prefect_server import require_shared_server
from emberwatch.utils.processes import PARENT_PID_ENV
from emberwatch.workspace import git
from emberwatch.workspace.scaffold import link_installation

WORKER_MARKER_FILE = STATE_DIRECTORY / "worker"
"""Each job overwrites the files of a clone, so only a clone that was created for a worker may be used."""


def run_worker(pool: str, origin: str, clone: Path) -> None:
    """Run until interrupted, one variant at a time, since a training can use every core."""
    require_shared_server()
    _prepare_clone(origin, clone)
    os.environ[PARENT_PID_ENV] = str(os.getpid())
    os.environ.setdefault("PREFECT_WORKER_QUERY_SECONDS", "3")
    from prefect.workers.process import ProcessWorker

    print(f"Serving the work pool {pool} in {clone}. Press Ctrl-C to stop.", flush=True)
    with chdir(clone):
        asyncio.run(ProcessWorker(pool, limit=1).start())


def _prepare_clone(origin: str, clone: Path) -> None:
    if not (clone / WORKER_MARKER_FILE).exists():
        if clone.exists() and any(clone.iterdir()):
            raise EmberwatchError(f"{clone} is not empty, and a worker would overwrite its files. Use a new directory.")
        git.clone_repository(origin, clone)
        if find_workspace(clone) != clone:
            raise EmberwatchError(f"The repository in {clone} is not a workspace. Remove it, and give a workspace URL.")
        (clone / STATE_DIRECTORY).mkdir(exist_ok=True)
        (clone / WORKER_MARKER_FILE).touch()
    git.set_origin(clone, origin)
    link_installation(clone)
