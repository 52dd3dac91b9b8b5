import shutil
import subprocess
import sys

import pytest

from emberwatch.errors import EmberwatchError
from emberwatch.paths import TEMPLATE_DIRECTORY
from emberwatch.workspace.data_versioning import (
    data_transaction,
    prepare_data,
    read_data_version,
    roll_back_data_on_error,
)
from emberwatch.workspace.layout import DATA, DATA_FILE, DEMO_SOURCE, is_demo, list_source_names
from emberwatch.workspace.lock import lock_workspace

pytestmark = pytest.mark.slow


def write_data_file(workspace, name, text="label"):
    with data_transaction(workspace) as data:
        (data / name).parent.mkdir(parents=True, exist_ok=True)
        (data / name).write_text(text)
    return (data / name).parent


def read_data_files(workspace):
    files = (path for path in (workspace / DATA).rglob("*") if path.is_file())
    return {path.relative_to(workspace / DATA).as_posix(): path.read_bytes() for path in files}


def test_rollback_restores_the_demo_scenes(workspace):
    prepare_data(workspace)
    assert is_demo(workspace)
    assert (workspace / DATA_FILE).read_bytes() == (TEMPLATE_DIRECTORY / DATA_FILE).read_bytes()
    scenes = read_data_files(workspace)
    with pytest.raises(KeyboardInterrupt), roll_back_data_on_error(workspace) as changed_directories:
        changed_directories.append(write_data_file(workspace, "yard/1.txt"))
        assert list_source_names(workspace) == ["yard"]
        assert read_data_version(workspace) != read_data_version(TEMPLATE_DIRECTORY)
        raise KeyboardInterrupt
    assert (workspace / DATA_FILE).read_bytes() == (TEMPLATE_DIRECTORY / DATA_FILE).read_bytes()
    assert (list_source_names(workspace), read_data_files(workspace)) == ([DEMO_SOURCE], scenes)


def test_missing_data_is_restored_or_reported(workspace):
    write_data_file(workspace, "yard/1.txt")
    version = read_data_version(workspace)
    shutil.rmtree(workspace / DATA)
    prepare_data(workspace)
    assert read_data_files(workspace) == {"yard/1.txt": b"label"}
    for directory in (DATA, ".dvc/cache"):
        shutil.rmtree(workspace / directory)
    with pytest.raises(EmberwatchError, match="dvc pull"):
        prepare_data(workspace)
    assert (list_source_names(workspace), read_data_version(workspace)) == ([], version)


def test_manually_added_files_are_recorded(workspace):
    write_data_file(workspace, "yard/1.txt")
    version = read_data_version(workspace)
    (workspace / DATA / "yard/2.txt").write_text("more")
    prepare_data(workspace)
    assert read_data_version(workspace) != version
    assert len(read_data_files(workspace)) == 2


def test_checkout_of_another_version_keeps_unrecorded_changes(workspace):
    write_data_file(workspace, "yard/1.txt", "old")
    old = (workspace / DATA_FILE).read_bytes()
    write_data_file(workspace, "yard/1.txt", "new")
    (workspace / DATA_FILE).write_bytes(old)
    (workspace / DATA / "yard/1.txt").write_text("unrecorded")
    with pytest.raises(EmberwatchError, match="cannot be restored safely"):
        prepare_data(workspace)
    assert read_data_files(workspace) == {"yard/1.txt": b"unrecorded"}
    (workspace / DATA / "yard/1.txt").write_text("new")
    prepare_data(workspace)
    assert (read_data_files(workspace), (workspace / DATA_FILE).read_bytes()) == ({"yard/1.txt": b"old"}, old)


def test_rollback_affects_only_changed_sources(workspace):
    write_data_file(workspace, "yard/1.txt")
    with pytest.raises(EmberwatchError), roll_back_data_on_error(workspace) as changed_directories:
        changed_directories += [
            write_data_file(workspace, "yard/1.txt", "relabelled"),
            write_data_file(workspace, "hall/1.txt"),
        ]
        (workspace / DATA / "by-hand.txt").write_text("mine")
        raise EmberwatchError
    assert read_data_files(workspace) == {"yard/1.txt": b"label", "by-hand.txt": b"mine"}


def test_second_writer_is_refused(workspace):
    with lock_workspace(workspace):
        result = subprocess.run(
            [sys.executable, "-m", "emberwatch", "run"], cwd=workspace, capture_output=True, text=True
        )
    assert result.returncode == 1
    assert "is locked" in result.stderr
    assert list_source_names(workspace) == []
