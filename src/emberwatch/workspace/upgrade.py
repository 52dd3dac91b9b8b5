"""Upgrade of a workspace's copies of `dvc.yaml`, `stages/`, `flows/` and `serving/` to the installed release.

`workspace.json` holds the digest of each file as it was packaged, which tells a user's edit from an older release.
An unedited file is replaced. An edited file is kept, and the release's version is written beside it as `NAME.new`.
"""

import hashlib
import json
import logging
from dataclasses import dataclass, field
from pathlib import Path

from emberwatch.errors import EmberwatchError
from emberwatch.paths import TEMPLATE_DIRECTORY
from emberwatch.utils.files import write_atomically
from emberwatch.utils.format_version import check_format_version
from emberwatch.utils.imports import find_missing_imports
from emberwatch.workspace.lock import lock_workspace
from emberwatch.workspace.yaml_io import read_yaml

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
WORKSPACE_MANIFEST = "workspace.json"
SERVING_DIRECTORY = "serving"
CODE_PATHS = ("dvc.yaml", "flows", "stages", SERVING_DIRECTORY)


@dataclass
class UpgradePlan:
    """The changes that bring a workspace up to date. Names are paths relative to the workspace."""

    writes: dict[str, bytes] = field(default_factory=dict)
    deletions: list[str] = field(default_factory=list)
    unmerged_names: list[str] = field(default_factory=list)
    """Edited files that the release has changed too."""


def upgrade_workspace(workspace: Path) -> list[str]:
    """Replace the unedited files. Return the names of the edited files that have a `NAME.new` to merge.

    A checkout of Emberwatch has no `workspace.json` and is left as it is. The lock is taken only if a file changes.
    """
    if not (workspace / WORKSPACE_MANIFEST).exists():
        return []
    plan = _plan_upgrade(workspace, *_read_manifest(workspace))
    if plan.writes or plan.deletions:
        with lock_workspace(workspace):
            _apply_plan(workspace, plan)
    return plan.unmerged_names


def copy_packaged_code(workspace: Path) -> None:
    """Write the release's files and their manifest into a new workspace."""
    _apply_plan(workspace, _plan_upgrade(workspace, {}, {}))


def prepare_serving_directory(workspace: Path | None) -> Path:
    """Upgrade `workspace` and return its `serving/`. On any problem, log a warning and return the packaged one."""
    packaged_directory = TEMPLATE_DIRECTORY / SERVING_DIRECTORY
    if workspace is None:
        return packaged_directory
    try:
        for name in upgrade_workspace(workspace):
            if name.startswith(SERVING_DIRECTORY):
                logger.warning(format_merge_warning(name))
        check_script_imports(workspace, (SERVING_DIRECTORY,))
    except (EmberwatchError, OSError) as error:
        logger.warning("Serving the packaged %s/, not that of the workspace: %s", SERVING_DIRECTORY, error)
        return packaged_directory
    return workspace / SERVING_DIRECTORY if (workspace / SERVING_DIRECTORY).is_dir() else packaged_directory


def check_script_imports(workspace: Path, directories: tuple[str, ...] = ("stages", "flows", "serving")) -> None:
    """Raise `EmberwatchError` if an edited or added script imports a name that this release does not define."""
    messages = []
    for script in sorted(path for directory in directories for path in (workspace / directory).glob("*.py")):
        name = script.relative_to(workspace).as_posix()
        packaged_script = TEMPLATE_DIRECTORY / name
        if packaged_script.is_file() and packaged_script.read_bytes() == script.read_bytes():
            continue
        if missing_names := find_missing_imports(script):
            if (workspace / f"{name}.new").exists():
                hint = f"Merge {name}.new into it, or delete {name} to get this release's version."
            else:
                hint = "Update its imports, or delete it."
            messages.append(f"{name} was edited and imports {missing_names[0]}, which this release lacks. {hint}")
    if messages:
        raise EmberwatchError("\n".join(messages))


def check_pipeline_file(workspace: Path) -> None:
    """Raise `EmberwatchError` if an edited `dvc.yaml` that is still to be merged lacks a stage of this release."""
    path, new_path = workspace / "dvc.yaml", workspace / "dvc.yaml.new"
    if new_path.exists():
        missing_stages = [
            name for name in read_yaml(new_path)["stages"] if name not in read_yaml(path).get("stages", {})
        ]
        if missing_stages:
            hint = "Merge dvc.yaml.new into it, or run `mv dvc.yaml.new dvc.yaml`."
            raise EmberwatchError(f"dvc.yaml was edited and lacks this release's stage {missing_stages[0]}. {hint}")


def format_merge_warning(name: str) -> str:
    return f"{name} was edited, so it is not upgraded. Merge {name}.new into it, then delete {name}.new."


def _plan_upgrade(workspace: Path, base_digests: dict[str, str], offered_digests: dict[str, str]) -> UpgradePlan:
    """`base_digests` are those of the packaged files that the copies derive from, `offered_digests` of `NAME.new`."""
    plan = UpgradePlan()
    packaged_files = read_packaged_files()
    new_base_digests, new_offered_digests = {}, {}
    for name, content in packaged_files.items():
        path, new_path = workspace / name, workspace / f"{name}.new"
        packaged_digest = new_base_digests[name] = _hash_text(content)
        current_digest = _hash_text(path.read_bytes()) if path.is_file() else None
        if current_digest in (None, base_digests.get(name), packaged_digest):
            if current_digest != packaged_digest:
                plan.writes[name] = content
            if name in offered_digests and new_path.exists():
                plan.deletions.append(f"{name}.new")
            continue
        was_offered = offered_digests.get(name) == packaged_digest
        is_merged = was_offered and not new_path.exists() and not (path.suffix == ".py" and find_missing_imports(path))
        if base_digests.get(name) != packaged_digest and not is_merged:
            plan.unmerged_names.append(name)
            new_base_digests[name], new_offered_digests[name] = base_digests.get(name, ""), packaged_digest
            if not (was_offered and new_path.exists()):
                plan.writes[f"{name}.new"] = content
    for name in base_digests.keys() - packaged_files.keys():
        path = workspace / name
        is_code = name.split("/")[0] in CODE_PATHS and ".." not in name
        if is_code and path.is_file() and _hash_text(path.read_bytes()) == base_digests[name]:
            plan.deletions.append(name)
    if (new_base_digests, new_offered_digests) != (base_digests, offered_digests):
        manifest = {"format_version": FORMAT_VERSION, "files": new_base_digests, "offered": new_offered_digests}
        plan.writes[WORKSPACE_MANIFEST] = (json.dumps(manifest, indent=2, sort_keys=True) + "\n").encode()
    return plan


def _apply_plan(workspace: Path, plan: UpgradePlan) -> None:
    """Write the manifest last, so that the next call completes an interrupted upgrade."""
    for name in plan.deletions:
        (workspace / name).unlink(missing_ok=True)
    for name, content in plan.writes.items():
        write_atomically(workspace / name, content)


def read_packaged_files() -> dict[str, bytes]:
    """Return the content of each file in `CODE_PATHS` of this release, by its path in a workspace."""
    files = {}
    for code_path in CODE_PATHS:
        for path in (TEMPLATE_DIRECTORY / code_path, *(TEMPLATE_DIRECTORY / code_path).rglob("*")):
            if path.is_file() and path.parent.name != "__pycache__":
                files[path.relative_to(TEMPLATE_DIRECTORY).as_posix()] = path.read_bytes()
    return files


def _read_manifest(workspace: Path) -> tuple[dict[str, str], dict[str, str]]:
    path = workspace / WORKSPACE_MANIFEST
    try:
        manifest = json.loads(path.read_bytes())
        check_format_version(path, manifest["format_version"], FORMAT_VERSION)
        return dict(manifest["files"]), dict(manifest.get("offered", {}))
    except (ValueError, KeyError, TypeError):
        raise EmberwatchError(f"{path} is damaged. Restore it with `git restore {WORKSPACE_MANIFEST}`.") from None


def _hash_text(content: bytes) -> str:
    """Return a digest that does not depend on the line endings that git gave the file."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]
