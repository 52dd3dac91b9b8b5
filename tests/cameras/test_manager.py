import copy
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import av
import pytest

from emberwatch import EmberwatchError
from emberwatch.cameras import manager
from emberwatch.cameras.replay import replay_alarm
from emberwatch.cameras.settings import CamerasConfig, CameraSettings
from emberwatch.images import decode_image
from emberwatch.media.frames import ArrayFrame, ImageFrame
from tests.support.footage import MIDDLE, make_scene_image
from tests.support.scripted_detector import ScriptedVerifier
from tests.support.simulated_site import SimulatedSite, get_cell_box
from tests.support.waiting import wait_until

LAMP, BESIDE_LAMP = get_cell_box(1), get_cell_box(2)


@pytest.fixture
def make_site(tmp_path, detector):
    sites = []

    def create_site(**config):
        sites.append(SimulatedSite(tmp_path, copy.copy(detector), **config))
        return sites[-1]

    yield create_site
    for site in sites:
        site.close()


@pytest.fixture
def site(make_site):
    return make_site()


def test_alarm_is_stored_with_images_and_clip(site):
    site.post_frames("gate", 12)
    (start,) = site.post_frames("gate", 3, MIDDLE)
    assert [(row["camera"], row["state"]) for row in site.store.cameras.list_cameras()] == [("gate", "alarm")]
    site.post_frames("gate", 12)
    (end,) = site.list_events("alarm_end")
    assert (start["time_s"], start["label"], len(start["detections"])) == (12.5, "fire", 4)
    assert 128 <= start["box"][0] < start["box"][2] <= 192
    assert (end["alarm"], end["reason"], end["duration_s"]) == (start["alarm"], "clear", 12.5)
    assert decode_image(Path(start["snapshot"])).width == 320
    assert len(site.store.evidence.list_alarm_frames(start["alarm"])) == 11
    with av.open(wait_until(lambda: site.store.evidence.get_clip_path(start["alarm"]))) as clip:
        has_fire = [frame.to_ndarray(format="rgb24")[96, 160, 0] > 200 for frame in clip.decode(video=0)]
    assert (has_fire[0], any(has_fire), has_fire[-1]) == (False, True, False)


def test_masks_and_zones_decide_what_alarms(make_site):
    cameras = {
        "masked": {"masks": [MIDDLE]},
        "vent": {"masks": [{"area": MIDDLE, "label": "smoke"}]},
        "zoned": {"zones": {"bay": MIDDLE}},
        "away": {"zones": {"z": [0, 0, 0.1, 1]}},
    }
    site = make_site(cameras=cameras)
    zones = {name: [event["zone"] for event in site.post_frames(name, 1, MIDDLE)] for name in cameras}
    assert zones == {"masked": [], "vent": [None], "zoned": ["bay"], "away": []}


@pytest.mark.parametrize("restart", [False, True])
def test_fire_beside_false_alarm_reaches_receiver(site, restart):
    (lamp,) = site.post_frames("gate", 1, LAMP)
    site.store.alarms.apply_action(lamp["alarm"], "false")
    if restart:
        site.restart()
    assert site.post_frames("gate", 2, LAMP) == []
    (fire,) = site.post_frames("gate", 2, LAMP, BESIDE_LAMP)
    assert (fire["box"], fire["open_alarms"], fire["resumed"]) == ([64, 64, 96, 96], 1, False)
    assert fire in site.receivers[0].events


@pytest.mark.parametrize(
    ("capture_times", "expected_count"),
    [
        pytest.param([None] * 10, 1, id="burst"),
        pytest.param([None] * 3, 0, id="short burst"),
        pytest.param([100, 101], 1, id="capture times"),
        pytest.param([100 + index / 100 for index in range(10)], 0, id="flash at 100 frames/s"),
        pytest.param([100] * 10, 1, id="coarse clock"),
        pytest.param([5000, 100, 101], 1, id="clock set back"),
    ],
)
def test_frames_posted_back_to_back_are_timed_by_capture(site, capture_times, expected_count):
    site.post_frames("gate", 1)
    events = [event for time in capture_times for event in site.post_frame("gate", MIDDLE, captured_at=time)]
    assert len(events) == expected_count


@pytest.mark.parametrize(("stopped_s", "is_resumed"), [(1, True), (3600, False)])
def test_open_alarm_is_resumed_only_after_short_stop(site, stopped_s, is_resumed):
    (first,) = site.post_frames("gate", 1, MIDDLE)
    evidence = {path: path.read_bytes() for path in Path(first["snapshot"]).parent.glob("*.jpg")}
    site.restart(stopped_s)
    (second,) = site.post_frames("gate", 1, MIDDLE)
    assert second["resumed"] == (second["alarm"] == first["alarm"]) == is_resumed
    assert [alarm["alarm"] for alarm in site.store.alarms.list_open_alarms()] == [second["alarm"]]
    assert {path: path.read_bytes() for path in Path(first["snapshot"]).parent.glob("*.jpg")} == evidence


def test_alarm_ended_by_operator_is_dropped_and_undo_restores_it(site):
    (start,) = site.post_frames("gate", 1, MIDDLE)
    site.store.alarms.apply_action(start["alarm"], "end")
    site.post_frames("gate", 12)
    assert site.list_events("alarm_end") == []
    site.store.alarms.apply_action(start["alarm"], "end", undo=True)
    assert site.post_frames("gate", 2, MIDDLE) == []
    site.post_frames("gate", 12)
    assert [event["alarm"] for event in site.list_events("alarm_end")] == [start["alarm"]]


def test_snoozed_camera_alarms_when_snooze_expires(site):
    site.post_frames("gate", 1)
    site.store.cameras.snooze_camera("gate", 5)
    assert site.post_frames("gate", 4, MIDDLE) == []
    assert len(site.post_frames("gate", 2, MIDDLE)) == 1


def test_removed_camera_stays_removed(site):
    site.post_frames("gate", 1, MIDDLE)
    site.store.cameras.remove_camera("gate")
    site.advance(10)
    assert site.store.cameras.list_cameras() == []
    assert site.store.alarms.list_open_alarms() == []


def test_camera_that_stops_posting_goes_offline_and_keeps_its_alarm(site):
    site.post_frames("gate", 1, MIDDLE)
    site.advance(8)
    (row,) = site.store.cameras.list_cameras()
    assert (row["state"], row["reason"][:8], row["open_alarms"]) == ("offline", "no frame", 1)
    site.post_frame("gate")
    assert [event["event"] for event in site.events] == [
        "camera_online",
        "alarm_start",
        "camera_offline",
        "camera_online",
    ]


@pytest.mark.parametrize("kill", [False, True])
def test_posting_camera_that_dies_during_restart_is_reported_once(site, kill):
    site.post_frames("gate", 5)
    for _ in range(2):
        site.restart(kill=kill)
        site.advance(8)
        assert [event["camera"] for event in site.list_events("camera_offline")] == ["gate"]


def test_one_off_names_do_not_displace_real_cameras(site, monkeypatch):
    monkeypatch.setattr(manager, "MAX_UNCONFIGURED_CAMERAS", 8)
    site.post_frames("old", 1)
    for index in range(20):
        site.post_frame(f"one-off-{index}")
    assert len(site.post_frames("new", 1, MIDDLE)) == 1
    names = [camera.name for camera in site.manager.list_cameras()]
    assert (len(names), "old" in names) == (8, True)


def test_invalid_image_creates_no_camera(site):
    with pytest.raises(EmberwatchError):
        site.manager.analyse_posted_frame("gate", site.detector, ImageFrame(b"text", 320))
    assert site.manager.list_cameras() == []


def test_rejected_candidate_is_stored_once_with_its_image(site):
    site.detector.verifier = ScriptedVerifier(lambda box: False)
    assert site.post_frames("gate", 10, LAMP) == []
    (record,) = site.store.evidence.list_records("rejected")
    assert (record["camera"], record["box"], record["logit"]) == ("gate", [32, 64, 64, 96], -5)
    assert decode_image(site.store.evidence.get_record_image_path(record["id"])).width == 320


def test_candidate_rejected_within_a_burst_is_checked_again_in_it(site):
    verdicts = iter([False, True])
    site.detector.verifier = ScriptedVerifier(lambda box: next(verdicts))
    assert len([event for _ in range(15) for event in site.post_frame("gate", LAMP)]) == 1


def test_live_camera_alarms_when_verdict_arrives_after_its_last_frame(site):
    site.detector.verifier = ScriptedVerifier(lambda box: True)
    camera = site.manager.get_camera("gate", "live")
    for time_s in (0, 1):
        camera.analyse_frame(site.detector, ArrayFrame(make_scene_image(MIDDLE, seed=time_s), 320), time_s)
    wait_until(lambda: site.advance(0.5) or site.list_events("alarm_start"))
    assert camera.has_alarm


def test_new_settings_keep_open_alarm(site):
    site.post_frames("gate", 1, LAMP)
    site.manager.apply_settings(CamerasConfig(cameras={"gate": {"masks": [get_cell_box(8)]}}))
    assert site.post_frames("gate", 2, LAMP, get_cell_box(8)) == []
    assert len(site.store.alarms.list_open_alarms()) == 1


def test_stored_alarm_is_replayed_through_rule_and_verifier(site):
    site.post_frames("gate", 3)
    (start,) = site.post_frames("gate", 1, MIDDLE)
    paths = site.store.evidence.list_alarm_frames(start["alarm"])
    assert replay_alarm(site.detector, paths, box=MIDDLE)
    assert not replay_alarm(site.detector, paths, box=LAMP)
    assert not replay_alarm(site.detector, paths, CameraSettings(masks=[MIDDLE]))
    site.detector.verifier = ScriptedVerifier(lambda box: False)
    assert not replay_alarm(site.detector, paths)


def test_failing_drift_check_and_unwritable_images_stop_no_alarm(site, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("emberwatch.drift.monitor.DriftMonitor.observe", lambda *_: 1 / 0)
    (tmp_path / "alarms").touch()
    (start,) = site.post_frames("gate", 2, MIDDLE)
    assert start["snapshot"] is None
    assert start in site.receivers[0].events
    assert caplog.text.count("could not check for drift") == 1


def test_locked_database_stops_no_alarm_and_is_reported(site, tmp_path):
    site.post_frames("gate", 1)
    with closing(sqlite3.connect(tmp_path / "cameras.db")) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        site.post_frames("gate", 10, MIDDLE)
    assert [event["event"] for event in site.receivers[0].events] == ["camera_online", "alarm_start", "fault"]


@pytest.mark.parametrize("fault", ["damaged database", "unwritable directory"])
def test_storage_fault_at_start_stops_no_alarm(tmp_path, detector, fault):
    (tmp_path / "cameras.db").write_bytes(b"not a database" * 100)
    directory = tmp_path if fault == "damaged database" else tmp_path / "cameras.db" / "state"
    with closing(SimulatedSite(directory, detector)) as site:
        site.post_frames("gate", 4, MIDDLE)
    assert {"alarm_start", "fault"} <= {event["event"] for event in site.receivers[0].events}
    assert any(path.read_bytes().startswith(b"not a database") for path in tmp_path.glob("cameras*"))


def test_state_of_earlier_release_opens(tmp_path, detector):
    fixtures = Path(__file__).parents[1] / "compatibility" / "fixtures"
    shutil.copytree(next(fixtures.glob("*0.2.0*/**/cameras.db")).parent, tmp_path / "state")
    with closing(SimulatedSite(tmp_path / "state", detector)) as site:
        (old_alarm, *_) = site.store.alarms.list_alarms()
        (start,) = site.post_frames(old_alarm["camera"], 1, MIDDLE)
        assert [alarm["alarm"] for alarm in site.store.alarms.list_open_alarms(start["camera"])] == [start["alarm"]]


@pytest.mark.parametrize("name", ["", "a\nb", "x" * 101])
def test_invalid_camera_name_is_refused(site, name):
    with pytest.raises(EmberwatchError, match="printable"):
        site.manager.get_camera(name)
