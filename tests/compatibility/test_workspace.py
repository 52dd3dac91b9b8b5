"""The upgrade of workspaces that earlier releases created."""

import pytest

from emberwatch.errors import EmberwatchError
from emberwatch.paths import TEMPLATE_DIRECTORY
from emberwatch.workspace.config import load_config
from emberwatch.workspace.params_file import update_params
from emberwatch.workspace.scaffold import link_installation
from emberwatch.workspace.upgrade import CODE_PATHS, prepare_serving_directory
from tests.support.releases import RELEASES, extract_archive


@pytest.fixture(params=RELEASES)
def old_workspace(request, tmp_path):
    return extract_archive(request.param, "workspace.tar.gz", tmp_path / "old site")


def read_code_files(directory):
    paths = [path for name in CODE_PATHS for path in (directory / name, *(directory / name).rglob("*"))]
    return {
        path.relative_to(directory): path.read_bytes() for path in paths if path.is_file() and path.suffix != ".pyc"
    }


def append_comment(path):
    path.write_text(path.read_text() + "# edited\n")


def test_serving_upgrades_every_unedited_file(old_workspace):
    assert prepare_serving_directory(old_workspace) == old_workspace / "serving"
    assert read_code_files(old_workspace) == read_code_files(TEMPLATE_DIRECTORY)


def test_settings_keep_their_values(old_workspace):
    config = update_params(old_workspace)
    assert config == load_config(old_workspace)
    assert (config.train.size, config.split.test, config.get_variant("tiny").width) == (96, 0.2, 0.06)


@pytest.mark.parametrize("name", ["stages/train.py", "flows/pipeline.py", "serving/service.py"])
def test_edited_script_is_reported_until_it_is_deleted(old_workspace, name):
    append_comment(old_workspace / name)
    for _ in range(2):
        with pytest.raises(EmberwatchError, match=rf"{name} was edited and imports emberwatch\..* Merge {name}\.new"):
            link_installation(old_workspace)
    assert (old_workspace / name).read_text().endswith("# edited\n")
    assert (old_workspace / f"{name}.new").read_bytes() == (TEMPLATE_DIRECTORY / name).read_bytes()
    (old_workspace / name).unlink()
    link_installation(old_workspace)
    assert read_code_files(old_workspace) == read_code_files(TEMPLATE_DIRECTORY)


def test_edited_service_falls_back_to_the_packaged_one(old_workspace, caplog):
    append_comment(old_workspace / "serving/service.py")
    assert prepare_serving_directory(old_workspace) == TEMPLATE_DIRECTORY / "serving"
    assert "serving/service.py was edited" in caplog.text
