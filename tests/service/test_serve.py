"""`emberwatch serve` as a real process."""

import http.client
import json
import shutil
import socket
import subprocess
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from typer.testing import CliRunner

from emberwatch import Detector, EmberwatchError
from emberwatch.cli.serve import app
from emberwatch.paths import CHAMPION_MODEL, SHIPPED_MODEL
from emberwatch.service.serving_directory import PACKAGED_DIRECTORY
from emberwatch.service.uploads import MAX_BODY_BYTES
from emberwatch.utils.files import write_atomically
from tests.service.harness import (
    CAMERAS_YAML,
    FIRE_BOX,
    SERVE_COMMAND,
    find_event,
    make_scene_jpeg,
    read_metric,
    run_service,
)
from tests.support.camera_servers import run_web_server
from tests.support.color_model import write_color_model
from tests.support.receivers import MailServer, WebhookServer
from tests.support.waiting import find_free_port, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """Serve outside any workspace, with files named by relative paths, and with a socket in the role of systemd."""
    directory = tmp_path_factory.mktemp("a site")
    (directory / "cameras.yaml").write_text(CAMERAS_YAML)
    write_color_model(directory / "model.onnx", run_id="run-1", commit="c0ffee", data_version="data-1")
    command, socket_path = [*SERVE_COMMAND, "--model", "model.onnx", "--state", "state"], str(directory / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notifications:
        notifications.bind(socket_path)
        notifications.settimeout(30)
        with run_service(command, directory, NOTIFY_SOCKET=socket_path) as client:
            client.notifications = notifications
            yield client


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize("options", [["--data-binary", "@x.jpg"], ["-F", "image=@x.jpg"]])
def test_curl_gets_boxes_and_model_lineage(service, options, tmp_path):
    (tmp_path / "x.jpg").write_bytes(make_scene_jpeg(fire=True) + bytes(2_000_000))  # causes `Expect: 100-continue`
    command = ["curl", "--silent", "--fail", "--noproxy", "*", *options, f"{service.base_url}/v1/detect"]
    result = json.loads(subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout)
    assert result["detections"][0]["box"] == FIRE_BOX
    assert result["model"]["version"] == Detector(service.directory / "model.onnx").version
    assert result["model"].items() >= {"run_id": "run-1", "commit": "c0ffee", "data_version": "data-1"}.items()


def test_service_is_one_process_on_one_loopback_port(service):
    process = psutil.Process(service.process.pid)
    listeners = [connection for connection in process.net_connections() if connection.status == psutil.CONN_LISTEN]
    assert [tuple(listener.laddr) for listener in listeners] == [("127.0.0.1", service.base_url.port)]
    assert process.children() == []
    assert service.get("/static_content/index.html").status_code == 404
    assert service.get("/v1/events", headers={"x-forwarded-for": "192.0.2.7"}).status_code == 401


def test_startup_log_names_model_and_state_directory(service):
    assert "model.onnx" in service.read_log()
    assert str(service.directory / "state") in service.read_log()
    assert "Serving without" not in service.read_log()


def test_service_feeds_systemd_watchdog(service):
    assert [service.notifications.recv(100) for _ in range(2)] == [b"READY=1\nWATCHDOG=1"] * 2


@pytest.mark.parametrize("path", ["/v1/detect", "/detect"])
def test_url_is_never_fetched(service, path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/x.jpg"
        bodies = {"content": url, "json": {"image": url}, "data": {"image": url}, "files": {"image": (None, url)}}
        for kind, body in bodies.items():
            assert "never fetched" in service.post(path, **{kind: body}).json()["error"]
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_large_body_is_refused_by_its_header(service):
    connection = http.client.HTTPConnection("127.0.0.1", service.base_url.port, timeout=30)
    connection.request("POST", "/v1/detect", headers={"Content-Length": str(MAX_BODY_BYTES + 1)})
    assert b"over 25 MB" in connection.getresponse().read()
    connection.close()


@pytest.mark.parametrize("is_chunked", [False, True])
def test_client_that_sends_whole_large_body_reads_error(service, is_chunked):
    body = bytes(2 * MAX_BODY_BYTES)
    with pytest.raises(urllib.error.HTTPError, match="413"):
        urllib.request.urlopen(f"{service.base_url}/v1/detect", iter([body]) if is_chunked else body)


def test_stalled_uploads_block_no_other_client(service):
    connections = [socket.create_connection(("127.0.0.1", service.base_url.port)) for _ in range(100)]
    for connection in connections:
        connection.sendall(b"POST /v1/detect HTTP/1.1\r\nHost: localhost\r\nContent-Length: 20000000\r\n\r\nx")
    assert service.post("/v1/detect", content=make_scene_jpeg()).is_success
    for connection in connections:
        connection.close()
    assert service.post("/v1/detect", content=make_scene_jpeg()).is_success
    assert "Traceback" not in service.read_log()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["--host", "0.0.0.0"], "needs a token"),
        (["--model", "absent.onnx"], "absent.onnx"),
        (["--cameras", "absent.yaml"], "absent.yaml does not exist"),
        (["--threads", "0"], "--threads: "),
        (["--port", "BUSY"], "already in use"),
    ],
)
def test_startup_error_is_a_message(service, color_model, tmp_path, monkeypatch, options, reason):
    monkeypatch.delenv("EMBERWATCH_TOKEN", raising=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: pytest.fail("the server started"))
    options = [option.replace("BUSY", str(service.base_url.port)) for option in options]
    defaults = ["--port", str(find_free_port()), "--model", str(color_model), "--state", "state"]
    result = CliRunner().invoke(app, [*defaults, *options])
    assert isinstance(result.exception, EmberwatchError)
    assert reason in str(result.exception)


def test_camera_added_to_file_is_watched_and_its_fire_is_mailed(service):
    def send_snapshot(handler):
        handler.reply(200, {"Content-Type": "image/jpeg"}, make_scene_jpeg(fire=True))

    with run_web_server(send_snapshot) as address, MailServer() as mail:
        settings = f"  gate: {{source: 'http://{address}/', interval: 0.2}}\nnotify: ['{mail.url}']\n"
        (service.directory / "cameras.yaml").write_text(CAMERAS_YAML + settings)
        (alarm,) = wait_until(lambda: service.get("/v1/alarms?camera=gate").json()["alarms"])
        message = wait_until(lambda: next((message for message in mail.messages if "gate" in message["subject"]), None))
        (service.directory / "cameras.yaml").write_text(CAMERAS_YAML)
    assert f"{service.base_url}/#alarm={alarm['alarm']}" in message.get_body(("plain", "html")).get_content()
    (attachment,) = message.iter_attachments()
    assert attachment.get_content() == service.get(f"/v1/alarms/{alarm['alarm']}/snapshot").content


def test_workspace_with_broken_script_serves_each_champion_under_load(tmp_path):
    for name in ("dvc.yaml", "params.yaml", "stages", "flows"):
        (tmp_path / name).touch()
    shutil.copytree(PACKAGED_DIRECTORY, tmp_path / "serving")
    (tmp_path / "serving" / "service.py").write_text("import a_package_that_is_not_installed")
    first, second = (write_color_model(tmp_path / name, run_id=name).read_bytes() for name in ("first", "second"))
    jpeg, stop = make_scene_jpeg(), threading.Event()

    def get_served_model():
        return service.post("/v1/detect?camera=yard", content=jpeg).raise_for_status().json()["model"]

    def post_until_stopped():
        while not stop.wait(0.05):
            get_served_model()

    def replace_champion(content, run_id):
        write_atomically(tmp_path / CHAMPION_MODEL, content)
        wait_until(lambda: get_served_model()["run_id"] == run_id)

    with (
        WebhookServer() as webhook,
        run_service(SERVE_COMMAND, tmp_path, EMBERWATCH_WEBHOOK=webhook.url) as service,
        ThreadPoolExecutor(2) as pool,
    ):
        assert get_served_model()["version"] == Detector(SHIPPED_MODEL).version
        assert "a_package_that_is_not_installed" in service.read_log()
        clients = [pool.submit(post_until_stopped) for _ in range(2)]
        try:
            replace_champion(first, "first")
            write_atomically(tmp_path / CHAMPION_MODEL, second[:500])
            assert "champion.onnx" in wait_until(lambda: service.get("/v1/model").json()["error"])
            assert get_served_model()["run_id"] == "first"
            assert read_metric(service, "model_load_failed") == 1
            replace_champion(second, "second")
        finally:
            stop.set()
        assert [client.exception() for client in clients] == [None] * 2
        assert service.get("/v1/model").json()["error"] is None
        assert (tmp_path / ".emberwatch" / "cameras.db").exists()
        service.process.terminate()
        assert service.process.wait(60) == 0, service.read_log()
        assert find_event(webhook.events, "watch_stopped")
