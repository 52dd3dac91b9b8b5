"""Creation of a workspace from the packaged files, and its link to the installed release."""

import shlex
import sys
from pathlib import Path

from emberwatch.cameras.sample_settings import SAMPLE_CAMERAS_YAML
from emberwatch.errors import EmberwatchError
from emberwatch.paths import CAMERAS_FILE, STATE_DIRECTORY, TEMPLATE_DIRECTORY, find_workspace
from emberwatch.utils import fork_client
from emberwatch.utils.files import write_atomically
from emberwatch.workspace.git import commit_files, tag_snapshots
from emberwatch.workspace.layout import DATA_FILE, PARAMS, TOWERS
from emberwatch.workspace.stage_dependencies import link_stage_dependencies
from emberwatch.workspace.upgrade import (
    CODE_PATHS,
    WORKSPACE_MANIFEST,
    check_pipeline_file,
    check_script_imports,
    copy_packaged_code,
    format_merge_warning,
    upgrade_workspace,
)

SETTINGS_FILES = (PARAMS, str(DATA_FILE))
APPENDED_FILES = (".gitignore", ".dvcignore", ".dvc/.gitignore", ".dvc/config")
COMMITTED_PATHS = (*APPENDED_FILES, *SETTINGS_FILES, *CODE_PATHS)
COMMIT_MESSAGE = "Create an Emberwatch workspace"
LAUNCHER = STATE_DIRECTORY / "python"


def create_workspace(directory: Path) -> bool:
    """Create a workspace without overwriting any file. If `directory` is one already, upgrade it and return False."""
    if find_workspace(directory) == directory:
        _write_sample_cameras_file(directory)
        link_installation(directory)
        return False
    for name in (*CODE_PATHS, *SETTINGS_FILES, WORKSPACE_MANIFEST, ".dvc"):
        if (directory / name).exists():
            raise EmberwatchError(f"{directory / name} exists, and a workspace needs that name. Use another directory.")
    for name in APPENDED_FILES:
        existing_content = (directory / name).read_bytes() + b"\n" if (directory / name).exists() else b""
        write_atomically(directory / name, existing_content + (TEMPLATE_DIRECTORY / name).read_bytes())
    for name in SETTINGS_FILES:
        write_atomically(directory / name, (TEMPLATE_DIRECTORY / name).read_bytes())
    copy_packaged_code(directory)
    commit_files(directory, [*COMMITTED_PATHS, WORKSPACE_MANIFEST], COMMIT_MESSAGE)
    _write_sample_cameras_file(directory)
    link_installation(directory)
    return True


def link_installation(workspace: Path) -> None:
    """Upgrade the workspace's scripts, and link them to this installation, so that plain `dvc repro` works too.

    Raise `EmberwatchError` if an edited file cannot work with this release.
    """
    unmerged_names = upgrade_workspace(workspace)
    if not any((directory / ".git").exists() for directory in (workspace, *workspace.parents)):
        commit_files(workspace, COMMITTED_PATHS, COMMIT_MESSAGE)
    tag_snapshots(workspace)
    _write_launcher(workspace / LAUNCHER)
    link_stage_dependencies(workspace)
    (workspace / TOWERS).mkdir(exist_ok=True)  # a DVC dependency must exist
    check_script_imports(workspace)
    check_pipeline_file(workspace)
    for name in unmerged_names:
        print(f"Warning: {format_merge_warning(name)}", file=sys.stderr)


def _write_sample_cameras_file(workspace: Path) -> None:
    """Write `cameras.yaml`, uncommitted: camera URLs may contain passwords, which every run's snapshot would record."""
    if not (workspace / CAMERAS_FILE).exists():
        write_atomically(workspace / CAMERAS_FILE, SAMPLE_CAMERAS_YAML)


def _write_launcher(path: Path) -> None:
    """Give `dvc.yaml` a fixed name for this installation's interpreter."""
    interpreter, client = shlex.quote(sys.executable), shlex.quote(fork_client.__file__)
    script = (
        "#!/bin/sh\n"
        f'[ -z "${fork_client.FORK_SERVER_ENV}" ] || exec {interpreter} -I -S {client} "$@"\n'
        f'exec {interpreter} "$@"\n'
    ).encode()
    if not path.is_file() or path.read_bytes() != script:
        write_atomically(path, script)
    path.chmod(0o755)
