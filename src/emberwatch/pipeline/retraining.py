"""Whether a scheduled retraining has work, and which weights it starts from."""

from pathlib import Path

from emberwatch.pipeline.run_result import read_run_result
from emberwatch.pipeline.verdict_refit import is_refit_current, read_refit_result
from emberwatch.workspace.config import load_config
from emberwatch.workspace.data_versioning import read_data_version, synchronize_data
from emberwatch.workspace.layout import is_demo, list_source_names


def has_new_data(workspace: Path) -> bool:
    """Compare the data with that of the last complete run or refit, so that a killed run is resumed."""
    synchronize_data(workspace)
    if read_refit_result(workspace):
        return not is_refit_current(workspace)
    if not list_source_names(workspace) or is_demo(workspace):
        return False
    result = read_run_result(workspace)
    return result is None or result["data_version"] != read_data_version(workspace)


def get_champion_uri(workspace: Path) -> str:
    """Return a `train.start_from` that names the champion by its version, so that the run can be repeated later."""
    from emberwatch.registry.client import Registry

    registry = Registry(load_config(workspace).registry, workspace)
    champion = registry.get_champion()
    return f"models:/{registry.name}/{champion.version}" if champion else "shipped"
