"""Push and pull against a real Label Studio, into a real DVC workspace."""

import json
import shutil
import subprocess
import sys
import uuid

import numpy as np
import pytest
from typer.testing import CliRunner

from emberwatch import Detections, EmberwatchError
from emberwatch.cli.main import app
from emberwatch.data.sources.image_metadata import METADATA_CACHE_FILE
from emberwatch.data.store import merge_sources, read_sources
from emberwatch.drift.labelling_queue import LabellingQueue
from emberwatch.labelling.client import connect_project
from emberwatch.labelling.push import make_rectangle_region, push_frames
from emberwatch.paths import STATE_DIRECTORY
from emberwatch.workspace.scaffold import create_workspace
from tests.support.camera_faults import (
    make_scene,
)

pytest_plugins = ["tests.support.label_studio"]
pytestmark = pytest.mark.slow

FIRE = ("fire", [0.25, 0.5, 0.5, 1.0])
PREDICTION = Detections(np.array([[32.0, 18, 160, 90]]), np.array([0.4]), np.array([1]), 320, 180)

# Runs a command, and exits without cleanup just before or after the nth call of a function.
KILL_SCRIPT = """
import importlib, os, sys
module, owner, name, count, when, *arguments = sys.argv[1:]
holder = importlib.import_module(module)
holder = getattr(holder, owner) if owner else holder
real, calls = getattr(holder, name), []
def call_and_exit(*args, **kwargs):
    calls.append(1)
    result = None if len(calls) == int(count) and when == "before" else real(*args, **kwargs)
    return os._exit(9) if len(calls) == int(count) else result
setattr(holder, name, call_and_exit)
from emberwatch.cli.main import app
app(arguments)
"""


@pytest.fixture(scope="module")
def empty_workspace(tmp_path_factory):
    directory = tmp_path_factory.mktemp("empty") / "site"
    create_workspace(directory)
    return directory


@pytest.fixture
def workspace(empty_workspace, tmp_path, monkeypatch, label_studio):
    directory = shutil.copytree(empty_workspace, tmp_path / "site", symlinks=True)
    monkeypatch.chdir(directory)
    monkeypatch.setenv("LABEL_STUDIO_URL", label_studio.url)
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", label_studio.token)
    monkeypatch.setenv("LABEL_STUDIO_PROJECT", f"Site & yard {uuid.uuid4().hex[:8]}")
    return directory


def fill_queue(workspace, seeds, camera="../gate <1>"):
    for seed in seeds:
        assert LabellingQueue(workspace / STATE_DIRECTORY).add_frame(
            make_scene(seed), PREDICTION, camera, "drift", "abc123"
        )


def push_new_frames(workspace, seeds):
    fill_queue(workspace, seeds)
    project = connect_project(workspace / STATE_DIRECTORY)
    assert push_frames(project, workspace / STATE_DIRECTORY) == len(seeds)
    return project, [task["id"] for task in project.list_tasks()]


def read_ingested_boxes(workspace):
    """The boxes of each image, as the data stages read them."""
    sources = list(read_sources(workspace / "data", workspace / METADATA_CACHE_FILE))
    assert not any(dataset.issues or dataset.unlabelled for _, dataset in sources)
    entries = merge_sources(sources).values()
    assert {entry.split for entry in entries} <= {"train"}
    return sorted([(label, *np.round(box)) for label, box in zip(e.labels, e.boxes, strict=True)] for e in entries)


def run_json(*arguments):
    result = CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False)
    return json.loads(result.stdout)


def run_and_kill(*arguments):
    assert subprocess.run([sys.executable, "-c", KILL_SCRIPT, *arguments]).returncode == 9


def test_frames_are_uploaded_once_with_predictions(workspace, label_studio):
    fill_queue(workspace, [0, 1])
    queue = LabellingQueue(workspace / STATE_DIRECTORY)
    jpeg = queue.get_image_path(queue.list_pending()[0]).read_bytes()
    assert [run_json("label", "push")["pushed"] for _ in range(2)] == [2, 0]
    project = connect_project(workspace / STATE_DIRECTORY)
    first, _ = project.list_tasks()
    assert (first["data"]["camera"], first["data"]["reason"]) == ("../gate <1>", "drift")
    assert project.download_image(first["data"]["image"]) == jpeg
    (prediction,) = label_studio.sdk.predictions.list(task=first["id"])
    assert prediction.model_version == label_studio.sdk.projects.get(project.id).model_version == "emberwatch"
    assert first["data"]["model"] == "abc123"
    assert prediction.result[0]["value"] == {"x": 10, "y": 10, "width": 40, "height": 40, "rectanglelabels": ["smoke"]}
    assert len(queue) == 0
    assert not queue.add_frame(make_scene(0), PREDICTION, "../gate <1>", "drift")


def test_only_submitted_tasks_become_labels(workspace, label_studio):
    _, (boxed, empty, skipped, misnamed, _untouched) = push_new_frames(workspace, range(5))
    assert run_json("label", "pull")["images"] == 0
    label_studio.annotate(boxed, [FIRE])
    label_studio.annotate(empty, [])
    label_studio.annotate(skipped, [], was_cancelled=True)
    label_studio.annotate(misnamed, [("blaze", FIRE[1])])
    first, again = run_json("label", "pull"), run_json("label", "pull")
    assert read_ingested_boxes(workspace) == [[], [(0, 80, 90, 160, 180)]]
    assert (first["changed"], again["changed"], again["images"]) == (2, 0, 2)
    assert first["version"] == again["version"]
    assert first["version"] in (workspace / "data.dvc").read_text()
    assert first["skipped"] == [f"Task {misnamed} was left out: its label 'blaze' is not one of fire, smoke."]
    assert "@localhost" not in (workspace / "data/label-studio/tasks.json").read_text()


def test_corrections_apply_and_deleted_task_keeps_its_label(workspace, label_studio):
    _, tasks = push_new_frames(workspace, range(3))
    corrected, withdrawn, _ = (label_studio.annotate(task, [FIRE]) for task in tasks)
    before = run_json("label", "pull")
    label_studio.sdk.annotations.update(corrected.id, result=[make_rectangle_region("smoke", [0, 0, 0.5, 0.5])])
    label_studio.sdk.annotations.delete(withdrawn.id)
    label_studio.sdk.tasks.delete(tasks[2])
    after = run_json("label", "pull")
    assert after["changed"] == 2
    assert after["version"] != before["version"]
    assert read_ingested_boxes(workspace) == [[(0, 80, 90, 160, 180)], [(1, 0, 0, 160, 90)]]


def test_external_image_is_not_downloaded(workspace, label_studio):
    project, _ = push_new_frames(workspace, [0])
    project.import_tasks([{"data": {"image": "s3://bucket/a.jpg"}}])
    label_studio.annotate(project.list_tasks()[-1]["id"], [FIRE])
    result = run_json("label", "pull")
    assert result["images"] == 0
    assert "not stored in Label Studio" in result["skipped"][0]


@pytest.mark.parametrize("step", [("upload_image", "2", "after"), ("import_tasks", "1", "after")])
def test_killed_push_neither_loses_nor_duplicates(workspace, step):
    fill_queue(workspace, range(3))
    frames = {frame.id for frame in LabellingQueue(workspace / STATE_DIRECTORY).list_pending()}
    run_and_kill("emberwatch.labelling.client", "LabelStudioProject", *step, "label", "push")
    run_json("label", "push")
    assert sorted(
        task["data"]["frame"] for task in connect_project(workspace / STATE_DIRECTORY).list_tasks()
    ) == sorted(frames)


def test_killed_pull_loses_no_label(workspace, label_studio):
    steps = [
        ("emberwatch.labelling.pull", "", "move_staged_files", "1", "after"),
        ("emberwatch.labelling.client", "LabelStudioProject", "download_image", "2", "after"),
        ("shutil", "", "move", "2", "before"),
        ("emberwatch.workspace.data_versioning", "", "_record_data", "1", "before"),
    ]
    _, tasks = push_new_frames(workspace, range(2 * len(steps)))
    versions = set()
    for index, step in enumerate(steps):
        for task in tasks[2 * index : 2 * index + 2]:
            label_studio.annotate(task, [FIRE])
        run_and_kill(*step, "label", "pull")
        assert len(json.loads((workspace / "data/label-studio/tasks.json").read_text())) >= 2 * index
        versions.add(run_json("label", "pull")["version"])
        assert read_ingested_boxes(workspace) == [[(0, 80, 90, 160, 180)]] * (2 * index + 2)
    assert len(versions) == len(steps)


def test_pull_from_missing_project_raises(workspace):
    with pytest.raises(EmberwatchError, match="has no project"):
        run_json("label", "pull")


def test_task_with_a_deleted_upload_is_skipped(workspace, label_studio):
    project, tasks = push_new_frames(workspace, range(2))
    for task in tasks:
        label_studio.annotate(task, [FIRE])
    upload_path = project.list_tasks()[0]["data"]["image"].removeprefix("/data/")
    (label_studio.state / "label-studio" / "media" / upload_path).unlink()
    result = run_json("label", "pull")
    assert result["images"] == 1
    assert result["skipped"][0].startswith(f"Task {tasks[0]} was left out")


def test_renamed_project_is_found_by_id(workspace, label_studio):
    project, _ = push_new_frames(workspace, [0])
    label_studio.sdk.projects.update(project.id, title=f"Renamed {project.id}")
    assert connect_project(workspace / STATE_DIRECTORY).id == project.id
    assert connect_project(workspace / "other", project=str(project.id)).id == project.id


def test_negative_with_a_choice_is_pulled(workspace, label_studio):
    _, (negative, tagged_fire) = push_new_frames(workspace, range(2))
    for task, choice in ((negative, "night"), (tagged_fire, "Fire")):
        result = {"from_name": "tag", "to_name": "image", "type": "choices", "value": {"choices": [choice]}}
        label_studio.sdk.annotations.create(id=task, result=[result])
    assert run_json("label", "pull")["skipped"] == [
        f"Task {tagged_fire} was left out: the image is marked Fire, but has no box."
    ]
    assert read_ingested_boxes(workspace) == [[]]
