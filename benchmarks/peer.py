"""Ultralytics, the peer to measure against. It is AGPL, so it runs in an environment of its own."""

import json
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path
from typing import Any

from emberwatch.telemetry import OPT_OUTS

DEFAULT_PEER_DIRECTORY = Path.home() / ".cache" / "emberwatch" / "peer"
PACKAGES = ("ultralytics", "openvino", "nncf", "onnx", "onnxslim", "onnxruntime", "bentoml")
PEER_ENV = {
    **OPT_OUTS,
    "YOLO_OFFLINE": "true",
    "YOLO_AUTOINSTALL": "false",
    "YOLO_VERBOSE": "false",
    "YOLO_CONFIG_DIR": tempfile.gettempdir(),
}


def get_peer_python(directory: Path = DEFAULT_PEER_DIRECTORY) -> Path:
    """Return the interpreter of the peer's environment, which is made on first use."""
    python = directory / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    if not python.exists():
        venv.create(directory)
    subprocess.run([sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", python, *PACKAGES], check=True)
    return python


def run_peer(task: str, work_directory: Path, directory: Path) -> Any:
    """Return the result of a task of `speed_peer.py`, which reads and writes in `work_directory`."""
    command = [get_peer_python(directory), Path(__file__).with_name("speed_peer.py"), task, work_directory]
    environment = os.environ | PEER_ENV | {"YOLO_CONFIG_DIR": str(work_directory)}
    process = subprocess.run(command, env=environment, cwd=work_directory, capture_output=True, text=True)
    if process.returncode:
        sys.exit(process.stderr)
    return json.loads((work_directory / "peer.json").read_text())
