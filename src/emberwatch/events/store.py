"""The state directory, which threads and processes share."""

from collections.abc import Collection
from pathlib import Path
from sqlite3 import Connection
from typing import Self

from emberwatch.events.alarm_store import AlarmStore
from emberwatch.events.camera_store import CameraStore
from emberwatch.events.database import Database, parse_bodies
from emberwatch.events.event_log import REVISION_COUNTER, announce_event, append_event, enqueue_event
from emberwatch.events.evidence import EvidenceStore
from emberwatch.events.liveness import ProcessRegistry
from emberwatch.events.outbox import Outbox
from emberwatch.events.recent_frames import RecentFrames
from emberwatch.events.types import EVENT_TYPES, Event, Origin, ReceiverStatus
from emberwatch.utils.clock import SYSTEM_CLOCK, Clock

FLUSH_TIMEOUT_S = 5.0


class EventStore:
    """The event log, and the entry point to alarms, cameras, evidence and the outbox.

    No method raises or waits because of a storage fault: see `Database`.
    """

    def __init__(self, directory: Path, clock: Clock = SYSTEM_CLOCK) -> None:
        self.directory, self.clock = directory.absolute(), clock
        self.database = Database(self.directory / "cameras.db", clock)
        self.processes = ProcessRegistry(self.directory / "processes", clock)
        self.recent_frames = RecentFrames(self.directory / "recent", clock)
        self.alarms = AlarmStore(self.database, clock)
        self.cameras = CameraStore(self.database, clock, self.processes, self.alarms, self.recent_frames)
        self.evidence = EvidenceStore(self.database, clock)
        self.outbox = Outbox(self.database, self.processes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def storage_error(self) -> str | None:
        """Why changes are only in memory at present, or None."""
        return self.database.error

    def flush(self) -> None:
        """Raise `EmberwatchError` unless all changes can be saved within `FLUSH_TIMEOUT_S`."""
        self.database.flush(FLUSH_TIMEOUT_S)

    def close(self) -> None:
        self.cameras.coverage.save_totals()
        self.database.close()
        self.processes.close()

    def record_event(self, event: Event, origin: Origin = "live", receiver_keys: Collection[str] = ()) -> None:
        """Log `event` and queue it for this process to deliver, atomically and durably."""
        process_id = self.processes.process_id
        byte_count = self.evidence.measure_alarm_bytes(event["alarm"]) if event["event"] == "alarm_start" else 0

        def write_event(connection: Connection) -> None:
            append_event(connection, event, origin, process_id)
            enqueue_event(connection, event, receiver_keys, process_id)
            if byte_count:
                connection.execute("UPDATE alarms SET bytes = ? WHERE id = ?", (byte_count, event["alarm"]))

        self.database.write(write_event, durable=True)

    def announce_event(self, event: Event) -> None:
        """Log `event` from a process without a publisher. A running `watch` or `serve` delivers it."""
        self.database.write(lambda connection: announce_event(connection, event), durable=True)

    def list_events(
        self, limit: int = 100, camera: str | None = None, before: str | None = None, event_type: str | None = None
    ) -> list[Event]:
        """List events, newest first. `before` is the id of the previous page's last event."""
        filters = {"camera = ?": camera, "type = ?": event_type, "seq < (SELECT seq FROM events WHERE id = ?)": before}
        parameters = {condition: value for condition, value in filters.items() if value is not None}
        query = f"SELECT body FROM events WHERE {' AND '.join(parameters) or 'TRUE'} ORDER BY seq DESC LIMIT ?"
        return parse_bodies(self.database.query(query, *parameters.values(), limit))

    def count_events(self) -> dict[str, int]:
        """Count the events of each type that any process has ever logged."""
        counts = dict(self.database.query("SELECT name, value FROM counters"))
        return {event_type: counts.get(event_type, 0) for event_type in EVENT_TYPES}

    def get_revision(self) -> int:
        """Return a number that changes with each operator action, in any process."""
        rows = self.database.query("SELECT value FROM counters WHERE name = ?", REVISION_COUNTER)
        return rows[0][0] if rows else 0

    def list_receivers(self) -> list[ReceiverStatus]:
        return self.outbox.list_receivers()
