import os
import subprocess
import sys

import bentoml
import psutil
import pytest

from emberwatch import Detector, EmberwatchError
from emberwatch.service.bento import ARCHIVE_FILE, build_bento
from tests.service.harness import FIRE_BOX, get_camera_row, make_scene_jpeg, raise_alarm, run_service

# Python imports this at start-up. It leaves the Bento no Emberwatch but its own, no pipeline package and no network.
SITE_CUSTOMIZE = """
import os, sys

class ImportBlocker:
    def find_spec(self, name, path=None, target=None):
        if name in ("torch", "dvc", "prefect", "mlflow", "onnx", "pandas", "great_expectations"):
            raise ModuleNotFoundError(name=name)

def block_lookup(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", "localhost"):
        print("Looked up", arguments[0], flush=True)
        raise OSError("no network")

sys.meta_path.insert(0, ImportBlocker())
sys.addaudithook(block_lookup)
sys.path[:] = [path for path in sys.path if not os.path.exists(os.path.join(path, "..", "pyproject.toml"))]
"""


@pytest.mark.slow
def test_imported_bento_serves_bentoml_client_on_its_own(tmp_path, color_model):
    bento_directory = tmp_path / ".hidden directory" / "bento"
    bento_directory.mkdir(parents=True)
    (bento_directory / "bento.yaml").write_text("an earlier build")
    version = Detector(color_model).version
    tag = build_bento(color_model, bento_directory)
    assert tag == f"emberwatch:{version}"
    requirements = (bento_directory / "env" / "python" / "requirements.txt").read_text()
    assert "bentoml==" in requirements
    assert not [name for name in ("emberwatch", "torch", "dvc", "prefect", "mlflow") if name in requirements]
    assert (bento_directory / "src" / "emberwatch" / "shipped" / "verifier.onnx").exists()
    (setup_script,) = (bento_directory / "env" / "docker").glob("script__*")
    assert "/state" in setup_script.read_text()
    assert setup_script.name in (bento_directory / "env" / "docker" / "Dockerfile").read_text()

    (tmp_path / "sitecustomize.py").write_text(SITE_CUSTOMIZE)
    (tmp_path / "frame.jpg").write_bytes(make_scene_jpeg(fire=True))
    environment = {"PYTHONPATH": str(tmp_path), "BENTOML_HOME": str(tmp_path / "store")}
    bentoml_command = [sys.executable, "-m", "bentoml"]
    subprocess.run(
        [*bentoml_command, "import", bento_directory / ARCHIVE_FILE], env=os.environ | environment, check=True
    )
    environment |= {"EMBERWATCH_TOKEN": "s3cret", "BENTOML_DO_NOT_TRACK": "False"}
    imported_directory = tmp_path / "store" / "bentos" / "emberwatch" / version
    with run_service([*bentoml_command, "serve", imported_directory], tmp_path, **environment) as service:
        connections = psutil.Process(service.process.pid).net_connections()
        assert {connection.laddr.ip for connection in connections} == {"127.0.0.1"}
        assert service.post("/v1/detect", content=make_scene_jpeg()).status_code == 401
        assert service.get("/schema.json").status_code == 401
        service.headers["authorization"] = "Bearer s3cret"
        with bentoml.SyncHTTPClient(str(service.base_url), token="s3cret") as client:
            assert client.detect(tmp_path / "frame.jpg")["detections"][0]["box"] == FIRE_BOX
            assert client.detect(image=tmp_path / "frame.jpg", camera="gate", conf=1)["detections"] == []
        assert get_camera_row(service, "gate")
        assert raise_alarm(service, "yard")["model"] == version
        regions = {"masks": [{"area": [0, 0, 0.1, 0.1]}], "zones": []}
        assert service.put("/v1/cameras/regions?camera=yard", json=regions).is_success
        assert "yard" in (tmp_path / ".emberwatch" / "cameras.yaml").read_text()
        assert service.get("/").is_success
        assert service.get("/v1/drift/report").is_success
        service.process.terminate()
        service.process.wait(60)
        assert "Looked up" not in service.read_log()
        assert "s3cret" not in service.read_log()


def test_failed_build_keeps_existing_files(tmp_path, color_model):
    (tmp_path / "notes.txt").write_text("some notes")
    with pytest.raises(EmberwatchError, match="not a Bento"):
        build_bento(color_model, tmp_path)
    (tmp_path / "bento.yaml").write_text("an earlier build")
    with pytest.raises(EmberwatchError, match=r"notes\.txt"):
        build_bento(tmp_path / "notes.txt", tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bento.yaml", "notes.txt"]
