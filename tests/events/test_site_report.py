import pytest

from emberwatch.events.site_report import build_site_report
from tests.events.simulation import make_alarm_start, make_status


def report_status(store, duration_s, state="online"):
    for _ in range(duration_s // 5):
        store.cameras.upsert_status(make_status(state=state))
        store.clock.advance(5)


def test_rate_divides_false_alarms_by_the_time_in_which_alarms_could_open(store, clock):
    store.record_event(make_alarm_start("before-any-coverage", clock=clock))
    clock.advance(1000)
    report_status(store, 1200)
    store.cameras.snooze_camera("gate", 600)
    report_status(store, 1800)
    report_status(store, 500, "offline")
    clock.advance(500)  # no process runs
    for alarm_id in ("false", "confirm", "unreviewed"):
        store.record_event(make_alarm_start(alarm_id, clock=clock))
    store.record_event(make_alarm_start("recorded", clock=clock), "recording")
    for action in ("false", "confirm"):
        store.alarms.apply_action(action, action)
    store.evidence.add_missed_fire("gate", b"jpeg")
    report = build_site_report(store)
    (row,) = report["cameras"]
    assert [row[key] for key in ("alarms", "real", "false", "unreviewed", "missed")] == [3, 1, 1, 1, 1]
    assert (row["hours_watched"], row["uptime"]) == pytest.approx((2 / 3, 0.75), rel=0.01)
    assert row["false_per_day"] == pytest.approx(36, rel=0.01)
    assert row["false_per_day_interval"] == pytest.approx([36 * 0.0253, 36 * 5.572], rel=0.01)
    assert row["max_false_per_day"] == pytest.approx(36 * 7.225, rel=0.01)
    assert report["total"] == row | {"camera": ""}


def test_period_without_coverage_has_no_rate(store, clock):
    assert build_site_report(store)["total"]["false_per_day"] is None
    report_status(store, 60)
    clock.advance(3 * 86_400)
    (row,) = build_site_report(store, days=2)["cameras"]
    assert (row["hours_watched"], row["uptime"], row["false_per_day_interval"]) == (0, 0, None)
