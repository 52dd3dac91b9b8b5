"""The retraining loop with a real Label Studio, Prefect server and service, and a kill during training and promotion.

The site's data is generated scenes, which the shipped model has never seen, so that a short retraining passes the
gate's default rules. The tests share one workspace, and each continues from the state that the previous one left.
"""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from emberwatch.data.synthetic import write_demo_dataset
from emberwatch.labelling.client import connect_project
from emberwatch.paths import CHAMPION_MODEL, SHIPPED_MODEL, SHIPPED_WEIGHTS, STATE_DIRECTORY
from emberwatch.pipeline.champion_sync import replace_rolled_back_start_weights
from emberwatch.pipeline.retraining import get_champion_uri
from emberwatch.registry.client import Registry
from emberwatch.utils.files import hash_file
from emberwatch.workspace import layout
from emberwatch.workspace.config import load_config
from emberwatch.workspace.data_splits import load_samples
from emberwatch.workspace.data_versioning import read_data_version
from emberwatch.workspace.params_file import update_params
from tests.service.harness import SERVE_COMMAND, run_service
from tests.support.installation import find_stage_process, wait_until_exited
from tests.support.scheduler import EVERY_10_SECONDS, NEVER, run_scheduler
from tests.support.waiting import wait_until

pytest_plugins = ["tests.support.label_studio"]
pytestmark = pytest.mark.slow

PROJECT = "The retraining loop"
SETTINGS = [
    *("train.size=128", "train.epochs=3", "train.batch=16", "train.distill_start=false"),
    *("export.int8=false", "verifier.enabled=false", "split.test=0.3"),
    *(f"schedule.monitoring='{EVERY_10_SECONDS}'", f"schedule.retraining='{NEVER}'"),
]
START_WEIGHTS = layout.MODELS / "ember" / layout.START_WEIGHTS


def write_new_camera_frames(directory):
    """Write fire-free frames that are unlike the site's data."""
    directory.mkdir()
    for index in range(12):
        blocks = np.random.default_rng(index).integers(150, 240, (12, 16), np.uint8)
        Image.fromarray(blocks).convert("RGB").resize((128, 96)).save(directory / f"{index:02}.png")
    return directory


@pytest.fixture(scope="module")
def site(installation, label_studio, tmp_path_factory):
    installation.environment |= {
        "LABEL_STUDIO_URL": label_studio.url,
        "LABEL_STUDIO_API_KEY": label_studio.token,
        "LABEL_STUDIO_PROJECT": PROJECT,
        "PREFECT_RUNNER_POLL_FREQUENCY": "1",
    }
    directory = tmp_path_factory.mktemp("loop")
    workspace = directory / "the site"
    write_demo_dataset(directory / "archive", 320)
    installation.run(directory, "emberwatch", "init", workspace)
    installation.run(workspace, "emberwatch", "data", "add", directory / "archive")
    update_params(workspace, SETTINGS)
    inputs = ("--baseline", directory / "archive/images", "--current", write_new_camera_frames(directory / "gate"))
    drift = json.loads(installation.run(workspace, "emberwatch", "drift", *inputs, "--collect", "--json"))
    assert drift["collected"] > 0
    with run_service(SERVE_COMMAND, workspace) as service, run_scheduler(installation, workspace) as scheduler:
        yield SimpleNamespace(
            workspace=workspace,
            scheduler=scheduler,
            frame_count=drift["collected"],
            get_served_model=lambda: service.get("/v1/model").json(),
        )


def kill_flow_during_stage(scheduler, stage):
    stage_process = scheduler.wait_until(lambda: find_stage_process(scheduler.process, stage))
    (flow_process,) = set(stage_process.parents()) & set(scheduler.process.children())
    processes = [flow_process, *flow_process.children(recursive=True)]
    flow_process.kill()
    wait_until_exited(processes)


def test_scheduled_monitoring_sends_the_queued_frames(site, label_studio):
    state = site.scheduler.wait_for_final_state(site.scheduler.wait_for_scheduled_run("monitoring"))
    assert state["name"] == "Completed", site.scheduler.process.log()
    project = connect_project(site.workspace / STATE_DIRECTORY, label_studio.url, label_studio.token, PROJECT)
    tasks = project.list_tasks()
    assert len(tasks) == site.frame_count
    for task in tasks:
        label_studio.annotate(task["id"], [])


def test_retraining_does_not_overlap_and_a_kill_keeps_the_served_model(site):
    scheduler = site.scheduler
    run_ids = [scheduler.trigger_run("retraining")]
    scheduler.wait_until(lambda: "Starting the pipeline" in scheduler.process.log())
    run_ids.append(scheduler.trigger_run("retraining"))
    kill_flow_during_stage(scheduler, "bento")
    assert scheduler.wait_for_final_state(run_ids[1])["name"] == "Skipped"
    assert site.get_served_model()["version"] == hash_file(SHIPPED_MODEL)


def test_next_retraining_resumes_and_promotes(site):
    scheduler, workspace = site.scheduler, site.workspace
    state = scheduler.wait_for_final_state(scheduler.trigger_run("retraining"))
    assert "is the champion" in state["message"], scheduler.process.log()
    assert "train@ember: unchanged" in scheduler.process.log()
    wait_until(lambda: site.get_served_model()["version"] != hash_file(SHIPPED_MODEL), 120)

    (version,) = Registry(load_config(workspace).registry, workspace).list_versions()
    served_model = site.get_served_model()
    assert (served_model["run_id"], served_model["data_version"]) == (version.run_id, read_data_version(workspace))
    assert sum(sample.source == "label-studio" for sample in load_samples(workspace, "train")) == site.frame_count
    assert hash_file(workspace / START_WEIGHTS) == hash_file(SHIPPED_WEIGHTS)
    assert scheduler.wait_for_final_state(scheduler.trigger_run("retraining"))["name"] == "Unchanged"


def test_killed_scheduler_leaves_no_process(site, installation):
    descendants = site.scheduler.process.children(recursive=True)
    site.scheduler.process.kill()
    wait_until_exited(descendants)
    assert installation.read_contacted_hosts() <= {"127.0.0.1", "localhost", "::1"}


def test_rollback_resets_the_starting_weights_and_the_bento(site, installation):
    workspace = site.workspace
    update_params(workspace, [f"train.start_from={get_champion_uri(workspace)}"])
    installation.run(workspace, "dvc", "repro", "start")
    assert hash_file(workspace / START_WEIGHTS) == hash_file(workspace / CHAMPION_MODEL.with_suffix(".safetensors"))

    installation.run(workspace, "emberwatch", "rollback")
    replace_rolled_back_start_weights(workspace)
    assert load_config(workspace).train.start_from == "shipped"
    installation.run(workspace, "emberwatch", "run")
    bundled_model = next((workspace / layout.BENTO).rglob("model.onnx"))
    assert hash_file(bundled_model) == hash_file(workspace / CHAMPION_MODEL) == hash_file(SHIPPED_MODEL)
