"""Querying DVC for the stages of a workspace, and running them one at a time."""

import os
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import chain
from pathlib import Path
from typing import Any

import psutil

from emberwatch.errors import EmberwatchError
from emberwatch.pipeline.stage_entrypoint import STAGE_MESSAGE_FILE
from emberwatch.utils.processes import PARENT_PID_ENV, kill_process_tree
from emberwatch.workspace.dvc import open_dvc_repository

PIPELINE_FILE = "dvc.yaml"


class StageCrashedError(EmberwatchError):
    """A stage exited without an error message, so a retry may succeed."""


def sort_stages(workspace: Path) -> dict[str, list[str]]:
    """Map each stage to its upstream stages, in the topological order that is closest to that of `dvc.yaml`."""
    upstream_names = {}
    with open_dvc_repository(workspace) as repository:
        stages = list(repository.stage.load_file(PIPELINE_FILE))
        for stage in stages:
            dependencies = repository.index.graph.successors(stage)
            upstream_names[stage.name] = [dependency.name for dependency in dependencies if dependency in stages]
    sorted_stages: dict[str, list[str]] = {}
    while upstream_names:
        name = next(name for name, upstream in upstream_names.items() if set(upstream) <= sorted_stages.keys())
        sorted_stages[name] = upstream_names.pop(name)
    return sorted_stages


def find_stage_changes(workspace: Path) -> dict[str, set[str]]:
    """Map each stale stage to the paths of its changed inputs and outputs, and to any other reason that DVC gives."""
    with open_dvc_repository(workspace) as repository:
        status = repository.status([PIPELINE_FILE])
    changes: dict[str, set[str]] = {}
    for stage_name, reasons in status.items():
        for reason in reasons:
            paths = [reason] if isinstance(reason, str) else chain.from_iterable(reason.values())
            changes.setdefault(stage_name, set()).update(paths)
    return changes


def is_stage_stale(workspace: Path, stage_name: str) -> bool:
    with open_dvc_repository(workspace) as repository:
        return bool(repository.status([f"{PIPELINE_FILE}:{stage_name}"]))


def reproduce_stage(workspace: Path, stage_name: str, pull: bool = False) -> str:
    """Run one stage and return its summary.

    DVC restores the outputs from its run cache if it has seen the same inputs, or with `pull` if its remote has.
    """
    from dvc.exceptions import ReproductionError
    from dvc.stage.exceptions import StageCmdFailedError

    message_file = workspace / STAGE_MESSAGE_FILE
    message_file.unlink(missing_ok=True)
    os.environ[PARENT_PID_ENV] = str(os.getpid())
    with open_dvc_repository(workspace) as repository:
        try:
            _reproduce_interruptibly(repository, stage_name, pull)
        except ReproductionError as error:
            if not isinstance(error.__cause__, StageCmdFailedError):
                raise
            if message_file.exists():
                raise EmberwatchError(f"{stage_name} failed: {message_file.read_text('utf-8')}") from None
            raise StageCrashedError(f"{stage_name} crashed: {error.__cause__}.") from None
    return message_file.read_text("utf-8") if message_file.exists() else "restored from DVC's cache"


def _reproduce_interruptibly(repository: Any, stage_name: str, pull: bool) -> None:
    """Run DVC in a worker thread, because in the main thread it ignores Ctrl-C while a command runs."""
    unrelated_children = set(psutil.Process().children())
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(repository.reproduce, f"{PIPELINE_FILE}:{stage_name}", single_item=True, pull=pull)
        try:
            future.exception()
        finally:
            while not future.done():
                for child in set(psutil.Process().children()) - unrelated_children:
                    kill_process_tree(child)
                wait([future], timeout=0.2)
    future.result()
