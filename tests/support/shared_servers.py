"""The servers that the machines of a site share, on loopback: Prefect, MLflow, and SeaweedFS for S3."""

import json
import subprocess
import sys
from contextlib import contextmanager, suppress

import httpx
import psutil

from emberwatch.utils.processes import kill_process_tree
from tests.support.camera_servers import find_program
from tests.support.waiting import find_free_port, wait_until

KEY, SECRET = "site-key", "site-secret-never-logged"


@contextmanager
def run_shared_servers(directory, environment):
    """Yield the environment variables for their clients, and the S3 endpoint, which has the bucket `models`."""
    prefect, mlflow, s3 = (f"http://127.0.0.1:{find_free_port()}" for _ in range(3))
    settings = environment | {
        "PREFECT_HOME": str(directory / "prefect"),
        "PREFECT_SERVER_UI_ENABLED": "false",
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    commands = {
        "weed": _get_seaweedfs_command(directory, _get_port(s3)),
        "prefect": [
            sys.executable,
            "-m",
            "prefect",
            "server",
            "start",
            "--host=127.0.0.1",
            f"--port={_get_port(prefect)}",
        ],
        "mlflow": [
            sys.executable,
            "-m",
            "mlflow",
            "server",
            "--host=127.0.0.1",
            f"--port={_get_port(mlflow)}",
            "--workers=1",
        ],
    }
    variables = {
        "PREFECT_API_URL": f"{prefect}/api",
        "PREFECT_HOME": str(directory / "prefect-client"),
        "MLFLOW_TRACKING_URI": mlflow,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    servers = []
    try:
        for name, command in commands.items():
            with (directory / f"{name}.log").open("w") as log:
                servers.append(psutil.Popen(command, cwd=directory, env=settings, stdout=log, stderr=subprocess.STDOUT))
        for url in (f"{prefect}/api/health", f"{mlflow}/health", f"{s3}/status"):
            wait_until(lambda url=url: _is_healthy(url), 300)
        _create_bucket(s3)
        yield variables, s3
    finally:
        for server in servers:
            with suppress(psutil.NoSuchProcess):
                kill_process_tree(server)
            server.wait()


def _get_seaweedfs_command(directory, s3_port):
    credentials = [{"accessKey": KEY, "secretKey": SECRET}]
    identity = {"name": "site", "credentials": credentials, "actions": ["Admin", "Read", "List", "Write"]}
    (directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = [
        f"-{part}.port{kind}={find_free_port()}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")
    ]
    s3 = ["-s3", f"-s3.port={s3_port}", f"-s3.port.grpc={find_free_port()}", "-s3.port.iceberg=0", "-s3.config=s3.json"]
    local = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB=64"]
    return [find_program("weed"), "server", "-dir=.", *local, *ports, *s3]


def _create_bucket(endpoint):
    import botocore.session

    credentials = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET, "region_name": "us-east-1"}
    botocore.session.get_session().create_client("s3", endpoint_url=endpoint, **credentials).create_bucket(
        Bucket="models"
    )


def _get_port(url):
    return url.rpartition(":")[2]


def _is_healthy(url):
    with suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False).is_success
    return False
