"""The statements that append an event to the log and apply it to the other tables, within the caller's transaction."""

import json
from collections.abc import Iterable
from sqlite3 import Connection

from emberwatch.events.types import Event, Origin

MAX_EVENTS = 100_000
REVISION_COUNTER = "revision"


def append_event(connection: Connection, event: Event, origin: Origin = "live", process_id: str | None = None) -> None:
    event_type, camera, body = event["event"], event["camera"], json.dumps(event)
    connection.execute(
        "INSERT INTO events (camera, body, id, type) VALUES (?, ?, ?, ?)", (camera, body, event["id"], event_type)
    )
    connection.execute("DELETE FROM events WHERE seq <= last_insert_rowid() - ?", (MAX_EVENTS,))
    increment_counter(connection, event_type)
    if event_type == "alarm_start":
        connection.execute(
            "INSERT INTO alarms (id, camera, origin, body, started_at, process, bytes) VALUES (?, ?, ?, ?, ?, ?, 0)"
            " ON CONFLICT (id) DO UPDATE SET process = coalesce(excluded.process, process),"
            " ended_at = NULL, end_reason = NULL",
            (event["alarm"], camera, origin, body, event["at"], process_id),
        )
    elif event_type == "alarm_end":
        connection.execute(
            "UPDATE alarms SET ended_at = ?, end_reason = ? WHERE id = ? AND ended_at IS NULL",
            (event["at"], event.get("reason"), event["alarm"]),
        )
    elif event_type == "camera_offline" and origin != "recording":
        connection.execute(  # an outage that a restart reports again keeps its start
            "INSERT INTO outages VALUES (?, ?, NULL) ON CONFLICT (camera) DO UPDATE"
            " SET offline_body = excluded.offline_body, online_body = NULL WHERE online_body IS NOT NULL",
            (camera, body),
        )
    elif event_type == "camera_online":
        connection.execute("UPDATE outages SET online_body = coalesce(online_body, ?) WHERE camera = ?", (body, camera))


def announce_event(connection: Connection, event: Event) -> None:
    """Log `event`, and queue it without an owner, so that a running process with each receiver delivers it."""
    append_event(connection, event)
    increment_counter(connection, REVISION_COUNTER)
    receiver_keys = [key for (key,) in connection.execute("SELECT DISTINCT key FROM receivers")]
    enqueue_event(connection, event, [key for key in receiver_keys if not key.startswith("heartbeat")], None)


def enqueue_event(connection: Connection, event: Event, receiver_keys: Iterable[str], process_id: str | None) -> None:
    body = json.dumps(event)
    connection.executemany(
        "INSERT INTO outbox (receiver, camera, is_alarm, body, event_id, process) VALUES (?, ?, ?, ?, ?, ?)",
        [(key, event["camera"], "alarm" in event, body, event["id"], process_id) for key in receiver_keys],
    )


def increment_counter(connection: Connection, name: str) -> None:
    connection.execute("INSERT INTO counters VALUES (?, 1) ON CONFLICT (name) DO UPDATE SET value = value + 1", (name,))
