import json
import shutil
import subprocess
import sys

import pytest

from emberwatch.errors import EmberwatchError
from emberwatch.utils.imports import find_missing_imports
from emberwatch.workspace import upgrade
from emberwatch.workspace.lock import lock_workspace
from emberwatch.workspace.scaffold import link_installation
from emberwatch.workspace.upgrade import WORKSPACE_MANIFEST, prepare_serving_directory, upgrade_workspace


@pytest.fixture
def next_release(workspace, tmp_path, monkeypatch):
    """The packaged files of a later release, for the test to change."""
    directory = tmp_path / "release"
    shutil.copytree(workspace, directory, ignore=shutil.ignore_patterns(".*"))
    monkeypatch.setattr(upgrade, "TEMPLATE_DIRECTORY", directory)
    return directory


def test_only_unedited_files_are_replaced(workspace, next_release):
    for name in ("train", "split", "added"):
        (next_release / f"stages/{name}.py").write_text("# new\n")
    for name in ("fuse", "export"):
        (next_release / f"stages/{name}.py").unlink()
    for name in ("split", "gate", "export"):
        (workspace / f"stages/{name}.py").write_text("# edited\n")
    assert upgrade_workspace(workspace) == ["stages/split.py"]
    for name in ("train.py", "added.py", "split.py.new"):
        assert (workspace / "stages" / name).read_text() == "# new\n"
    for name in ("split.py", "gate.py", "export.py"):
        assert (workspace / "stages" / name).read_text() == "# edited\n"
    assert not (workspace / "stages/fuse.py").exists()


def test_warning_repeats_until_the_new_file_is_deleted(workspace, next_release, capsys):
    (next_release / "stages/split.py").write_text("# new\n")
    (workspace / "stages/split.py").write_text("# edited\n")
    for _ in range(2):
        link_installation(workspace)
        assert "Merge stages/split.py.new" in capsys.readouterr().err
    (workspace / "stages/split.py.new").unlink()
    assert upgrade_workspace(workspace) == []
    assert (workspace / "stages/split.py").read_text() == "# edited\n"


def test_edited_pipeline_file_needs_the_new_stages(workspace, next_release):
    for directory, addition in ((next_release, "  added: {cmd: 'true'}\n"), (workspace, "# edited\n")):
        (directory / "dvc.yaml").write_text((directory / "dvc.yaml").read_text() + addition)
    with pytest.raises(EmberwatchError, match=r"dvc\.yaml was edited and lacks this release's stage added"):
        link_installation(workspace)


def test_newer_manifest_is_refused(workspace):
    (workspace / WORKSPACE_MANIFEST).write_text(json.dumps({"format_version": upgrade.FORMAT_VERSION + 1}))
    with pytest.raises(EmberwatchError, match="newer release"):
        upgrade_workspace(workspace)
    assert prepare_serving_directory(workspace) == upgrade.TEMPLATE_DIRECTORY / "serving"


def test_locked_workspace_is_served_only_if_it_is_current(workspace):
    script = "import pathlib, emberwatch.workspace.upgrade as u; print(u.prepare_serving_directory(pathlib.Path.cwd()))"

    def get_serving_directory():
        return subprocess.check_output([sys.executable, "-c", script], cwd=workspace, text=True).strip()

    with lock_workspace(workspace):
        assert get_serving_directory() == str(workspace / "serving")
        (workspace / "serving/service.py").unlink()
        assert get_serving_directory() == str(upgrade.TEMPLATE_DIRECTORY / "serving")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("from emberwatch import Detector, CLASSES\nimport absent_package", []),
        ("import emberwatch.workspace.layout\nfrom emberwatch.workspace.layout import *", []),
        ("import emberwatch.absent", ["emberwatch.absent"]),
        ("def f():\n    from emberwatch.paths import ABSENT", ["emberwatch.paths.ABSENT"]),
        ("from emberwatch import paths as p\np.ABSENT, p.CHAMPION_MODEL", ["emberwatch.paths.ABSENT"]),
        ("not Python (", []),
    ],
)
def test_find_missing_imports(tmp_path, source, expected):
    (tmp_path / "script.py").write_text(source)
    assert find_missing_imports(tmp_path / "script.py") == expected
