import json
import resource
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from emberwatch import EmberwatchError
from emberwatch.events.store import EventStore
from emberwatch.events.types import create_event
from tests.events.simulation import JPEG, list_types, lock_database, make_alarm_start, make_status
from tests.support.receivers import RecordingNotifier

FIXTURES = Path(__file__).parents[1] / "compatibility" / "fixtures"


@contextmanager
def fill_disk(_directory):
    """Make every write to a file fail, by the limit on file size."""
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("inject_fault", [lock_database, fill_disk])
@pytest.mark.parametrize("at_startup", [False, True])
def test_storage_fault_is_reported_and_loses_nothing(start_site, tmp_path, clock, inject_fault, at_startup):
    receiver = RecordingNotifier()
    site = start_site(receiver)
    site.start_alarm("earlier")
    site.run_for(0)
    if at_startup:
        site.kill()
    with inject_fault(tmp_path):
        site = start_site(receiver) if at_startup else site
        site.start_alarm("during")
        site.store.cameras.upsert_status(make_status(), b"frame")
        site.run_for(3)
        during = (
            site.store.storage_error,
            site.store.cameras.list_cameras(),
            site.store.evidence.read_snapshot("during"),
        )
    assert "cameras.db" in during[0]
    assert (during[1][0]["state"], during[1][0]["open_alarms"], during[2]) == ("alarm", 2, JPEG)
    site.run_for(2)
    assert list_types(receiver.events) == ["alarm_start", "alarm_start", "fault", "fault_end"]
    with EventStore(tmp_path, clock) as store:
        assert store.list_events()[::-1] == receiver.events
        assert store.outbox.list_pending_events(receiver.key) == []
        assert store.cameras.get_camera("gate")["state"] == "alarm"


def test_first_start_on_a_full_disk_delivers(start_site, tmp_path):
    receiver = RecordingNotifier()
    with fill_disk(tmp_path):
        site = start_site(receiver)
        alarm = site.start_alarm()
        site.run_for(0)
    assert receiver.events == [alarm]
    site.store.flush()
    assert site.store.storage_error is None


def test_locked_database_does_not_make_cameras_of_another_process_offline(store, tmp_path, clock):
    store.cameras.upsert_status(make_status())
    with EventStore(tmp_path, clock) as reader, lock_database(tmp_path):
        for _ in range(10):
            clock.advance(3)
            store.cameras.upsert_status(make_status())
        assert reader.cameras.get_camera("gate")["state"] == "online"


def test_flush_raises_while_locked(store, tmp_path):
    store.record_event(make_alarm_start("a1"))
    with lock_database(tmp_path):
        store.alarms.apply_action("a1", "false")
        with pytest.raises(EmberwatchError, match=r"locked.*not saved"):
            store.database.flush(0)


def test_unreadable_file_is_kept_and_replaced(start_site, tmp_path, clock):
    garbage = b"not a database" * 500
    (tmp_path / "cameras.db").write_bytes(garbage)
    receiver = RecordingNotifier()
    site = start_site(receiver)
    site.start_alarm()
    site.run_for(1)
    assert list_types(receiver.events) == ["alarm_start", "fault", "fault_end"]
    assert [path.read_bytes() for path in tmp_path.glob("cameras.db.damaged-*")] == [garbage]
    with EventStore(tmp_path, clock) as store:
        assert store.alarms.get_alarm("a1")


@pytest.mark.slow
def test_any_damaged_page_leaves_a_working_store(tmp_path, clock):
    with EventStore(tmp_path / "original", clock) as store:
        for index in range(30):
            store.record_event(make_alarm_start(f"a{index}"), receiver_keys=["webhook-1"])
    content, surviving_counts = (tmp_path / "original" / "cameras.db").read_bytes(), []
    for offset in range(0, len(content), 4096):
        directory = tmp_path / str(offset)
        directory.mkdir()
        (directory / "cameras.db").write_bytes(content[:offset] + b"\xaa" * 4096 + content[offset + 4096 :])
        with EventStore(directory, clock) as store:
            store.record_event(make_alarm_start("new"), receiver_keys=["webhook-1"])
            store.cameras.upsert_status(make_status(), b"frame")
            assert store.list_events()[0]["alarm"] == "new"
            surviving_counts.append(len(store.alarms.list_alarms()))
        with EventStore(directory, clock) as store:
            assert store.alarms.get_alarm("new")
    assert sum(count == 31 for count in surviving_counts) > 0.75 * len(surviving_counts)


def test_file_that_is_overwritten_while_in_use_loses_no_open_alarm(start_site, tmp_path, clock):
    site = start_site(RecordingNotifier())
    site.start_alarm("a1")
    subprocess.run(["dd", "if=/dev/zero", f"of={tmp_path / 'cameras.db'}", "count=400", "status=none"], check=True)
    site.start_alarm("a2")
    site.store.cameras.upsert_status(make_status(), b"frame")
    site.run_for(3)
    with EventStore(tmp_path, clock) as store:
        assert [alarm["alarm"] for alarm in store.alarms.list_open_alarms()] == ["a1", "a2"]
    assert list(tmp_path.glob("cameras.db.damaged-*"))


def test_deleted_file_is_recreated(store, tmp_path, clock):
    for path in tmp_path.glob("cameras.db*"):
        path.unlink()
    store.record_event(create_event("camera_online", "gate"))
    with EventStore(tmp_path, clock) as reader:
        assert list_types(reader.list_events()) == ["camera_online"]


def test_newer_format_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "cameras.db")) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(EmberwatchError, match="Upgrade Emberwatch"):
        EventStore(tmp_path)


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_state_of_a_release_is_migrated_whole(start_site, tmp_path, release):
    shutil.copytree(FIXTURES / release / "state", tmp_path, dirs_exist_ok=True)
    with closing(sqlite3.connect(tmp_path / "cameras.db")) as connection:
        events = [json.loads(body) for (body,) in connection.execute("SELECT body FROM events ORDER BY seq DESC")]
        alarms = connection.execute("SELECT id, ended_at, is_false FROM alarms ORDER BY seq DESC").fetchall()
        last_frames = dict(connection.execute("SELECT name, jpeg FROM last_frames"))
        pending = connection.execute("SELECT receiver, body FROM outbox ORDER BY seq").fetchall()
    receiver = RecordingNotifier()
    receiver.key = pending[0][0]
    site = start_site(receiver)
    store = site.store
    assert store.list_events() == events
    assert [(record["alarm"], record["ended_at"], record["false"]) for record in store.alarms.list_alarms()] == alarms
    assert [record["alarm"] for record in store.alarms.list_unresolved_alarms()] == [
        row[0] for row in alarms if not row[1]
    ]
    assert all(len(store.evidence.list_alarm_frames(row[0])) == 11 for row in alarms)
    assert {
        record["camera"]: store.cameras.get_last_frame(record["camera"]) for record in store.cameras.list_cameras()
    } == last_frames
    site.run_for(0)
    assert receiver.events == [json.loads(body) for key, body in pending if key == receiver.key]
    assert store.storage_error is None
