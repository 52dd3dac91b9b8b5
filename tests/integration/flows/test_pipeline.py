"""One real run on the demo scenes, from a built wheel. Each test restores the workspace that they share."""

import signal
import sqlite3
from contextlib import closing, contextmanager

import pytest

from emberwatch import Detector
from emberwatch.data.synthetic import write_demo_dataset
from emberwatch.paths import CHAMPION_MODEL, TEMPLATE_DIRECTORY
from emberwatch.pipeline.stage_execution import find_stage_changes, sort_stages
from emberwatch.registry.client import Registry
from emberwatch.workspace import layout
from emberwatch.workspace.config import load_config
from emberwatch.workspace.data_splits import load_samples
from emberwatch.workspace.data_versioning import read_data_version
from tests.support.installation import find_stage_process, wait_for_process_result, wait_until_exited

pytestmark = pytest.mark.slow

QUICK_OPTIONS = ("--epochs", "1", "--set", "export.calibration_images=8", "--set", "verifier.max_crops=4")


@pytest.fixture(scope="module")
def workspace(installation, tmp_path_factory):
    directory = tmp_path_factory.mktemp("pipeline") / "my site"
    installation.run(directory.parent, "emberwatch", "init", directory.name)
    (directory.parent / "run.log").write_text(installation.run(directory, "emberwatch", "run", *QUICK_OPTIONS))
    return directory


def get_champion(workspace):
    return Registry(load_config(workspace).registry, workspace, demo=True).get_champion()


def list_stale_stages(workspace):
    return {name.partition("@")[0] for name in find_stage_changes(workspace)}


@contextmanager
def edit_file(path, edit):
    original_content = path.read_bytes()
    path.write_bytes(edit(original_content))
    try:
        yield
    finally:
        path.write_bytes(original_content)


def test_bento_contains_the_registered_model(workspace):
    version = get_champion(workspace)
    info = Detector(next((workspace / layout.BENTO).rglob("model.onnx"))).info
    assert (info.run_id, info.commit) == (version.run_id, version.tags["commit"])
    assert info.data_version == read_data_version(workspace) == read_data_version(TEMPLATE_DIRECTORY)


def test_demo_model_does_not_replace_the_default(workspace):
    assert not (workspace / CHAMPION_MODEL).exists()
    assert not Registry(load_config(workspace).registry, workspace).list_versions()


def test_every_stage_is_a_prefect_task(workspace):
    with closing(sqlite3.connect(workspace / ".emberwatch/prefect/prefect.db")) as connection:
        tasks = connection.execute("SELECT name, state_type FROM task_run ORDER BY start_time").fetchall()
    stages = list(sort_stages(workspace))
    assert tasks[: len(stages)] == [(name, "COMPLETED") for name in stages]
    assert stages[-1] == "promote"


def test_output_is_short(workspace):
    assert len((workspace.parent / "run.log").read_text().split("\n")) < 60


def test_run_connects_to_loopback_only(workspace, installation):
    assert "127.0.0.1" in installation.read_contacted_hosts() <= {"127.0.0.1", "localhost", "::1"}


def test_second_run_does_nothing(workspace, installation):
    assert "Nothing has changed" in installation.run(workspace / "stages", "emberwatch", "run")
    assert "Data and pipelines are up to date" in installation.run(workspace, "dvc", "repro")


def test_dvc_shows_the_graph_the_metrics_and_the_plots(workspace, installation):
    assert "verifier@ember" in installation.run(workspace, "dvc", "dag")
    assert "map50" in installation.run(workspace, "dvc", "metrics", "show")
    installation.run(workspace, "dvc", "plots", "show")
    assert "Training loss of ember" in (workspace / "dvc_plots/index.html").read_text()


@pytest.mark.parametrize(
    ("old", "new", "expected_stages"),
    [
        ("mosaic: ", "mosaic: 0.123 #", {"train"}),
        ("int8: true", "int8: false", {"export"}),
        ("max_crops: ", "max_crops: 1", {"verifier"}),
        ("approval: false", "approval: true", {"gate"}),
        ("monitoring: ", "monitoring: '1 1 * * *' #", set()),
    ],
)
def test_parameter_affects_only_its_stages(workspace, old, new, expected_stages):
    with edit_file(workspace / layout.PARAMS, lambda text: text.replace(old.encode(), new.encode())):
        assert list_stale_stages(workspace) == expected_stages


def test_upgraded_module_affects_only_its_stages(workspace, installation):
    with edit_file(installation.site / "emberwatch/service/application.py", lambda code: code + b"\n"):
        assert list_stale_stages(workspace) == {"bento"}


def test_changed_test_image_does_not_repeat_training(workspace, installation):
    image = load_samples(workspace, "test")[0].image
    split_record = (workspace / layout.SPLIT_RECORD).read_bytes()
    with edit_file(image, lambda content: content[:-1] + bytes([content[-1] ^ 1])):
        installation.run(workspace, "dvc", "repro", "split")
        assert list_stale_stages(workspace) == {"describe", "verifier", "register", "gate"}
    (workspace / layout.SPLIT_RECORD).write_bytes(split_record)
    installation.run(workspace, "dvc", "repro", "split")
    assert list_stale_stages(workspace) == set()


def test_experiment_runs_only_the_affected_stage(workspace, installation):
    with edit_file(workspace / layout.PARAMS, bytes), edit_file(workspace / "dvc.lock", bytes):
        output = installation.run(workspace, "dvc", "exp", "run", "-S", "validate.max_set_aside=0.5")
    assert "Ran experiment" in output
    assert [line for line in output.splitlines() if line.startswith("Running")] == ["Running stage 'validate':"]


def test_interrupted_run_restores_the_data_and_the_settings(workspace, installation, tmp_path):
    def read_state():
        files = [(workspace / name).read_bytes() for name in (layout.DATA_FILE, layout.PARAMS)]
        return get_champion(workspace).version, files, sorted((workspace / layout.DATA).rglob("*"))

    expected_state = read_state()
    write_demo_dataset(tmp_path / "yard", 30)
    for image in (tmp_path / "yard").rglob("*.bmp"):  # unchanged, they would be known as the demo scenes
        content = image.read_bytes()
        image.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    with installation.start(workspace, "emberwatch", "run", "--data", tmp_path / "yard", "--epochs", "1000") as run:
        wait_for_process_result(lambda: find_stage_process(run, "ingest"), run, interval_s=0.05)
        descendants = run.children(recursive=True)
        run.send_signal(signal.SIGINT)
        assert run.wait(120) == 130
        wait_until_exited(descendants)
    assert run.log().rstrip().endswith("The same command resumes the run.")
    assert "Traceback" not in run.log()
    assert read_state() == expected_state
