import socket

import httpx
import psutil
import pytest

from emberwatch import Detector, EmberwatchError
from emberwatch.paths import CHAMPION_MODEL
from emberwatch.registry.client import DATABASE_FILE, URI_VARIABLE, Registry
from emberwatch.registry.promotion import apply_promotion, decide_promotion
from emberwatch.registry.settings import RegistrySettings
from emberwatch.registry.ui_server import run_mlflow_ui
from emberwatch.workspace.registry_access import download_model
from tests.support.waiting import wait_until


@pytest.fixture
def bound_socket():
    """A port of this test's own, on which nothing listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder


@pytest.mark.slow
def test_ui_on_loopback_is_tracking_server_for_edge_box(registry, bound_socket, tmp_path, monkeypatch, scenes, gate):
    port = bound_socket.getsockname()[1]
    with pytest.raises(EmberwatchError, match=f"cannot use port {port}"), run_mlflow_ui(registry, port):
        pass
    bound_socket.close()
    existing_processes = set(psutil.Process().children(recursive=True))
    with run_mlflow_ui(registry, port) as url:
        assert "<title>MLflow" in httpx.get(url, trust_env=False).text
        server_processes = set(psutil.Process().children(recursive=True)) - existing_processes
        assert {link.laddr.ip for process in server_processes for link in process.net_connections()} == {"127.0.0.1"}
        edge_directory = tmp_path / "edge_directory"
        edge_directory.mkdir()
        remote = Registry(RegistrySettings(tracking_uri=f"http://127.0.0.1:{port}", name="emberwatch"), edge_directory)
        assert apply_promotion(remote, decide_promotion(remote, ["2"], scenes, gate)).promoted
        assert (edge_directory / CHAMPION_MODEL).exists() and not (edge_directory / DATABASE_FILE).exists()
        monkeypatch.setenv(URI_VARIABLE, remote.uri)
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.chdir(tmp_path)
        followed = download_model("models:/emberwatch@champion", follow=True)
        followers = set(psutil.Process().children()) - existing_processes - server_processes
        try:
            assert Detector(followed).info.variant == "twin"
            registry.client.set_registered_model_alias("emberwatch", "champion", "3")
            wait_until(lambda: Detector(followed, engine="onnxruntime").info.variant == "loose", 120)
        finally:
            for process in followers:
                process.kill()
    with pytest.raises(httpx.ConnectError):
        httpx.get(url, trust_env=False)


@pytest.mark.parametrize(
    "uri",
    [
        "https://me:hunter2@127.0.0.1",
        "https://hunter2@127.0.0.1",
        "mysql://me:a/hunter2@x",
        "mysql://x?password=hunter2",
    ],
)
def test_credentials_in_settings_are_refused_without_echo(uri):
    with pytest.raises(ValueError, match="holds credentials") as error:
        RegistrySettings(tracking_uri=uri, name="emberwatch")
    assert "hunter2" not in str(error.value)


def test_unreachable_server_error_omits_password(tmp_path, monkeypatch, bound_socket):
    monkeypatch.setenv(URI_VARIABLE, f"http://me:hunter2@127.0.0.1:{bound_socket.getsockname()[1]}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with pytest.raises(EmberwatchError, match=r"MLflow failed: .*127\.0\.0\.1") as error:
        Registry(RegistrySettings(tracking_uri=None, name="emberwatch"), tmp_path).get_champion()
    assert "hunter2" not in str(error.value)
