import shutil
from contextlib import ExitStack

import pytest
from starlette.testclient import TestClient

from emberwatch.service.application import Application
from emberwatch.service.serving_directory import PACKAGED_DIRECTORY
from emberwatch.service.settings import ServiceSettings
from tests.service.harness import CAMERAS_YAML


@pytest.fixture
def make_client(tmp_path, color_model):
    """Run the application in this process, without a socket. `peer` is the client's apparent address."""
    (tmp_path / "cameras.yaml").write_text(CAMERAS_YAML)
    shutil.copy(color_model, tmp_path / "model.onnx")
    files = {"model": tmp_path / "model.onnx", "state": tmp_path / "state", "cameras": tmp_path / "cameras.yaml"}

    def create_client(peer="127.0.0.1", **settings):
        application = Application(PACKAGED_DIRECTORY, ServiceSettings(**files | settings))
        stack.callback(application.close)
        return TestClient(application, "http://127.0.0.1:3000", client=(peer, 50000))

    with ExitStack() as stack:
        yield create_client


@pytest.fixture
def client(make_client):
    return make_client()
