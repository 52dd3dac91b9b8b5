"""Stored alarms, and the actions that an operator takes on them."""

import threading
from datetime import datetime
from sqlite3 import Connection
from typing import Any, Literal, cast, get_args

from emberwatch.errors import EmberwatchError
from emberwatch.events.database import Database, parse_body
from emberwatch.events.event_log import announce_event
from emberwatch.events.types import AlarmAction, AlarmRecord, Event, Origin, create_event
from emberwatch.utils.clock import Clock, format_timestamp, parse_timestamp

VerdictFilter = Literal["real", "false", "none"]

_VERDICT_CONDITIONS = {"real": "is_real", "false": "is_false", "none": "NOT is_real AND NOT is_false"}
_COLUMNS = "body, ended_at, end_reason, is_false, is_real, verdict_at, acknowledged_at, origin, has_clip"
_START_KEYS = ("alarm", "label", "score", "box", "zone", "width", "height", "snapshot", "model", "detections")


class UnknownAlarmError(EmberwatchError):
    """No stored alarm has the given id."""


class AlarmStore:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database, self._clock = database, clock
        self._action_lock = threading.RLock()

    def list_alarms(
        self,
        limit: int = 100,
        camera: str | None = None,
        verdict: VerdictFilter | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        before: str | None = None,
    ) -> list[AlarmRecord]:
        """List alarms, newest first. `before` is the id of the previous page's last alarm.

        The first unfiltered page also has the open alarms that are older than its `limit` newest.
        """
        filters = {
            "camera = ?": camera,
            "started_at >= ?": since and format_timestamp(since.timestamp()),
            "started_at < ?": until and format_timestamp(until.timestamp()),
            "seq < (SELECT seq FROM alarms WHERE id = ?)": before,
        }
        parameters = {condition: value for condition, value in filters.items() if value is not None}
        conditions = [*parameters, _VERDICT_CONDITIONS[verdict]] if verdict else list(parameters)
        if not conditions:
            return self._select_with_open_alarms("SELECT seq FROM alarms ORDER BY seq DESC LIMIT ?", limit)
        return self._select(f"{' AND '.join(conditions)} ORDER BY seq DESC LIMIT ?", *parameters.values(), limit)

    def list_unresolved_alarms(self, limit: int = 1000) -> list[AlarmRecord]:
        """List every open alarm and the `limit` newest unacknowledged ones, newest first."""
        return self._select_with_open_alarms(
            "SELECT seq FROM alarms WHERE acknowledged_at IS NULL ORDER BY started_at DESC LIMIT ?", limit
        )

    def list_unacknowledged_alarms(self, since_s: float) -> list[AlarmRecord]:
        return self._select("acknowledged_at IS NULL AND started_at >= ?", format_timestamp(since_s))

    def list_open_alarms(self, camera: str | None = None, origin: Origin | None = None) -> list[AlarmRecord]:
        """List open alarms, including those marked false, oldest first."""
        return self._select(
            "seq IN (SELECT seq FROM alarms WHERE ended_at IS NULL AND camera = coalesce(?, camera))"
            " AND origin = coalesce(?, origin) ORDER BY seq",
            camera,
            origin,
        )

    def count_open_alarms(self) -> dict[str, int]:
        """Count each camera's open alarms that are not marked false."""
        query = "SELECT camera, count(*) FROM alarms WHERE ended_at IS NULL AND NOT is_false GROUP BY camera"
        return dict(self._database.query(query))

    def get_alarm(self, alarm_id: str) -> AlarmRecord | None:
        return next(iter(self._select("id = ?", alarm_id)), None)

    def apply_action(self, alarm_id: str, action: AlarmAction, undo: bool = False) -> AlarmRecord:
        """Apply or undo `action` and announce the change. An action that changes nothing raises no event."""
        if action not in get_args(AlarmAction):
            raise EmberwatchError(f"action must be one of {', '.join(get_args(AlarmAction))}, got {action!r}.")
        with self._action_lock:
            alarm = self._require_alarm(alarm_id)
            if changes := self._compute_changes(alarm, action, undo):
                self._write_changes(alarm, changes, self._create_action_events(alarm, changes, action, undo))
            return self._require_alarm(alarm_id)

    def end_alarm(self, alarm_id: str, reason: str) -> None:
        """End an alarm that no camera will end, and announce it."""
        with self._action_lock:
            alarm = self.get_alarm(alarm_id)
            if alarm and not alarm["ended_at"]:
                event = self._create_end_event(alarm, reason, self._count_other_open_alarms(alarm))
                self._write_changes(alarm, {}, [event])

    def _compute_changes(self, alarm: AlarmRecord, action: AlarmAction, undo: bool) -> dict[str, Any]:
        """Return the new column values. A verdict or an end also acknowledges, and undoing it withdraws that."""
        now = self._clock.get_timestamp()
        changes: dict[str, Any]
        if action == "acknowledge":
            return {"acknowledged_at": None if undo else now} if undo == bool(alarm["acknowledged_at"]) else {}
        if action == "end":
            if undo != bool(alarm["ended_at"]):
                return {}
            if undo and alarm["end_reason"] != "operator":
                raise EmberwatchError(f"Alarm {alarm['alarm']} was not ended by an operator, so it cannot be reopened.")
            changes = {"ended_at": None if undo else now, "end_reason": None if undo else "operator"}
            applied_at = alarm["ended_at"]
        else:
            verdict = "real" if action == "confirm" else "false"
            if undo != (alarm["verdict"] == verdict):
                return {}
            changes = {"is_real": False, "is_false": False, f"is_{verdict}": not undo}
            changes["verdict_at"] = None if undo else now
            applied_at = alarm["verdict_at"]
        if alarm["acknowledged_at"] in (None, applied_at):
            changes["acknowledged_at"] = None if undo else now
        return changes

    def _create_action_events(
        self, alarm: AlarmRecord, changes: dict[str, Any], action: AlarmAction, undo: bool
    ) -> list[Event]:
        is_false = changes.get("is_false", alarm["false"])
        is_real = changes.get("is_real", alarm["verdict"] == "real")
        is_open = not changes.get("ended_at", alarm["ended_at"])
        open_count = self._count_other_open_alarms(alarm) + (is_open and not is_false)
        update = create_event(
            "alarm_update",
            alarm["camera"],
            self._compute_time_s(alarm),
            self._clock,
            alarm=alarm["alarm"],
            action=action,
            undo=undo,
            verdict=_get_verdict(is_real, is_false),
            acknowledged=bool(changes.get("acknowledged_at", alarm["acknowledged_at"])),
            open_alarms=open_count,
        )
        if action != "end":
            return [update]
        if not undo:
            return [self._create_end_event(alarm, "operator", open_count), update]
        details: dict[str, Any] = {key: value for key, value in alarm.items() if key in _START_KEYS}
        details |= {"resumed": True, "open_alarms": open_count}
        return [create_event("alarm_start", alarm["camera"], update["time_s"], self._clock, **details), update]

    def _create_end_event(self, alarm: AlarmRecord, reason: str, open_count: int) -> Event:
        time_s = self._compute_time_s(alarm)
        return create_event(
            "alarm_end",
            alarm["camera"],
            time_s,
            self._clock,
            alarm=alarm["alarm"],
            reason=reason,
            duration_s=round(time_s - alarm["time_s"], 3),
            peak_score=alarm["score"],
            labels=[alarm["label"]],
            open_alarms=open_count,
        )

    def _compute_time_s(self, alarm: AlarmRecord) -> float:
        return alarm["time_s"] + max(0.0, self._clock.time() - parse_timestamp(alarm["at"]))

    def _count_other_open_alarms(self, alarm: AlarmRecord) -> int:
        open_alarms = self.list_open_alarms(alarm["camera"])
        return sum(other["alarm"] != alarm["alarm"] and not other["false"] for other in open_alarms)

    def _write_changes(self, alarm: AlarmRecord, changes: dict[str, Any], events: list[Event]) -> None:
        def write_changes(connection: Connection) -> None:
            for column, value in changes.items():
                connection.execute(f"UPDATE alarms SET {column} = ? WHERE id = ?", (value, alarm["alarm"]))
            for event in events:
                announce_event(connection, event)

        self._database.write(write_changes, durable=True)

    def _require_alarm(self, alarm_id: str) -> AlarmRecord:
        if alarm := self.get_alarm(alarm_id):
            return alarm
        raise UnknownAlarmError(f"There is no alarm {alarm_id!r}.")

    def _select_with_open_alarms(self, subquery: str, limit: int) -> list[AlarmRecord]:
        return self._select(
            f"seq IN (SELECT seq FROM ({subquery}) UNION SELECT seq FROM alarms WHERE ended_at IS NULL)"
            " ORDER BY seq DESC",
            limit,
        )

    def _select(self, condition: str, *parameters: object) -> list[AlarmRecord]:
        rows = self._database.query(f"SELECT {_COLUMNS} FROM alarms WHERE {condition}", *parameters)
        return [alarm for row in rows if (alarm := _parse_row(row))]


def _parse_row(row: tuple[Any, ...]) -> AlarmRecord | None:
    body, ended_at, end_reason, is_false, is_real, verdict_at, acknowledged_at, origin, has_clip = row
    if not (start_event := parse_body(body)):
        return None
    state = {
        "ended_at": ended_at,
        "end_reason": end_reason,
        "false": bool(is_false),
        "verdict": _get_verdict(is_real, is_false),
        "verdict_at": verdict_at,
        "acknowledged_at": acknowledged_at,
        "origin": origin,
        "has_clip": bool(has_clip),
    }
    return cast(AlarmRecord, start_event | state)


def _get_verdict(is_real: bool, is_false: bool) -> str | None:
    if is_false:
        return "false"
    return "real" if is_real else None
