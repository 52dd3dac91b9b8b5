import numpy as np

from emberwatch.events.snapshots import PreAlarmBuffer, get_frame_offset_s
from emberwatch.images import decode_image
from emberwatch.runtime.detections import Detections
from tests.events.simulation import JPEG, make_alarm_end, make_alarm_start


def add_alarm(store, alarm_id, images=None, is_open=False):
    store.clock.advance(1)
    store.evidence.save_alarm_images(alarm_id, images or {"snapshot.jpg": bytes(1000)})
    store.record_event(make_alarm_start(alarm_id, clock=store.clock))
    if not is_open:
        store.record_event(make_alarm_end(alarm_id))


def test_alarm_has_timed_pre_alarm_frames_and_a_full_size_frame(store):
    buffer = PreAlarmBuffer()
    for time_s in np.arange(0, 15, 0.25):
        buffer.add(np.zeros((24, 32, 3), np.uint8), time_s)
    detections = Detections(np.array([[2.0, 2, 20, 20]]), np.array([0.9]), np.array([0]), 32, 24)
    add_alarm(store, "a1", buffer.encode_alarm_images(np.zeros((48, 64, 3), np.uint8), detections, 15))
    frames = store.evidence.list_alarm_frames("a1")
    assert list(map(get_frame_offset_s, frames)) == list(range(10, -1, -1))
    assert decode_image(frames[-1]).pixels.shape == (48, 64, 3)
    assert decode_image(store.evidence.read_snapshot("a1")).pixels.max() > 200
    assert store.evidence.list_alarm_frames("../alarms/a1") == []


def test_resumed_alarm_keeps_its_first_evidence(store):
    for content in (JPEG, b"after the restart"):
        add_alarm(store, "a1", {"snapshot.jpg": content, "frame.jpg": content}, is_open=True)
        store.evidence.save_clip("a1", content)
    assert [path.read_bytes() for path in store.evidence.get_alarm_directory("a1").iterdir()] == [JPEG] * 3
    assert store.alarms.get_alarm("a1")["has_clip"]


def test_quota_counts_clips_and_spares_open_and_labelled_alarms(store):
    add_alarm(store, "open", is_open=True)
    for alarm_id in ("labelled", "clip", "a1", "a2", "a3"):
        add_alarm(store, alarm_id)
    store.alarms.apply_action("labelled", "false")
    store.evidence.save_clip("clip", bytes(5000))
    store.evidence.prune_files(4500)
    assert {path.name for path in (store.directory / "alarms").iterdir()} == {"open", "labelled", "a2", "a3"}
    assert not store.alarms.get_alarm("clip")["has_clip"]
    store.evidence.prune_files(1)
    assert [path.name for path in (store.directory / "alarms").iterdir()] == ["a3"]


def test_rejected_candidates_cannot_displace_alarms(store):
    add_alarm(store, "a1")
    add_alarm(store, "a2")
    records = [store.evidence.add_rejected_candidate("gate", bytes(400), score=index / 50) for index in range(50)]
    store.evidence.prune_files(10_000)
    assert store.evidence.list_records("rejected") == [records[-1], records[-2]]
    assert store.evidence.list_records("rejected", before=records[-1]["id"]) == [records[-2]]
    assert len(list((store.directory / "records").iterdir())) == 2
    assert store.evidence.read_snapshot("a1")


def test_missed_fire_is_announced_and_can_be_withdrawn(store):
    record = store.evidence.add_missed_fire("gate", JPEG)
    path = store.evidence.get_record_image_path(record["id"])
    assert (path.read_bytes(), store.list_events()[0]["record"]) == (JPEG, record["id"])
    store.evidence.delete_record(record["id"])
    assert (path.exists(), store.evidence.list_records("missed")) == (False, [])
