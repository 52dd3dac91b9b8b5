import shutil
from dataclasses import replace

import pytest

from emberwatch.registry.client import DATABASE_FILE, Registry
from emberwatch.registry.lineage import trace_lineage
from emberwatch.registry.run_logging import register_candidate
from emberwatch.workspace.config import load_config
from emberwatch.workspace.data_versioning import data_transaction, read_data_version
from emberwatch.workspace.git import commit_snapshot
from emberwatch.workspace.params_file import update_params
from emberwatch.workspace.restore import restore_workspace
from emberwatch.workspace.scaffold import create_workspace

pytestmark = pytest.mark.slow


def write_data(workspace, text):
    with data_transaction(workspace) as data:
        (data / "site").mkdir(parents=True, exist_ok=True)
        (data / "site" / "labels.txt").write_text(text)


def test_restored_workspace_matches_its_run(tmp_path, populated_workspace, make_candidate, scenes, shipped):
    workspace, rebuilt = tmp_path / "my site", tmp_path / "again"
    create_workspace(workspace)
    shutil.copy(populated_workspace / DATABASE_FILE, workspace)
    registry = Registry(update_params(workspace, ["train.epochs=7"]).registry, workspace)
    write_data(workspace, "then")
    trained = make_candidate(shipped.with_suffix(".safetensors"), commit_snapshot(workspace), variant="ember")
    registered = register_candidate(
        registry, replace(trained, data_version=read_data_version(workspace)), [], scenes[:3]
    )
    update_params(workspace, ["train.epochs=9"])
    write_data(workspace, "now, and more")

    lineage = trace_lineage(registry, registered.file_version)
    restore_workspace(registry, lineage, rebuilt)
    config = load_config(rebuilt)
    assert (config.train.epochs, config.registry.name) == (7, "emberwatch-rebuild")
    assert (rebuilt / config.train.start_from).read_text() == "shipped"
    assert (rebuilt / "data/site/labels.txt").read_text() == "then" and read_data_version(
        rebuilt
    ) == lineage.data_version
    assert (workspace / "data/site/labels.txt").read_text() == "now, and more"
