"""Reconciliation of a workspace with changes that were made in its registry between runs."""

import os
from pathlib import Path

from emberwatch.workspace.config import load_config
from emberwatch.workspace.params_file import update_params


def synchronize_champion(workspace: Path) -> None:
    """Install the model that the `champion` alias names, and complete an interrupted rollback."""
    settings = load_config(workspace).registry
    if os.environ.get("MLFLOW_TRACKING_URI") or settings.tracking_uri or (workspace / "mlflow.db").exists():
        from emberwatch.registry.champion import sync_champion
        from emberwatch.registry.client import Registry

        sync_champion(Registry(settings, workspace))


def replace_rolled_back_start_weights(workspace: Path) -> bool:
    """If `train.start_from` names a version that was rolled back, change it to the champion and return True."""
    config = load_config(workspace)
    if not config.train.start_from.startswith(("models:/", "runs:/")):
        return False
    from emberwatch.registry.champion import replace_rolled_back_start
    from emberwatch.registry.client import Registry

    start_from = replace_rolled_back_start(Registry(config.registry, workspace), config.train.start_from)
    if start_from == config.train.start_from:
        return False
    print(f"{config.train.start_from} was rolled back, so train.start_from is now {start_from}.", flush=True)
    update_params(workspace, [f"train.start_from={start_from}"])
    return True
