"""Two workers with their own clones train two variants for a run, and one of them is killed."""

import subprocess
from contextlib import ExitStack

import pytest

from emberwatch.data.synthetic import write_demo_dataset
from emberwatch.pipeline.distributed.synchronization import JOB_STAGES
from emberwatch.utils.files import hash_file, read_json
from emberwatch.utils.processes import kill_process_tree
from emberwatch.workspace import layout
from emberwatch.workspace.dvc import open_dvc_repository
from emberwatch.workspace.git import DVC_RECORDS, commit_files
from emberwatch.workspace.params_file import update_params
from emberwatch.workspace.scaffold import create_workspace
from tests.support.installation import find_stage_process, wait_for_process_result
from tests.support.shared_servers import SECRET, run_shared_servers

pytestmark = pytest.mark.slow

VARIANTS = ("thin", "thinner")
SETTINGS = (
    "custom_variants.thin={base: ember, width: 0.12, depth: 0.1, block: conv, attention: null, heads: [32]}",
    "custom_variants.thinner={base: ember, width: 0.06, depth: 0.1, block: conv, attention: null, heads: [32]}",
    f"variants=[{','.join(VARIANTS)}]",
    *("train.size=64", "train.epochs=1", "export.int8=false", "verifier.enabled=false", "scale.work_pool=yard"),
)


@pytest.fixture
def workspace(installation, tmp_path):
    """A workspace with an S3 remote, whose origin is a bare repository."""
    (tmp_path / "servers").mkdir()
    with run_shared_servers(tmp_path / "servers", installation.environment) as (variables, endpoint):
        installation.environment |= variables
        directory = tmp_path / "the site"
        create_workspace(directory)
        write_demo_dataset(directory / layout.DATA / "scenes", 40)
        update_params(directory, SETTINGS)
        with open_dvc_repository(directory) as repository, repository.config.edit() as config:
            config["remote"]["shared"] = {"url": "s3://models/dvc", "endpointurl": endpoint}
            config["core"]["remote"] = "shared"
        subprocess.run(["git", "clone", "--quiet", "--bare", directory, tmp_path / "origin.git"], check=True)
        subprocess.run(["git", "-C", directory, "remote", "add", "origin", tmp_path / "origin.git"], check=True)
        yield directory


def test_run_survives_a_lost_worker_and_a_clone_pulls_its_models(installation, workspace, tmp_path):
    with ExitStack() as stack:
        first_worker, second_worker = (
            stack.enter_context(installation.start(tmp_path, "emberwatch", "worker", "yard", "origin.git", name))
            for name in ("first", "second")
        )
        run = stack.enter_context(installation.start(workspace, "emberwatch", "run"))
        wait_for_process_result(lambda: find_stage_process(first_worker, "train"), run)
        kill_process_tree(first_worker)
        wait_for_process_result(lambda: run.poll() is not None, second_worker, interval_s=1)
        logs = run.log() + first_worker.log() + second_worker.log()
    assert run.returncode == 0, logs
    assert run.log().count("restored from DVC's cache") == len(JOB_STAGES) * len(VARIANTS), logs
    assert run.log().count("lost its worker") == 1
    assert SECRET not in logs
    assert installation.read_contacted_hosts() <= {"127.0.0.1", "localhost", "::1"}
    assert {read_json(workspace / layout.REGISTERED / f"{name}.json")["version"] for name in VARIANTS} == {"1", "2"}
    assert not (workspace / "mlflow.db").exists()

    clone = tmp_path / "third"
    commit_files(workspace, [*DVC_RECORDS, layout.PARAMS, ".dvc/config"], "Record the run")
    subprocess.run(["git", "clone", "--quiet", workspace, clone], check=True)
    installation.run(clone, "emberwatch", "init", ".")
    installation.run(clone, "dvc", "pull", "plumes", "bento")
    model_paths = [layout.MODELS / name / layout.FINAL_MODEL for name in VARIANTS]
    for path in (*model_paths, layout.BENTO / "bento.yaml"):
        assert hash_file(clone / path) == hash_file(workspace / path)
    installation.run(clone, "dvc", "repro", "--single-item", f"start@{VARIANTS[0]}")

    output = installation.run(tmp_path, "emberwatch", "worker", "yard", "origin.git", workspace, fails=True)
    assert "a worker would overwrite its files" in output
