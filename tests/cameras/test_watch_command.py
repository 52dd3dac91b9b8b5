import itertools
import os
import signal
import subprocess
import sys

import pytest
from PIL import Image

from emberwatch.images import encode_jpeg
from emberwatch.paths import CHAMPION_MODEL, WORKSPACE_MARKERS
from tests.support.camera_servers import run_web_server
from tests.support.footage import MIDDLE, make_scene_image, write_video
from tests.support.receivers import WebhookServer
from tests.support.waiting import wait_until


def save_image(path, *boxes):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(make_scene_image(*boxes, size=(640, 384))).save(path)


@pytest.mark.slow
def test_recordings_run_on_their_own_clocks_and_are_logged(command, tmp_path):
    write_video(tmp_path / "burning.mp4", 15, fire=(2, 4))
    write_video(tmp_path / "quiet.mp4", 1)
    for minute in range(4):
        save_image(tmp_path / f"tower/{1532813226 + 60 * minute}.jpg", *[MIDDLE] * (minute >= 2))
    status, events, errors = command("watch", "burning.mp4", "quiet.mp4", "tower", "--json")
    assert status == 0
    assert sorted((event["camera"], event["time_s"], event["event"]) for event in events) == [
        ("burning", 2.72, "alarm_start"),
        ("burning", 14.08, "alarm_end"),
        ("tower", 180, "alarm_end"),
        ("tower", 180, "alarm_start"),
    ]
    assert f"State directory: {tmp_path / 'state'}" in errors
    assert sorted(command("events", "--json")[1], key=str) == sorted(events, key=str)


def test_broken_recording_and_broken_frame_stop_no_other(command, tmp_path, caplog):
    (tmp_path / "broken.mp4").write_text("no video")
    for index in range(3):
        save_image(tmp_path / f"frames/{index}.jpg", MIDDLE)
    (tmp_path / "frames/1.jpg").write_text("no image")
    (tmp_path / "cameras.yaml").write_text("cameras: {one: broken.mp4, two: frames}")
    status, events, _ = command("watch", "--json")
    assert status == 1
    assert {(event["camera"], event["event"]) for event in events} == {
        ("one", "camera_offline"),
        ("two", "alarm_start"),
        ("two", "alarm_end"),
    }
    assert all(text in caplog.text for text in ("broken.mp4", "1.jpg", "No receiver is configured"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing to watch"),
        (["gone.mp4"], "gone.mp4 does not exist"),
        (["admin:secret@127.0.0.1/live"], "does not exist"),
        (["ftp://admin:secret@127.0.0.1"], "must start with"),
        (["gone.yaml"], "gone.yaml: No such file"),
        (["--cameras", "rtsp://admin:secret@127.0.0.1/live"], "not a URL"),
        (["0", "--mqtt", "admin:secret@127.0.0.1"], "must start with mqtt://"),
    ],
)
def test_invalid_arguments_are_reported_without_secrets(command, arguments, message):
    status, _, errors = command("watch", *arguments)
    assert status == 1
    assert message in errors
    assert "secret" not in errors


@pytest.mark.slow
@pytest.mark.parametrize("stdout_fault", ["closed pipe", "full disk"])
def test_service_style_watch_survives_stdout_fault_and_reports_sigterm(tmp_path, color_model, stdout_fault):
    """It starts outside the workspace, whose champion alone sees this fire."""
    workspace, seeds = tmp_path / "site", itertools.count()
    (workspace / "models").mkdir(parents=True)
    (workspace / CHAMPION_MODEL).write_bytes(color_model.read_bytes())
    for marker in WORKSPACE_MARKERS:
        (workspace / marker).touch()

    def send_snapshot(request):
        request.reply(200, {"Content-Type": "image/jpeg"}, encode_jpeg(make_scene_image(MIDDLE, seed=next(seeds))))

    if stdout_fault == "closed pipe":
        read_end, stdout = os.pipe()
        os.close(read_end)
    else:
        stdout = os.open("/dev/full", os.O_WRONLY)
    with run_web_server(send_snapshot) as host, WebhookServer() as webhook:
        (workspace / "cameras.yaml").write_text(f"cameras: {{gate: 'http://{host}/'}}\nwebhook: {webhook.url}")
        arguments = [sys.executable, "-m", "emberwatch", "watch", workspace / "cameras.yaml"]
        with subprocess.Popen(
            arguments, cwd=tmp_path, stdout=stdout, env=os.environ | {"HOME": str(tmp_path)}
        ) as process:
            os.close(stdout)
            try:
                wait_until(lambda: {"alarm_start", "fault"} <= {event["event"] for event in webhook.events}, 90)
            finally:
                process.send_signal(signal.SIGTERM)
        assert process.returncode == 0
        assert (webhook.events[-1]["event"], webhook.events[-1]["reason"]) == ("watch_stopped", "stopped by SIGTERM")
    assert (workspace / ".emberwatch" / "cameras.db").exists()


@pytest.mark.slow
def test_watching_imports_only_the_base_install():
    code = "import sys, emberwatch.cameras.site, emberwatch.events.mqtt, emberwatch.evaluation.clip_report\n"
    code += (
        "print(sys.modules.keys() & {'torch', 'dvc', 'prefect', 'mlflow', 'bentoml', 'pandas', 'onnx', 'matplotlib'})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
