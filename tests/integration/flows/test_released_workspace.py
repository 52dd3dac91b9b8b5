"""A workspace of 0.2.0, with its registry, champion and camera state, under this release's commands."""

import json
import shutil
import subprocess

import pytest

from emberwatch.data.synthetic import write_demo_dataset
from emberwatch.paths import CHAMPION_MODEL, STATE_DIRECTORY
from emberwatch.utils.files import hash_file
from emberwatch.workspace import layout
from tests.service.harness import SERVE_COMMAND, run_service
from tests.support.releases import FIXTURES, extract_archive, find_missing_keys, read_fixture_json

pytestmark = pytest.mark.slow

RELEASE = "0.2.0"
EXPECTED = read_fixture_json(RELEASE, "expected.json")


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    directory = tmp_path_factory.mktemp("released") / "old site"
    for archive in ("workspace.tar.gz", "registry.tar.gz"):
        extract_archive(RELEASE, archive, directory)
    shutil.copytree(FIXTURES / RELEASE / "state", directory / STATE_DIRECTORY)
    shutil.copytree(FIXTURES / RELEASE / "models", directory / "models")
    shutil.copy(FIXTURES / RELEASE / layout.SPLIT_RECORD, directory)
    write_demo_dataset(directory / layout.DATA / "scenes", 120)
    subprocess.run(["git", "init", "--quiet"], cwd=directory, check=True)
    return directory


def test_serve_keeps_the_champion_and_the_alarms(workspace):
    with run_service(SERVE_COMMAND, workspace) as service:
        assert service.get("/v1/model").json()["version"] == EXPECTED["onnx"]["version"]
        alarms = service.get("/v1/alarms").json()["alarms"]
        assert {alarm["camera"] for alarm in alarms} == {"yard", "gate", "roof"}
        assert "Serving the packaged" not in service.read_log()


def test_run_compare_promote_and_roll_back(workspace, installation):
    def run_command(*arguments):
        return installation.run(workspace, "emberwatch", *arguments)

    options = ("--epochs", "1", "--set", "export.int8=false", "--set", "verifier.max_crops=4")
    assert "emberwatch version 3" in run_command("run", *options)
    assert hash_file(workspace / CHAMPION_MODEL) == EXPECTED["onnx"]["version"]  # one epoch does not pass the gate
    comparison = run_command("compare", "--json")
    assert not find_missing_keys("compare", comparison)

    assert not find_missing_keys("promote", run_command("promote", "3", "--force", "--json"))
    lineage = run_command("trace", "--json")
    assert not find_missing_keys("trace", lineage)
    assert json.loads(lineage)["file_version"] == hash_file(workspace / CHAMPION_MODEL) != EXPECTED["onnx"]["version"]
    run_command("rollback")
    assert hash_file(workspace / CHAMPION_MODEL) == EXPECTED["onnx"]["version"]
