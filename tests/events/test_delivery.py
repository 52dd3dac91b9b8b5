import random

import pytest

from emberwatch.events import delivery_queue
from emberwatch.events.delivery_queue import DeliveryQueue
from emberwatch.events.notifier import DeliveryError, RejectedError, UnreachableError
from emberwatch.events.store import EventStore
from emberwatch.events.types import create_event
from tests.events.simulation import list_types, lock_database, make_alarm_start, make_status
from tests.support.receivers import RecordingNotifier


@pytest.fixture
def receiver():
    return RecordingNotifier()


@pytest.mark.parametrize("error", [UnreachableError("refused"), DeliveryError("HTTP 503")])
@pytest.mark.parametrize("outage_s", [0.5, 7, 61.25])
def test_backlog_arrives_in_order_within_two_seconds_of_recovery(start_site, receiver, error, outage_s):
    site, receiver.error = start_site(receiver), error
    expected = [site.publish_notice("camera_online"), site.start_alarm("a1"), site.end_alarm("a1")]
    site.run_for(outage_s)
    expected += [site.publish_notice("camera_offline", reason="gone"), site.start_alarm("a2", "yard")]
    site.run_for(outage_s)
    receiver.error = None
    site.run_for(1.5)
    assert receiver.events == expected
    assert site.store.outbox.list_pending_events(receiver.key) == []


def test_failing_notice_delays_neither_alarms_nor_later_camera_state(start_site, receiver):
    receiver.error = lambda event: DeliveryError("HTTP 500") if event["event"] == "camera_online" else None
    site = start_site(receiver)
    for index in range(12):
        site.publish_notice("camera_online", f"camera{index}")
    site.run_for(20)
    alarm = site.start_alarm(camera="camera3")
    site.run_for(0)
    assert receiver.events == [alarm]
    offline = site.publish_notice("camera_offline", "camera3", reason="gone")
    site.run_for(60, step_s=1)
    assert receiver.events == [alarm, offline]
    assert site.store.list_receivers()[0]["dropped"] == 1


def test_rejected_alarm_start_is_retried_and_precedes_its_end(start_site, receiver):
    errors = [RejectedError("HTTP 400")]
    receiver.error = lambda event: errors.pop() if errors else None
    site = start_site(receiver)
    expected = [site.start_alarm(), site.end_alarm()]
    site.run_for(1)
    assert receiver.events == expected


def test_always_rejected_notice_is_dropped_and_alarm_is_not(start_site, receiver):
    site, receiver.error = start_site(receiver), RejectedError("HTTP 422")
    site.publish_notice("drift")
    alarm = site.start_alarm()
    site.run_for(600, step_s=5)
    assert site.store.outbox.list_pending_events(receiver.key) == [alarm]


def test_retry_after_pauses_everything_but_a_new_alarm(start_site, receiver):
    site, receiver.error = start_site(receiver), DeliveryError("HTTP 429", retry_after_s=20)
    site.publish_notice("camera_online")
    site.run_for(0)
    receiver.error = None
    site.publish_notice("camera_online", "yard")
    site.run_for(10)
    site.start_alarm()
    site.run_for(9)
    assert list_types(receiver.attempts) == ["camera_online", "alarm_start"]
    site.run_for(2)
    assert len(receiver.events) == 3


def test_alarm_overtakes_sends_that_hang():
    queue = DeliveryQueue(probe_interval_s=1)
    for index in range(100):
        queue.add_event(create_event("camera_online", f"camera{index}"), 0)
    started = [queue.take_next(time_s) for time_s in range(20)]
    assert sum(map(bool, started)) == delivery_queue.MAX_CONCURRENT_NOTICES
    alarms = [make_alarm_start(f"a{index}") for index in range(10)]
    for alarm in alarms:
        queue.add_event(alarm, 20)
    assert [queue.take_next(21).event for _ in alarms] == alarms


def test_only_notices_are_dropped_from_a_full_queue(start_site, receiver, monkeypatch):
    monkeypatch.setattr(delivery_queue, "MAX_PENDING_NOTICES", 2)
    site = start_site(receiver)
    events = [site.start_alarm(), *(site.publish_notice("drift") for _ in range(4))]
    site.run_for(0)
    assert receiver.events == [events[0], *events[-2:]]


def test_failing_receiver_is_visible_to_other_processes_and_delays_no_other(start_site, receiver, store):
    broken = RecordingNotifier("broken")
    broken.error = RuntimeError("secret")
    site = start_site(broken, receiver)
    alarm = site.start_alarm()
    site.run_for(1)
    assert receiver.events == [alarm]
    statuses = [(status["name"], status["ok"], status["error"], status["pending"]) for status in store.list_receivers()]
    assert statuses == [("broken", False, "unexpected RuntimeError", 1), ("recorder", True, None, 0)]
    site.kill()
    assert store.list_receivers() == []


def test_restart_delivers_pending_events_first(start_site, receiver):
    site = start_site(receiver)
    alarm = site.start_alarm()
    site.kill()
    site = start_site(receiver)
    end = site.end_alarm()
    site.run_for(0)
    assert receiver.events == [alarm, end]


def test_replacement_receiver_gets_pending_events_of_own_cameras_only(start_site, receiver):
    site = start_site(RecordingNotifier("mistyped"))
    alarm = site.start_alarm("a1", "gate")
    site.start_alarm("a2", "another-site")
    site.kill()
    site = start_site(receiver)
    site.publisher.set_cameras(["gate"])
    site.run_for(0)
    assert receiver.events == [alarm]


def test_processes_that_share_a_receiver_send_each_event_once(start_site, receiver, store):
    hung, running = start_site(receiver), start_site(receiver)
    hung.store.cameras.upsert_status(make_status())
    stuck_alarm = hung.start_alarm("a1")
    alarm = running.start_alarm("a2", "yard")
    running.run_for(0)
    assert receiver.events == [alarm]
    running.run_for(10)
    store.alarms.apply_action("a2", "acknowledge")
    running.run_for(1)
    assert receiver.events[:2] == [alarm, stuck_alarm]
    assert list_types(receiver.events[2:]) == ["alarm_update"]


def test_close_tells_receivers(start_site, receiver):
    site = start_site(receiver)
    site.publisher.set_cameras(["gate"])
    site.publisher.close("stopped by SIGTERM")
    assert [(event["event"], event["cameras"]) for event in receiver.events] == [("watch_stopped", ["gate"])]


def test_missing_receivers_are_reported_at_startup(start_site, caplog):
    start_site()
    assert "No receiver is configured" in caplog.text


@pytest.mark.parametrize("seed", range(6))
def test_no_alarm_is_lost_under_random_faults(start_site, receiver, tmp_path, clock, seed, monkeypatch):
    monkeypatch.setattr("emberwatch.events.database.BUSY_TIMEOUT_S", 0.001)
    rng, site, alarm_ids = random.Random(seed), start_site(receiver), []
    for step in range(40):
        action = rng.choice(["alarm", "locked alarm", "notice", "fault", "kill", "clock step"])
        if action == "alarm":
            alarm_ids.append(site.start_alarm(f"a{step}")["alarm"])
            site.end_alarm(f"a{step}")
        elif action == "locked alarm":
            with lock_database(tmp_path):
                alarm_ids.append(site.start_alarm(f"a{step}")["alarm"])
                site.run_for(1)
                site.end_alarm(f"a{step}")
        elif action == "notice":
            site.publish_notice(rng.choice(["camera_online", "drift"]))
        elif action == "fault":
            receiver.error = rng.choice([None, None, UnreachableError("refused"), DeliveryError("HTTP 500")])
        elif action == "kill":
            site.kill()
            site = start_site(receiver)
        else:
            clock.step_wall_clock(rng.uniform(-3600, 3600))
        site.run_for(rng.choice([0, 0.5, 3]))
    receiver.error = None
    site.run_for(2)
    with EventStore(tmp_path, clock) as store:
        assert sorted(alarm["alarm"] for alarm in store.alarms.list_alarms()) == sorted(alarm_ids)
    for alarm_id in alarm_ids:
        received = [event for event in receiver.events if event.get("alarm") == alarm_id]
        assert list_types(received) == ["alarm_start", "alarm_end"]
