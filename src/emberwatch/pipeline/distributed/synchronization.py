"""Data exchange between a run and the workers that train its variants.

A commit carries the settings and scripts, the DVC remote the data, and DVC's run cache the results. So the run restores
a worker's outputs as DVC does for any stage whose inputs it has seen.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from emberwatch.errors import EmberwatchError
from emberwatch.pipeline.stage_execution import PIPELINE_FILE
from emberwatch.utils.files import hash_bytes
from emberwatch.workspace import git
from emberwatch.workspace.dvc import open_dvc_repository
from emberwatch.workspace.layout import DATA_FILE, PARAMS
from emberwatch.workspace.lock import lock_workspace
from emberwatch.workspace.scaffold import link_installation
from emberwatch.workspace.stage_dependencies import find_library_dependencies

JOB_STAGES = ("train", "evaluate", "fuse", "export")
"""The stages that a worker runs. The run itself registers, so that one machine times every variant."""


def list_job_stages(variant: str) -> list[str]:
    return [f"{stage}@{variant}" for stage in JOB_STAGES]


def require_remote(workspace: Path) -> None:
    with open_dvc_repository(workspace) as repository:
        if not repository.config.load_one("repo").get("core", {}).get("remote"):
            hint = "Add one with `dvc remote add --default shared URL`, or set scale.work_pool to null."
            raise EmberwatchError(f"scale.work_pool in {PARAMS} needs a DVC remote that the workers share. {hint}")


def publish_job_inputs(workspace: Path) -> dict[str, str]:
    """Push the workspace's present state. Return the parameters `commit` and `release` of `check_out_job`."""
    commit = git.commit_snapshot(workspace)
    git.publish_snapshot(workspace, commit)
    push_outputs(workspace)
    return {"commit": commit, "release": _hash_job_code(workspace)}


@contextmanager
def check_out_job(clone: Path, variant: str, commit: str, release: str) -> Iterator[None]:
    """Check out `commit` in a worker's `clone`, pull the inputs of `variant`, and push the block's outputs."""
    with lock_workspace(clone):
        git.check_out_snapshot(clone, commit)
        if _hash_job_code(clone) != release:
            raise EmberwatchError("The worker and the run have different releases of Emberwatch. Install the same one.")
        link_installation(clone)
        inputs = [f"{PIPELINE_FILE}:{stage}" for stage in ("split", f"start@{variant}", f"anchors@{variant}")]
        with open_dvc_repository(clone) as repository:
            repository.pull([str(DATA_FILE), *inputs], force=True)
        yield
        push_outputs(clone)


def push_outputs(workspace: Path) -> None:
    with open_dvc_repository(workspace) as repository:
        repository.push(run_cache=True)


def _hash_job_code(workspace: Path) -> str:
    """Identify the library code of `JOB_STAGES`. DVC would not restore a result of any other code."""
    files = find_library_dependencies(workspace / "stages" / f"{stage}.py" for stage in JOB_STAGES)
    return hash_bytes(b"".join(path.read_bytes() for path in sorted(files)))
