import random
from datetime import UTC, datetime

import pytest

from emberwatch import EmberwatchError
from emberwatch.events.alarm_store import UnknownAlarmError
from tests.events.simulation import list_types, make_alarm_end, make_alarm_start

ACTIONS = ["acknowledge", "confirm", "false", "end"]


def list_ids(alarms):
    return [alarm["alarm"] for alarm in alarms]


@pytest.mark.parametrize("action", ACTIONS)
def test_action_is_idempotent_and_undo_restores_the_alarm(store, clock, action):
    store.record_event(make_alarm_start("a1", clock=clock))
    original, revision = store.alarms.get_alarm("a1"), store.get_revision()
    changed = store.alarms.apply_action("a1", action)
    assert changed["acknowledged_at"] == clock.get_timestamp()
    assert store.get_revision() > revision
    clock.advance(5)
    assert store.alarms.apply_action("a1", action) == changed
    assert store.alarms.apply_action("a1", action, undo=True) == original
    assert store.count_events()["alarm_update"] == 2


def test_undoing_a_verdict_keeps_an_earlier_acknowledgement(store, clock):
    store.record_event(make_alarm_start("a1", clock=clock))
    acknowledged = store.alarms.apply_action("a1", "acknowledge")
    clock.advance(5)
    store.alarms.apply_action("a1", "false")
    assert store.alarms.apply_action("a1", "confirm")["false"] is False
    assert store.alarms.apply_action("a1", "confirm", undo=True) == acknowledged


def test_operator_end_and_its_undo_are_announced(store, clock):
    store.record_event(make_alarm_start("a1", clock=clock))
    clock.advance(7)
    store.alarms.apply_action("a1", "end")
    store.alarms.apply_action("a1", "end", undo=True)
    _, end, _, restart, _ = store.list_events()[::-1]
    assert (end["event"], end["reason"], end["duration_s"]) == ("alarm_end", "operator", 7)
    assert (restart["event"], restart["resumed"]) == ("alarm_start", True)


def test_invalid_actions_are_refused(store):
    store.record_event(make_alarm_start("a1"))
    store.record_event(make_alarm_end("a1"))
    with pytest.raises(EmberwatchError, match="not ended by an operator"):
        store.alarms.apply_action("a1", "end", undo=True)
    with pytest.raises(UnknownAlarmError):
        store.alarms.apply_action("../a1", "false")


def test_last_event_always_has_the_stored_open_count(store, clock):
    rng = random.Random(0)
    for index in range(3):
        store.record_event(make_alarm_start(f"a{index}", clock=clock, open_alarms=index + 1))
    for _ in range(150):
        clock.advance(1)
        store.alarms.apply_action(f"a{rng.randrange(3)}", rng.choice(ACTIONS), undo=rng.random() < 0.5)
        assert store.list_events(1)[0]["open_alarms"] == store.alarms.count_open_alarms().get("gate", 0)


def test_filters_pages_and_open_alarms(store, clock):
    times = []
    for index in range(10):
        clock.advance(3600)
        times.append(datetime.fromtimestamp(clock.time(), UTC))
        store.record_event(make_alarm_start(f"a{index}", "yard" if index % 2 else "gate", clock))
        if index:
            store.record_event(make_alarm_end(f"a{index}", clock=clock))
    store.alarms.apply_action("a3", "false")
    store.alarms.apply_action("a4", "confirm")
    list_alarms = store.alarms.list_alarms
    assert list_ids(list_alarms(2)) == ["a9", "a8", "a0"]
    assert list_ids(list_alarms(2, before="a8")) == ["a7", "a6"]
    assert list_ids(list_alarms(camera="yard", verdict="none")) == ["a9", "a7", "a5", "a1"]
    assert list_ids(list_alarms(verdict="real")) == ["a4"]
    assert list_ids(list_alarms(since=times[2], until=times[4])) == ["a3", "a2"]
    assert list_ids(store.alarms.list_unresolved_alarms(6)) == ["a9", "a8", "a7", "a6", "a5", "a2", "a0"]


def test_event_log_is_bounded_and_paged_and_counts_never_fall(store, monkeypatch):
    monkeypatch.setattr("emberwatch.events.event_log.MAX_EVENTS", 3)
    for index in range(2):
        store.record_event(make_alarm_start(f"a{index}"))
        store.record_event(make_alarm_end(f"a{index}"))
    events = store.list_events()
    assert list_types(events) == ["alarm_end", "alarm_start", "alarm_end"]
    assert store.list_events(before=events[0]["id"], event_type="alarm_end") == events[2:]
    assert (store.count_events()["alarm_start"], store.count_events()["drift"]) == (2, 0)
