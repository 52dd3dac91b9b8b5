"""MLflow's web UI, served on loopback for the duration of a command."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from emberwatch.registry.client import ARTIFACT_DIRECTORY, Registry, translate_errors
from emberwatch.registry.settings import CREDENTIALS
from emberwatch.utils.local_server import run_local_server
from emberwatch.utils.ports import LOOPBACK_HOST, find_free_port
from emberwatch.utils.processes import exit_with_parent

SERVER_NAME = "MLflow's UI"


@contextmanager
def run_mlflow_ui(registry: Registry, port: int) -> Iterator[str]:
    """Yield the URL of the registry's runs: on its tracking server, or on one that is started for its database."""
    with translate_errors():
        runs_path = f"/#/experiments/{registry.ensure_experiment()}/runs?workflowType=machine_learning"
    if registry.uri.startswith(("http://", "https://")):
        yield CREDENTIALS.sub("", registry.uri).rstrip("/") + runs_path
        return
    port = find_free_port(SERVER_NAME, port)
    url = f"http://{LOOPBACK_HOST}:{port}"
    env = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": registry.uri,
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # its job runners are several more processes
    }
    command = [sys.executable, "-m", __name__, "--host", LOOPBACK_HOST, "--port", str(port), "--workers", "1"]
    command += ["--no-serve-artifacts", "--default-artifact-root", (registry.workspace / ARTIFACT_DIRECTORY).as_uri()]
    # The URI of a remote database may hold its password, which the server would log.
    log_path = registry.state_directory / "mlflow-ui.log" if registry.is_local else None
    with run_local_server(SERVER_NAME, command, f"{url}/health", log_path, env):
        yield url + runs_path


if __name__ == "__main__":
    from mlflow.cli import server

    exit_with_parent()
    server()
