import shutil
import subprocess
import sys

import pytest

from emberwatch.pipeline.stage_execution import is_stage_stale, reproduce_stage
from emberwatch.utils.processes import PARENT_PID_ENV
from emberwatch.workspace.data_versioning import data_transaction
from emberwatch.workspace.dvc import open_dvc_repository
from emberwatch.workspace.git import commit_snapshot
from emberwatch.workspace.scaffold import link_installation

pytestmark = pytest.mark.slow

LOCKING_STAGE = """
import subprocess, sys
holder = "import dvc.lock, time; lock = dvc.lock.Lock('.dvc/tmp/lock'); lock.lock(); print(flush=True); time.sleep(5)"
subprocess.Popen([sys.executable, "-c", holder], stdout=subprocess.PIPE).stdout.readline()
open("weights", "w").write("trained")
"""


def test_stage_result_survives_a_concurrent_dvc_command(workspace, monkeypatch):
    monkeypatch.setenv(PARENT_PID_ENV, "")  # reproduce_stage sets it
    (workspace / "train.py").write_text(LOCKING_STAGE)
    (workspace / "dvc.yaml").write_text("stages: {train: {cmd: .emberwatch/python train.py, outs: [weights]}}")
    reproduce_stage(workspace, "train")
    assert not is_stage_stale(workspace, "train")


def test_push_and_gc_of_all_commits_keep_the_data_of_every_snapshot(workspace, tmp_path):
    def list_stored_labels(directory):
        contents = {path.read_bytes() for path in directory.rglob("*") if path.is_file()}
        return contents & {b"first", b"second", b"third"}

    for label in ("first", "second", "third"):
        with data_transaction(workspace) as data_directory:
            (data_directory / "yard").mkdir(parents=True, exist_ok=True)
            (data_directory / "yard/1.txt").write_text(label)
        if label != "third":
            commit_snapshot(workspace)
        if label == "first":  # 0.2.0 created no tags
            shutil.rmtree(workspace / ".git/refs/tags/emberwatch")
            link_installation(workspace)
            assert any((workspace / ".git/refs/tags/emberwatch").iterdir())
    # DVC reads the remotes of each commit from that commit, and from the local configuration.
    with open_dvc_repository(workspace) as repository, repository.config.edit("local") as config:
        config["remote"]["backup"] = {"url": str(tmp_path / "backup")}
        config["core"]["remote"] = "backup"
    for command in (["gc", "-A", "--force"], ["push", "-A"]):
        subprocess.run([sys.executable, "-m", "dvc", "--quiet", *command], cwd=workspace, check=True)
    assert list_stored_labels(workspace / ".dvc/cache") == {b"first", b"second", b"third"}
    assert list_stored_labels(tmp_path / "backup") == {b"first", b"second", b"third"}
