"""`emberwatch run` at a site whose only labels are operators' verdicts."""

import shutil

import pytest

from emberwatch import Detector
from emberwatch.data.settings import VERDICTS_FILE, VERDICTS_SOURCE, SourceOptions
from emberwatch.data.verdicts import write_verdicts
from emberwatch.paths import CHAMPION_MODEL, STATE_DIRECTORY
from emberwatch.pipeline.retraining import has_new_data
from emberwatch.pipeline.runner import run_pipeline
from emberwatch.pipeline.verdict_refit import is_refit_sufficient
from emberwatch.registry.champion import roll_back_champion
from emberwatch.registry.client import Registry
from emberwatch.utils.files import hash_file
from emberwatch.workspace import layout
from emberwatch.workspace.config import load_config
from emberwatch.workspace.data_import import import_verdicts
from emberwatch.workspace.data_versioning import data_transaction, find_changed_sources, read_data_version
from emberwatch.workspace.scaffold import create_workspace
from tests.support.releases import FIXTURES
from tests.support.towers import write_tower_sequence
from tests.support.verdicts import ALARM_BOX, write_alarm, write_verified_model

pytestmark = pytest.mark.slow


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    create_workspace(tmp_path / "site")
    (tmp_path / "site" / CHAMPION_MODEL).parent.mkdir()
    write_verified_model(tmp_path / "site" / CHAMPION_MODEL)
    return tmp_path / "site"


def test_stored_verdicts_become_a_versioned_source(workspace):
    with data_transaction(workspace) as data_directory:
        shutil.copytree(FIXTURES / "0.2.0/data", data_directory)
    earlier_version = read_data_version(workspace)
    shutil.copytree(FIXTURES / "0.2.0/state", workspace / STATE_DIRECTORY, dirs_exist_ok=True)
    import_verdicts(workspace)
    assert find_changed_sources(workspace, earlier_version) == {VERDICTS_SOURCE}


def test_towers_without_labelled_images_are_refitted(workspace):
    assert not is_refit_sufficient(workspace)
    write_tower_sequence(workspace / layout.TOWERS / "train/ridge", 2)
    assert is_refit_sufficient(workspace)


def test_run_cures_a_marked_alarm_without_training_and_a_rollback_persists(workspace, tmp_path):
    def run_workspace():
        return run_pipeline(workspace, [], SourceOptions(), [])

    def get_bundled_version():
        return hash_file(next((workspace / layout.BENTO).rglob("model.onnx")))

    original_version = hash_file(workspace / CHAMPION_MODEL)
    source_directory = workspace / layout.DATA / VERDICTS_SOURCE
    verdict = write_alarm(source_directory, "lamp", "false", striped=True)
    write_verdicts(source_directory / VERDICTS_FILE, [verdict], source_directory)
    frame = shutil.copy(verdict.frames[-1].path, tmp_path)
    assert has_new_data(workspace)

    assert "Version 1 of emberwatch is the champion" in run_workspace()
    detector = Detector(workspace / CHAMPION_MODEL)
    assert detector.detect(frame).boxes.tolist() == [pytest.approx(ALARM_BOX, abs=16)]
    assert len(detector.detect(frame, verify=True)) == 0
    assert get_bundled_version() == detector.version
    assert not (workspace / layout.MODELS).exists()
    assert not has_new_data(workspace)
    assert run_workspace() is None

    roll_back_champion(Registry(load_config(workspace).registry, workspace))
    assert "Bento is rebuilt" in run_workspace()
    assert get_bundled_version() == hash_file(workspace / CHAMPION_MODEL) == original_version
