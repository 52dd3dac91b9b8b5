"""Hours watched, uptime and the false alarm rate of each camera."""

from dataclasses import astuple, dataclass
from typing import TypedDict

from emberwatch.errors import EmberwatchError
from emberwatch.events.coverage import RETENTION_S, format_day
from emberwatch.events.liveness import UNATTENDED_S
from emberwatch.events.store import EventStore
from emberwatch.utils.clock import format_timestamp
from emberwatch.utils.rates import compute_rate_interval

DAY_S = 86_400
MAX_DAYS = RETENTION_S // DAY_S


class ReportRow(TypedDict):
    camera: str
    hours_watched: float
    uptime: float | None
    alarms: int
    real: int
    false: int
    unreviewed: int
    missed: int
    false_per_day: float | None
    false_per_day_interval: list[float] | None
    max_false_per_day: float | None  # the upper limit if every unreviewed alarm were false too


class SiteReport(TypedDict):
    since: str
    until: str
    cameras: list[ReportRow]
    total: ReportRow


@dataclass
class _Totals:
    expected_s: float = 0
    online_s: float = 0
    watched_s: float = 0
    alarm_count: int = 0
    real_count: int = 0
    false_count: int = 0
    missed_count: int = 0


def build_site_report(store: EventStore, days: int = 30) -> SiteReport:
    """Summarize the last `days` UTC days, including today.

    Alarms count only from when their camera's hours were first recorded, so that each rate divides matching periods.
    Recordings are left out.
    """
    if not 1 <= days <= MAX_DAYS:
        raise EmberwatchError(f"days must be 1 to {MAX_DAYS}, got {days}.")
    store.cameras.coverage.save_totals()
    now_s = store.clock.time()
    since_s = (now_s // DAY_S - days + 1) * DAY_S
    totals = _read_totals(store, since_s, now_s)
    missed_query = "SELECT camera, count(*) FROM records WHERE kind = 'missed' AND at >= ? GROUP BY camera"
    for camera, missed_count in store.database.query(missed_query, format_timestamp(since_s)):
        totals.setdefault(camera, _Totals()).missed_count = missed_count
    site_totals = _Totals(*map(sum, zip(*map(astuple, totals.values()), strict=True)))
    return {
        "since": format_timestamp(since_s),
        "until": format_timestamp(now_s),
        "cameras": [_create_row(camera, totals[camera]) for camera in sorted(totals)],
        "total": _create_row("", site_totals),
    }


def _read_totals(store: EventStore, since_s: float, now_s: float) -> dict[str, _Totals]:
    """Sum each camera's time and alarms. It is expected online from its first report until now or its removal."""
    rows = store.database.query(
        "SELECT camera, min(started), max(started + online_s), camera IN (SELECT name FROM cameras),"
        " total(online_s) FILTER (WHERE day >= ?1), total(watched_s) FILTER (WHERE day >= ?1)"
        " FROM coverage GROUP BY camera",
        format_day(since_s),
    )
    totals = {}
    for camera, first_s, last_s, is_present, online_s, watched_s in rows:
        expected_s = (now_s if is_present else last_s) - max(first_s, since_s)
        if is_present or online_s:
            (counts,) = store.database.query(  # per camera, since a long query blocks writes
                "SELECT count(*), coalesce(sum(is_real), 0), coalesce(sum(is_false), 0) FROM alarms"
                " WHERE camera = ? AND started_at >= ? AND origin != 'recording'",
                camera,
                format_timestamp(max(first_s - UNATTENDED_S, since_s)),  # an alarm may precede the first status
            )
            totals[camera] = _Totals(max(expected_s, online_s), online_s, watched_s, *counts)
    return totals


def _create_row(camera: str, totals: _Totals) -> ReportRow:
    unreviewed_count = totals.alarm_count - totals.real_count - totals.false_count
    row: ReportRow = {
        "camera": camera,
        "hours_watched": round(totals.watched_s / 3600, 3),
        "uptime": round(totals.online_s / totals.expected_s, 4) if totals.expected_s > 0 else None,
        "alarms": totals.alarm_count,
        "real": totals.real_count,
        "false": totals.false_count,
        "unreviewed": unreviewed_count,
        "missed": totals.missed_count,
        "false_per_day": None,
        "false_per_day_interval": None,
        "max_false_per_day": None,
    }
    if watched_days := totals.watched_s / DAY_S:
        interval = compute_rate_interval(totals.false_count, watched_days)
        row["false_per_day"] = round(totals.false_count / watched_days, 4)
        row["false_per_day_interval"] = [round(limit, 4) for limit in interval]
        row["max_false_per_day"] = round(
            compute_rate_interval(totals.false_count + unreviewed_count, watched_days)[1], 4
        )
    return row
