"""Restoration of the workspace that produced a registered model."""

import shutil
import subprocess
import sys
from pathlib import Path

from emberwatch.errors import EmberwatchError
from emberwatch.registry.artifacts import START_ARTIFACT_DIRECTORY, WEIGHTS_SUFFIX, copy_weights, download_artifacts
from emberwatch.registry.client import Registry, translate_errors
from emberwatch.registry.lineage import Lineage
from emberwatch.workspace.config import load_config
from emberwatch.workspace.dvc import open_dvc_repository
from emberwatch.workspace.git import clone_at_commit
from emberwatch.workspace.layout import DATA_FILE
from emberwatch.workspace.params_file import update_params

RESTORED_START_WEIGHTS = Path(f"start{WEIGHTS_SUFFIX}")


@translate_errors()
def restore_workspace(registry: Registry, lineage: Lineage, directory: Path) -> None:
    """Create in `directory` a workspace with the code, settings, data and starting weights of the model's run.

    It registers under a name of its own, so that a rebuild never replaces a champion on a shared server, and it
    uses no other machine.
    """
    if directory.exists() and any(directory.iterdir()):
        raise EmberwatchError(f"{directory} is not empty. Choose a new directory.")
    clone_at_commit(registry.workspace, lineage.commit, directory)
    name = load_config(directory).registry.name
    assignments = [f"registry.name={name}-rebuild", f"variants=[{lineage.variant}]", "train.start_from=scratch"]
    assignments += ["scale.work_pool=null", "scale.torchrun=null"]
    if registry.client.list_artifacts(lineage.run_id, START_ARTIFACT_DIRECTORY):
        start_model = download_artifacts(registry, lineage.run_id, START_ARTIFACT_DIRECTORY)
        copy_weights(start_model.with_suffix(WEIGHTS_SUFFIX), directory / RESTORED_START_WEIGHTS)
        if start_model.exists():  # its thresholds and verifier head are inputs too
            shutil.copyfile(start_model, directory / RESTORED_START_WEIGHTS.with_suffix(start_model.suffix))
        assignments.append(f"train.start_from={RESTORED_START_WEIGHTS}")
    update_params(directory, assignments)
    _check_out_data(registry.workspace, directory)


def _check_out_data(workspace: Path, directory: Path) -> None:
    """Use the workspace's DVC cache for the data only, so that no stage is restored from its run cache."""
    with open_dvc_repository(workspace) as repository:
        cache = repository.cache.local_cache_dir
    try:
        for command in (["cache", "dir", "--local", cache], ["checkout", str(DATA_FILE)]):
            subprocess.run([sys.executable, "-m", "dvc", *command], cwd=directory, check=True, capture_output=True)
    except subprocess.CalledProcessError:
        hint = f"Fetch it with `dvc pull {DATA_FILE}` in {directory}, which is otherwise ready."
        raise EmberwatchError(f"That version of the data is no longer in {cache}. {hint}") from None
    finally:
        (directory / ".dvc" / "config.local").unlink(missing_ok=True)
