"""Digests of the stage inputs that `dvc.yaml` cannot name: environment variables and optional files."""

import hashlib
import os
import re
import shutil
from pathlib import Path

from emberwatch.paths import STATE_DIRECTORY
from emberwatch.pipeline.run_result import get_manual_promotion_id
from emberwatch.utils.files import write_atomically
from emberwatch.workspace.config import Config
from emberwatch.workspace.layout import REGISTERED

INPUT_DIGEST_DIRECTORY = STATE_DIRECTORY / "inputs"


def write_external_input_digests(workspace: Path, config: Config) -> None:
    directory = workspace / INPUT_DIGEST_DIRECTORY
    weights_paths = [workspace / name for name in (config.train.start_from, config.train.teacher) if name]
    weights_paths += [path.with_suffix(".onnx") for path in weights_paths]
    weights = b"".join(path.read_bytes() for path in weights_paths if path.is_file())
    write_atomically(directory / "weights", hashlib.sha256(weights).hexdigest())

    tracking_uri = os.environ.get("MLFLOW_TRACKING_URI") or config.registry.tracking_uri or ""
    tracking_uri = re.sub(r"//[^/]*@", "//", tracking_uri)  # a new password is not a new registry
    write_atomically(directory / "tracking", hashlib.sha256(tracking_uri.encode()).hexdigest())
    if not tracking_uri and not (workspace / "mlflow.db").exists():  # the registered versions went with the database
        shutil.rmtree(workspace / REGISTERED, ignore_errors=True)

    promotion_id = get_manual_promotion_id(workspace)
    if promotion_id or not (directory / "champion").exists():
        write_atomically(directory / "champion", promotion_id)
