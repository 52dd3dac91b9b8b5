import base64
import os
import sys
from pathlib import Path

import httpx
import mlflow.pyfunc
import pandas as pd
import pytest

from emberwatch import Detector
from emberwatch.registry.client import URI_VARIABLE
from emberwatch.utils.local_server import run_local_server
from emberwatch.utils.ports import find_free_port
from emberwatch.workspace.registry_access import download_model

pytestmark = pytest.mark.slow
URI = "models:/emberwatch/1"


def test_pyfunc_gives_detector_boxes(registry, scenes, monkeypatch):
    monkeypatch.setenv(URI_VARIABLE, registry.uri)
    detector, images = Detector(download_model(URI)), [sample.image.read_bytes() for sample in scenes[:3]]
    model = mlflow.pyfunc.load_model(URI)
    assert model.predict(pd.DataFrame({"image": images})) == [detector.detect(image).to_dict() for image in images]
    assert model.predict({"image": images[2:]}, params={"conf": 1.0})[0]["detections"] == []
    assert model.predict(model.input_example) == [{"width": 32, "height": 32, "detections": []}]
    assert "emberwatch==" in (detector.path.parent / "requirements.txt").read_text()


def test_mlflow_models_serve_gives_detector_boxes(registry, scenes, tmp_path):
    port, image = find_free_port("The model server", 0), scenes[2].image.read_bytes()
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "mlflow", "models", "serve", "-m", URI, "--env-manager", "local", "-p", str(port)]
    env = os.environ | {URI_VARIABLE: registry.uri, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    with run_local_server("The model server", command, f"{url}/ping", tmp_path / "server.log", env):
        request = {"dataframe_records": [{"image": base64.b64encode(image).decode()}]}
        response = httpx.post(f"{url}/invocations", json=request, trust_env=False, timeout=120)
    assert response.json() == {"predictions": [Detector(download_model(URI)).detect(image).to_dict()]}
