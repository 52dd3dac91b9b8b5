import subprocess

import pytest

from emberwatch.errors import EmberwatchError
from emberwatch.paths import TEMPLATE_DIRECTORY, find_workspace
from emberwatch.workspace.git import commit_snapshot
from emberwatch.workspace.layout import PARAMS
from emberwatch.workspace.scaffold import create_workspace


def run_git(directory, *arguments):
    return subprocess.check_output(["git", "-C", directory, *arguments], text=True).strip()


def test_new_workspace_is_committed(workspace):
    assert find_workspace(workspace / "stages") == workspace
    assert run_git(workspace, "status", "--porcelain") == "?? cameras.yaml"
    assert run_git(workspace, "show", "HEAD:dvc.yaml") == (TEMPLATE_DIRECTORY / "dvc.yaml").read_text().strip()


def test_second_init_keeps_settings(workspace):
    (workspace / PARAMS).write_text("train: {epochs: 3}\n")
    (workspace / "cameras.yaml").write_text("cameras: {yard: }\n")
    assert not create_workspace(workspace)
    assert (workspace / "cameras.yaml").read_text() == "cameras: {yard: }\n"
    assert (workspace / PARAMS).read_text() == "train: {epochs: 3}\n"


def test_existing_files_are_kept(workspace, tmp_path):
    directory = tmp_path / "notes"
    run_git(tmp_path, "init", "--quiet", directory)
    (directory / ".gitignore").write_text("*.log")
    (directory / "plan.txt").write_text("mine")
    run_git(directory, "add", "plan.txt")
    assert create_workspace(directory)
    assert run_git(directory, "check-ignore", "a.log", "mlflow.db").split() == ["a.log", "mlflow.db"]
    assert run_git(directory, "status", "--porcelain") == "A  plan.txt\n?? cameras.yaml"


def test_name_conflict_is_refused(tmp_path):
    (tmp_path / PARAMS).write_text("theirs")
    with pytest.raises(EmberwatchError, match=r"params\.yaml exists"):
        create_workspace(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [PARAMS]


def test_snapshot_includes_scripts_that_an_upgrade_added(workspace):
    run_git(workspace, "rm", "--quiet", "--cached", "stages/verifier.py")
    run_git(workspace, "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "An older release")
    assert run_git(workspace, "diff", "--name-only", "HEAD", commit_snapshot(workspace)) == "stages/verifier.py"


def test_snapshot_excludes_untracked_files_and_moves_no_branch(workspace):
    head = run_git(workspace, "rev-parse", "HEAD")
    assert commit_snapshot(workspace) == head
    for name in (PARAMS, "dvc.lock", "cameras.yaml"):
        (workspace / name).write_text("changed")
    status = run_git(workspace, "status", "--porcelain")
    commit = commit_snapshot(workspace)
    run_git(workspace, "gc", "--quiet", "--prune=now")
    assert run_git(workspace, "diff", "--name-only", head, commit).split() == ["dvc.lock", PARAMS]
    assert (run_git(workspace, "rev-parse", "HEAD"), run_git(workspace, "status", "--porcelain")) == (head, status)
