"""Keeping `data.dvc` consistent with `data/`.

By itself, DVC fails when `data/` is missing, and overwrites `data.dvc` when `data/` has other content. So the
directory is restored first, and recorded afterwards.
"""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from emberwatch.errors import EmberwatchError
from emberwatch.paths import STATE_DIRECTORY
from emberwatch.utils.files import write_atomically
from emberwatch.workspace.dvc import open_dvc_repository
from emberwatch.workspace.layout import DATA, DATA_FILE, DEMO_SOURCE, is_demo, list_source_names
from emberwatch.workspace.lock import lock_workspace

LAST_RECORDED_VERSION_FILE = STATE_DIRECTORY / "data-version"
DEMO_SCENE_COUNT = 480  # the gate needs 30 test images that show fire or smoke


def read_data_version(workspace: Path) -> str:
    """Return the hash of `data/` that is recorded in `data.dvc`."""
    return _read_data_file(workspace)[0]


@contextmanager
def data_transaction(workspace: Path) -> Iterator[Path]:
    """Yield `data/` for writing, and record the result as a new version. Real data replaces the demo scenes."""
    with lock_workspace(workspace):
        _restore_data(workspace)
        yield workspace / DATA
        _record_data(workspace)


def synchronize_data(workspace: Path) -> None:
    """Restore `data/` if it is missing or outdated, else record its present content."""
    with lock_workspace(workspace):
        _restore_data(workspace)
        _record_data(workspace)


def find_changed_sources(workspace: Path, earlier_version: str) -> set[str]:
    """Return the sources that differ between `earlier_version` and `data.dvc`; all, if that version is not cached."""
    from dvc_data.hashfile.hash_info import HashInfo
    from dvc_data.hashfile.tree import Tree

    with open_dvc_repository(workspace) as repository:
        try:
            earlier_files, current_files = (
                {(key, digest.value) for key, _, digest in Tree.load(repository.cache.local, HashInfo("md5", name))}
                for name in (f"{earlier_version}.dir", f"{read_data_version(workspace)}.dir")
            )
        except FileNotFoundError:
            return set(list_source_names(workspace))
    return {path_parts[0] for path_parts, _ in earlier_files ^ current_files}


def prepare_data(workspace: Path) -> None:
    """Record `data/`, after generating the demo scenes if it has no source."""
    with data_transaction(workspace) as data_directory:
        if not list_source_names(workspace):
            from emberwatch.data.synthetic import write_demo_dataset

            with tempfile.TemporaryDirectory(dir=workspace / STATE_DIRECTORY) as staging_directory:
                write_demo_dataset(Path(staging_directory) / DEMO_SOURCE, DEMO_SCENE_COUNT)
                data_directory.mkdir(exist_ok=True)
                shutil.move(Path(staging_directory) / DEMO_SOURCE, data_directory / DEMO_SOURCE)


@contextmanager
def roll_back_data_on_error(workspace: Path) -> Iterator[list[Path]]:
    """Yield a list for the source directories that the block adds or updates, and restore them if it fails."""
    synchronize_data(workspace)
    data_file_content = (workspace / DATA_FILE).read_bytes() if (workspace / DATA_FILE).exists() else None
    original_names = list_source_names(workspace)
    changed_directories: list[Path] = []
    try:
        yield changed_directories
    except BaseException:
        if changed_directories:
            _roll_back_data(workspace, changed_directories, original_names, data_file_content)
        raise


def _roll_back_data(
    workspace: Path, changed_directories: list[Path], original_names: list[str], data_file_content: bytes | None
) -> None:
    if data_file_content is None:
        (workspace / DATA_FILE).unlink(missing_ok=True)
    else:
        write_atomically(workspace / DATA_FILE, data_file_content)
    for directory in set(changed_directories):
        _remove_source(workspace, directory)
    _check_out_targets(workspace, (DATA / name for name in original_names if name not in list_source_names(workspace)))
    _record_data(workspace)


def _restore_data(workspace: Path) -> None:
    """Check out real data that is missing, or whose `data.dvc` git has changed since it was last recorded here."""
    version, is_placeholder = _read_data_file(workspace)
    version_file = workspace / LAST_RECORDED_VERSION_FILE
    is_same_version = not version_file.exists() or version_file.read_text() == version
    if is_placeholder or (list_source_names(workspace) and is_same_version):
        return
    try:
        _check_out_targets(workspace, [DATA_FILE])
    except EmberwatchError as error:
        raise EmberwatchError(
            f"{workspace / DATA_FILE} describes data that is not in {DATA}/, and it cannot be restored safely. "
            f"Fetch it with `dvc pull`, or delete {DATA_FILE} to continue with {DATA}/ as it is."
        ) from error


def _record_data(workspace: Path) -> None:
    source_names = list_source_names(workspace)
    if not source_names:
        return
    if DEMO_SOURCE in source_names and not is_demo(workspace):
        _remove_source(workspace, workspace / DATA / DEMO_SOURCE)
    with open_dvc_repository(workspace) as repository:
        if not (workspace / DATA_FILE).exists() or repository.status([str(DATA_FILE)]):
            (stage,) = repository.add(str(DATA))
            stage.meta = {"demo": stage.outs[0].hash_info.value} if is_demo(workspace) else None
            stage.dump()
    write_atomically(workspace / LAST_RECORDED_VERSION_FILE, read_data_version(workspace))


def _check_out_targets(workspace: Path, targets: Iterable[Path]) -> None:
    if names := [str(target) for target in targets]:
        with open_dvc_repository(workspace) as repository:
            repository.checkout(names)


def _remove_source(workspace: Path, directory: Path) -> None:
    """Remove `directory` with one rename, so that a kill leaves no partial source."""
    with tempfile.TemporaryDirectory(dir=workspace / STATE_DIRECTORY) as trash_directory:
        shutil.move(directory, trash_directory)


def _read_data_file(workspace: Path) -> tuple[str, bool]:
    """Return the version in `data.dvc`, and whether the file is missing or describes the demo scenes."""
    if not (workspace / DATA_FILE).exists():
        return "", True
    try:
        record: Any = YAML(typ="safe").load(workspace / DATA_FILE)
        digest = record["outs"][0]["md5"]
    except Exception as error:  # a merge conflict can break the file in any way
        raise EmberwatchError(f"{workspace / DATA_FILE} is damaged. Restore it from git, or delete it.") from error
    return digest.removesuffix(".dir"), (record.get("meta") or {}).get("demo") == digest
