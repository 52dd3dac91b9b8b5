import shutil
import time
from dataclasses import replace
from pathlib import Path

import mlflow.onnx
import pytest

from emberwatch import Detector, EmberwatchError
from emberwatch.evaluation.training_digests import read_training_digests
from emberwatch.registry import client
from emberwatch.registry.run_logging import identify_test_set, register_candidate
from emberwatch.utils.files import hash_file
from emberwatch.workspace.registry_access import download_model, open_registry

pytestmark = pytest.mark.slow


def test_run_stores_params_metrics_and_model(registry):
    run_id = registry.get_version("1").run_id
    run = registry.client.get_run(run_id).data
    assert run.params == {"train.epochs": "2", "precision": "int8"}
    assert (run.metrics["test_map50"], run.metrics["test_image_tn"], run.metrics["val_map50"]) == (1, 21, 0.9)
    assert [point.value for point in registry.client.get_metric_history(run_id, "epoch_loss")] == [2, 1]
    image_names = {Path(item.path).name for item in registry.client.list_artifacts(run_id, "test/pictures")}
    assert image_names == {"curves.png", "samples.jpg"}
    model = download_model("models:/emberwatch/1")
    info = Detector(model).info
    assert (info.run_id, info.commit, info.data_version) == (run_id, "c0ffee", "da7a")
    assert model == download_model(f"runs:/{run_id}/model")
    assert mlflow.onnx.load_model(model.parent.as_uri()).graph.output[0].name == "scores"


def test_the_same_model_is_registered_once(registry, make_candidate, scenes):
    assert register_candidate(registry, make_candidate(variant="good"), [], scenes[::-1]).version == "1"
    assert len(registry.list_versions()) == 3


def test_training_digests_include_starting_weights(registry, make_candidate, scenes):
    parent = download_model("models:/emberwatch/1").with_suffix(".safetensors")
    register_candidate(registry, make_candidate(started_from=parent, variant="child"), scenes[:1], scenes[1:4])
    assert read_training_digests(download_model("models:/emberwatch/latest")) == read_training_digests(parent) | {
        hash_file(scenes[0].image)
    }
    assert len(read_training_digests(parent)) == 3


def test_a_failed_registration_leaves_no_version(registry, make_candidate, scenes):
    with pytest.raises(FileNotFoundError):
        register_candidate(registry, replace(make_candidate(variant="broken"), weights=Path("gone")), [], scenes)
    assert len(registry.list_versions()) == 3
    assert registry.client.search_runs([registry.ensure_experiment()])[0].info.status == "FAILED"


def test_a_corrected_label_makes_another_test_set(scenes):
    corrected = [replace(scenes[1], labels=1 - scenes[1].labels), *scenes[2:5]]
    assert identify_test_set(scenes[1:5])[1] == identify_test_set(scenes[4:0:-1])[1] != identify_test_set(corrected)[1]


def test_a_moved_workspace_keeps_its_models(registry, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.move(registry.workspace, tmp_path / "moved%20here?"))
    assert Detector(download_model("models:/emberwatch/2")).info.variant == "twin"
    moved = open_registry()
    assert moved.client.get_model_version_download_uri("emberwatch", "2").startswith(moved.workspace.as_uri())


@pytest.mark.parametrize(
    ("uri", "message"),
    [
        ("models:/emberwatch", "names no model"),
        ("models:/emberwach/1", "Registered: emberwatch"),
        ("models:/emberwatch/9", "The newest is 3"),
        ("models:/emberwatch@champion", "has no champion"),
        ("runs:/0123", "not found"),
    ],
)
def test_invalid_uri_raises_with_reason(registry, uri, message):
    with pytest.raises(EmberwatchError, match=message):
        download_model(uri)


def test_run_has_name_datasets_duration_and_held_out_metrics(registry, make_candidate, scenes):
    candidate = replace(make_candidate(variant="good", size=352), started_at=time.time() - 600)
    result = register_candidate(registry, candidate, scenes[:4], scenes[:6])
    run = registry.client.get_run(result.run_id)
    assert run.info.run_name == "good v4"
    assert run.info.end_time - run.info.start_time >= 600_000
    assert {item.dataset.name: item.dataset.digest for item in run.inputs.dataset_inputs}["data"] == "da7a"
    assert (result.image_count, run.data.metrics["test_trained_on"]) == (2, 4)


def test_deleted_experiment_is_restored(registry, make_candidate):
    registry.client.delete_experiment(registry.ensure_experiment())
    assert register_candidate(registry, make_candidate(variant="new"), [], []).version == "4"


def test_every_page_is_read(registry, monkeypatch):
    monkeypatch.setattr(client, "PAGE_SIZE", 2)
    assert len(registry.list_versions()) == len(registry.list_finished_runs()) == 3
