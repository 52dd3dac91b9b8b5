import itertools
import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import av
import pytest

from emberwatch import Detector
from emberwatch.cameras.frame_scheduler import FrameScheduler
from emberwatch.cameras.manager import CameraManager
from emberwatch.cameras.settings import CamerasConfig
from emberwatch.images import decode_image, encode_jpeg
from tests.support.camera_servers import run_rtsp_server, run_web_server
from tests.support.footage import MIDDLE, make_scene_image, write_video
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

SEEDS = itertools.count()


def encode_fire_image(size):
    return encode_jpeg(make_scene_image(MIDDLE, size=size, seed=next(SEEDS)))


def send_snapshot(request, size=(320, 192)):
    request.reply(200, {"Content-Type": "image/jpeg"}, encode_fire_image(size))


def send_mjpeg(request, size=(320, 192), frame_count=500):
    request.reply(200, {"Content-Type": "multipart/x-mixed-replace; boundary=frame"})
    for _ in range(frame_count):
        request.wfile.write(b"--frame\r\nContent-Type: image/jpeg\r\n\r\n" + encode_fire_image(size) + b"\r\n")
        time.sleep(0.1)


def create_config(**cameras):
    cameras = {name: {"source": camera} if isinstance(camera, str) else camera for name, camera in cameras.items()}
    return CamerasConfig(cameras={name: {"interval": 0.1, **camera} for name, camera in cameras.items()})


@pytest.fixture
def watch_cameras(tmp_path, color_model):
    detector = Detector(color_model, threads=1)

    @contextmanager
    def run_scheduler(get_detector=lambda: detector, **cameras):
        events = []

        def wait_for_event(camera, event_type):
            matches = wait_until(lambda: [e for e in events if (e["camera"], e["event"]) == (camera, event_type)])
            events.remove(matches[0])
            return matches[0]

        with (
            CameraManager(tmp_path / "state", create_config(**cameras), events.append) as manager,
            FrameScheduler(manager, get_detector, 1) as scheduler,
        ):
            yield SimpleNamespace(manager=manager, scheduler=scheduler, events=events, wait_for_event=wait_for_event)

    return run_scheduler


def test_failing_cameras_report_a_reason_and_block_no_other(watch_cameras, monkeypatch, tmp_path, capfd):
    monkeypatch.setattr("emberwatch.cameras.health.FRAME_TIMEOUT_S", 3)
    is_released, clip = threading.Event(), write_video(tmp_path / "a.mp4", 1, movflags="faststart").read_bytes()
    handlers = {
        "healthy": send_snapshot,
        "hung": lambda _: is_released.wait(),
        "frozen": lambda request: request.reply(200, {}, encode_jpeg(make_scene_image())),
        "page": lambda request: request.reply(200, {"Content-Type": "text/html"}, b"<html>"),
        "file": lambda request: request.reply(200, {"Content-Type": "video/mp4"}, clip),
    }
    expected_reasons = {"hung": "no frame", "frozen": "frozen", "page": "not an image", "file": "a recording"}
    with (
        run_web_server(lambda request: handlers[request.path[1:].split("?")[0]](request)) as host,
        watch_cameras(**{name: f"http://admin:secret@{host}/{name}?key=secret" for name in handlers}) as site,
    ):
        site.wait_for_event("healthy", "alarm_start")
        reasons = {name: site.wait_for_event(name, "camera_offline")["reason"] for name in expected_reasons}
        is_released.set()
    assert {name: reason for name, reason in reasons.items() if expected_reasons[name] not in reason} == {}
    assert "secret" not in str(reasons) + str(capfd.readouterr())


def test_rejected_password_is_not_retried_until_the_settings_change(watch_cameras):
    attempts = []

    def handle_request(request):
        attempts.append(request.headers["Authorization"])
        if request.headers["Authorization"] == "Basic YWRtaW46cmlnaHQ=":  # admin:right
            return send_snapshot(request)
        return request.reply(401, {"WWW-Authenticate": 'Basic realm="cam"'})

    with run_web_server(handle_request) as host, watch_cameras(gate=f"http://admin:wrong@{host}/") as site:
        assert "next attempt in 5 minutes" in site.wait_for_event("gate", "camera_offline")["reason"]
        assert len(list(filter(None, attempts))) == 1
        site.manager.apply_settings(create_config(gate=f"http://admin:right@{host}/"))
        site.scheduler.apply_settings()
        site.wait_for_event("gate", "camera_online")


def test_stream_reconnects_at_another_resolution(watch_cameras, monkeypatch):
    monkeypatch.setattr("emberwatch.cameras.health.FAILURE_GRACE_S", 0)
    server = SimpleNamespace(handle_request=lambda request: send_mjpeg(request, frame_count=2))
    with (
        run_web_server(lambda request: server.handle_request(request)) as host,
        watch_cameras(gate=f"http://{host}") as site,
    ):
        site.wait_for_event("gate", "camera_online")
        server.handle_request = lambda request: request.reply(503)
        site.wait_for_event("gate", "camera_offline")
        server.handle_request = lambda request: send_mjpeg(request, size=(640, 384))
        wait_until(lambda: site.manager.store.cameras.get_camera("gate")["width"] == 640)
        site.wait_for_event("gate", "alarm_start")


def test_substream_alarm_gets_a_clip_and_a_main_stream_image(watch_cameras, tmp_path, monkeypatch):
    monkeypatch.setattr("emberwatch.cameras.scheduling.alarm_recorder.POST_ALARM_S", 1)
    main_requests = []

    def send_main_image(request):
        main_requests.append(request)
        send_snapshot(request, size=(1280, 768))

    video = write_video(tmp_path / "a.mp4", 8, fire=(2, 8), x264="keyint=10:bframes=0")
    with (
        run_rtsp_server(tmp_path, video) as rtsp_host,
        run_web_server(send_main_image) as host,
        watch_cameras(
            gate={"source": f"http://{host}", "substream": f"rtsp://admin:secret@{rtsp_host}/camera"}
        ) as site,
    ):
        alarm = site.wait_for_event("gate", "alarm_start")
        clip_path = wait_until(lambda: site.manager.store.evidence.get_clip_path(alarm["alarm"]))
        image_path = wait_until(lambda: next(clip_path.parent.glob("main-stream.jpg"), None))
    assert alarm["width"] == 320
    assert decode_image(image_path).width == 1280
    assert len(main_requests) == 1
    with av.open(clip_path) as clip:
        frames = [frame.to_ndarray(format="rgb24") for frame in clip.decode(video=0)]
    assert len(frames) > 25
    assert any(frame[96, 160, 0] > 240 for frame in frames)


def test_blocked_worker_is_reported_as_overload_and_not_as_an_outage(watch_cameras, color_model, monkeypatch):
    monkeypatch.setattr("emberwatch.cameras.health.FRAME_TIMEOUT_S", 2)
    monkeypatch.setattr("emberwatch.cameras.frame_scheduler.UPDATE_INTERVAL_S", 0.1)
    monkeypatch.setattr("emberwatch.cameras.scheduling.load_controller.STARTUP_S", 0)
    monkeypatch.setattr("emberwatch.cameras.frame_scheduler.STALL_TIMEOUT_S", 3)
    is_released, detector = threading.Event(), Detector(color_model, threads=1)
    with (
        run_web_server(send_mjpeg) as host,
        watch_cameras(lambda: is_released.wait() and detector, gate=f"http://{host}") as site,
    ):
        assert "1 cameras wait" in site.wait_for_event("", "overload")["reason"]
        wait_until(lambda: site.scheduler.is_stalled)
        assert site.scheduler.get_load().is_overloaded
        is_released.set()
        site.wait_for_event("", "overload_end")
        site.wait_for_event("gate", "alarm_start")
        assert "camera_offline" not in [event["event"] for event in site.events]


def test_long_queue_that_moves_is_not_a_stall(watch_cameras, color_model, monkeypatch):
    monkeypatch.setattr("emberwatch.cameras.frame_scheduler.STALL_TIMEOUT_S", 1.5)
    detector = Detector(color_model, threads=1)

    def get_slow_detector():
        time.sleep(0.2 if threading.current_thread().name.startswith("analysis") else 0)
        return detector

    with (
        run_web_server(send_snapshot) as host,
        watch_cameras(get_slow_detector, **{f"camera-{index}": f"http://{host}" for index in range(16)}) as site,
    ):
        wait_until(lambda: site.scheduler._get_max_pending_wait_s() > 2)
        assert not site.scheduler.is_stalled
