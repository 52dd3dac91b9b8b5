"""The git operations of a workspace. They work without a configured git identity."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from emberwatch.errors import EmberwatchError
from emberwatch.workspace.layout import DATA_FILE, SPLIT_RECORD
from emberwatch.workspace.upgrade import read_packaged_files

DEFAULT_GIT_IDENTITY = {"user.name": "Emberwatch", "user.email": "emberwatch@localhost"}
SNAPSHOT_REF_PREFIX = "refs/emberwatch/"
SNAPSHOT_TAG_PREFIX = "refs/tags/emberwatch/"
DVC_RECORDS = (str(DATA_FILE), "dvc.lock", str(SPLIT_RECORD))


def commit_files(workspace: Path, names: Sequence[str], message: str) -> None:
    """Commit only the files `names`, in a new repository if `workspace` is not the root of one."""
    if not (workspace / ".git").exists():
        _run_git(workspace, "init", "--quiet")
    _run_git(workspace, "add", "--force", "--", *names)
    identity = _get_identity_options(workspace)
    _run_git(workspace, *identity, "commit", "--no-gpg-sign", "--no-verify", "-m", message, "--", *names)


def commit_snapshot(workspace: Path) -> str:
    """Return a commit of the current tracked files, scripts and DVC records, which suffices to repeat a run.

    It is kept under `refs/emberwatch/`, and tagged. Branches, the index and untracked files do not change.
    """
    head = _run_git(workspace, "rev-parse", "--verify", "--quiet", "HEAD", check=False)
    # An upgrade adds scripts that stay untracked until the user commits them.
    records = [name for name in (*DVC_RECORDS, *read_packaged_files()) if (workspace / name).exists()]
    with tempfile.TemporaryDirectory() as directory:
        env = {"GIT_INDEX_FILE": str(Path(directory) / "index")}
        _run_git(workspace, "read-tree", head or "--empty", env=env)
        _run_git(workspace, "add", "--update", env=env, check=bool(head))
        _run_git(workspace, "add", "--force", "--", *records, env=env)
        tree = _run_git(workspace, "write-tree", env=env)
    commit = head
    if not head or tree != _run_git(workspace, "rev-parse", "HEAD^{tree}"):
        options = ["--no-gpg-sign", *(("-p", head) if head else ()), "-m", "Record a run"]
        commit = _run_git(workspace, *_get_identity_options(workspace), "commit-tree", *options, tree)
    _run_git(workspace, "update-ref", SNAPSHOT_REF_PREFIX + commit, commit)
    tag_snapshots(workspace)
    return commit


def tag_snapshots(workspace: Path) -> None:
    """Tag each snapshot that has no tag. `dvc push -A` and `dvc gc -A` see only branches and tags."""
    snapshots, tagged_commits = (
        set(_run_git(workspace, "for-each-ref", "--format=%(objectname)", prefix).split())
        for prefix in (SNAPSHOT_REF_PREFIX, SNAPSHOT_TAG_PREFIX)
    )
    for commit in snapshots - tagged_commits:
        _run_git(workspace, "update-ref", SNAPSHOT_TAG_PREFIX + commit[:12], commit)


def publish_snapshot(workspace: Path, commit: str) -> None:
    """Push the snapshot `commit` to the workspace's origin, if it has one. No branch moves."""
    if "origin" in _run_git(workspace, "remote").split():
        _run_git(workspace, "push", "--quiet", "--no-follow-tags", "origin", SNAPSHOT_REF_PREFIX + commit)


def check_out_snapshot(clone: Path, commit: str) -> None:
    """Fetch the published `commit`, and overwrite the tracked files of `clone` with it."""
    _run_git(clone, "fetch", "--quiet", "origin", SNAPSHOT_REF_PREFIX + commit)
    _run_git(clone, "checkout", "--quiet", "--force", "--detach", "FETCH_HEAD")


def clone_repository(origin: str, directory: Path) -> None:
    _run_git(Path(), "clone", "--quiet", "--", origin, str(directory))


def clone_at_commit(workspace: Path, commit: str, directory: Path) -> None:
    """Clone `workspace` into `directory` and check out `commit`, which may be a snapshot."""
    _run_git(workspace, "clone", "--quiet", "--no-checkout", ".", str(directory.resolve()))
    _run_git(directory, "checkout", "--quiet", "-B", "rebuild", commit, "--")


def set_origin(clone: Path, origin: str) -> None:
    url = str(Path(origin).resolve()) if Path(origin).exists() else origin
    _run_git(clone, "remote", "set-url", "--", "origin", url)


def _get_identity_options(workspace: Path) -> list[str]:
    options = []
    for key, value in DEFAULT_GIT_IDENTITY.items():
        if not _run_git(workspace, "config", key, check=False):
            options += ["-c", f"{key}={value}"]
    return options


def _run_git(directory: Path, *arguments: str, env: dict[str, str] | None = None, check: bool = True) -> str:
    try:
        result = subprocess.run(
            ["git", "-C", directory, *arguments], env=os.environ | (env or {}), capture_output=True, text=True
        )
    except FileNotFoundError:
        raise EmberwatchError("A workspace needs git, which is not on PATH. Install it.") from None
    if check and result.returncode:
        raise EmberwatchError(f"git failed in {directory}: {(result.stderr or result.stdout).strip()}")
    return result.stdout.strip()
