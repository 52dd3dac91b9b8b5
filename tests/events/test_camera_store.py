import subprocess
import sys

import pytest

from emberwatch import EmberwatchError
from emberwatch.events.store import EventStore
from tests.events.simulation import list_types, make_alarm_start, make_status
from tests.support.receivers import RecordingNotifier


@pytest.mark.parametrize("step_s", [-86_400, 0, 86_400])
def test_hung_process_is_detected_whatever_the_wall_clock_does(start_site, store, clock, step_s):
    site = start_site()
    site.store.cameras.upsert_status(make_status())
    site.start_alarm()
    clock.step_wall_clock(step_s)
    clock.advance(8)
    assert store.cameras.get_camera("gate")["state"] == "alarm"
    clock.advance(2)
    camera = store.cameras.get_camera("gate")
    assert (camera["state"], camera["attended"], camera["open_alarms"]) == ("offline", False, 1)


@pytest.mark.slow
def test_killed_process_is_detected_without_a_timeout(tmp_path, monkeypatch):
    monkeypatch.setattr("emberwatch.events.liveness.UNATTENDED_S", 1e9)
    code = (
        "import pathlib, sys; from emberwatch.events.store import EventStore\n"
        f"store = EventStore(pathlib.Path(sys.argv[1])); store.cameras.upsert_status({make_status()})\n"
        "print(flush=True); input()"
    )
    command = [sys.executable, "-c", code, tmp_path]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process,
        EventStore(tmp_path) as store,
    ):
        process.stdout.readline()
        assert store.cameras.get_camera("gate")["state"] == "online"
        process.kill()
        process.wait()
        assert store.cameras.get_camera("gate")["state"] == "offline"


def test_another_process_reports_the_cameras_of_a_hung_one(start_site):
    receiver = RecordingNotifier()
    watch, serve = start_site(), start_site(receiver)
    watch.store.cameras.upsert_status(make_status())
    serve.run_for(40, step_s=1)
    assert list_types(receiver.events) == ["camera_offline"]
    watch.store.cameras.upsert_status(make_status())
    serve.run_for(1)
    assert list_types(receiver.events) == ["camera_offline", "camera_online"]


def test_orphaned_alarms_end_unless_their_camera_is_configured(start_site, clock, tmp_path):
    site = start_site()
    site.publisher.set_cameras(["configured"], tmp_path / "cameras.yaml")
    for camera, origin in (("configured", "live"), ("abandoned", "live"), ("clip", "recording")):
        site.store.cameras.upsert_status(make_status(camera, origin=origin))
        site.publisher.publish(make_alarm_start(camera, camera, clock), origin)
    site.kill()
    site = start_site()
    site.run_for(0)
    assert site.store.alarms.get_alarm("clip")["end_reason"] == "interrupted"
    assert len(site.store.alarms.list_open_alarms()) == 2
    site.run_for(310, step_s=5)
    assert [alarm["alarm"] for alarm in site.store.alarms.list_open_alarms()] == ["configured"]


def test_camera_that_leaves_the_file_is_removed_and_can_return(start_site, tmp_path):
    receiver = RecordingNotifier()
    site = start_site(receiver)
    site.publisher.set_cameras(["gate", "yard"], tmp_path / "cameras.yaml")
    for name in ("gate", "yard", "posted"):
        site.store.cameras.upsert_status(make_status(name), b"jpeg")
    site.start_alarm()
    site.publisher.set_cameras(["yard"], tmp_path / "cameras.yaml")
    site.run_for(0)
    assert list_types(receiver.events) == ["alarm_start", "alarm_end", "camera_removed"]
    assert [camera["camera"] for camera in site.store.cameras.list_cameras()] == ["posted", "yard"]
    assert site.store.recent_frames.list_frames("gate") == []
    assert site.store.cameras.is_removed("gate")
    site.store.cameras.upsert_status(make_status())
    assert not site.store.cameras.is_removed("gate")


def test_snooze_ends_on_time_after_the_clock_steps_back(store, clock):
    store.cameras.upsert_status(make_status())
    store.cameras.snooze_camera("gate", 600)
    clock.step_wall_clock(-3600)
    clock.advance(599)
    assert store.cameras.get_camera("gate")["snoozed_until"] == store.list_events()[0]["until"]
    clock.advance(2)
    assert store.cameras.get_snoozes() == {}


@pytest.mark.parametrize(("camera", "duration_s"), [("gate", -1), ("gate", 1e9), ("gate", float("nan")), ("x", 60)])
def test_invalid_snooze_is_refused(store, camera, duration_s):
    store.cameras.upsert_status(make_status())
    with pytest.raises(EmberwatchError):
        store.cameras.snooze_camera(camera, duration_s)


def test_recent_frames_are_sparse_and_bounded(store, clock):
    for index in range(81):
        store.cameras.upsert_status(make_status("../gate"), str(index).encode())
        clock.advance(5)
    frames = store.recent_frames.list_frames("../gate")
    contents = [store.recent_frames.read_frame("../gate", frame["frame"]) for frame in frames]
    assert list(map(int, contents)) == list(range(22, 81, 2))
    assert store.recent_frames.read_frame("../gate", "../../cameras") is None
