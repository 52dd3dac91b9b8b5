"""The stored state of cameras: status, last frame, snooze and removal."""

import json
import math
from collections.abc import Collection
from functools import cache
from pathlib import Path
from sqlite3 import Connection
from typing import cast

from emberwatch.errors import EmberwatchError
from emberwatch.events.alarm_store import AlarmStore
from emberwatch.events.coverage import CoverageRecorder
from emberwatch.events.database import Database, parse_body
from emberwatch.events.event_log import announce_event
from emberwatch.events.liveness import ProcessRegistry
from emberwatch.events.recent_frames import RecentFrames
from emberwatch.events.types import CameraRecord, CameraStatus, create_event
from emberwatch.utils.clock import Clock, format_timestamp

MAX_CAMERAS = 1000
MAX_SNOOZE_S = 24 * 3600
UNATTENDED_REASON = "no running process is watching this camera"


class UnknownCameraError(EmberwatchError):
    """No stored camera has the given name."""


class CameraStore:
    def __init__(
        self,
        database: Database,
        clock: Clock,
        processes: ProcessRegistry,
        alarms: AlarmStore,
        recent_frames: RecentFrames,
    ) -> None:
        self._database, self._clock, self._processes = database, clock, processes
        self._alarms, self._recent_frames = alarms, recent_frames
        self.coverage = CoverageRecorder(database, clock)

    def upsert_status(self, status: CameraStatus, jpeg: bytes | None = None) -> None:
        """Store `status` and any new last frame. Call it several times within `liveness.UNATTENDED_S`."""
        name = status["camera"]
        row = (name, self._clock.time(), json.dumps(status), self._processes.process_id)

        def write_status(connection: Connection) -> list[str]:
            is_new = not connection.execute("SELECT 1 FROM cameras WHERE name = ?", (name,)).fetchall()
            connection.execute("REPLACE INTO cameras (name, renewed, body, process) VALUES (?, ?, ?, ?)", row)
            if jpeg:
                connection.execute("REPLACE INTO last_frames VALUES (?, ?)", (name, jpeg))
            if not is_new:
                return []
            connection.execute("DELETE FROM removed_cameras WHERE name = ?", (name,))
            return _evict_cameras(connection, name)

        self._processes.renew_heartbeat()
        for evicted_name in self._database.write(write_status, key=("status", name)):
            self._recent_frames.delete_frames(evicted_name)
        if status.get("origin") != "recording" and status["state"] != "ended":
            self.coverage.record_status(name, status["state"] != "offline", name in self.get_snoozes())
            if jpeg:
                self._recent_frames.add_frame(name, jpeg)

    def list_cameras(self) -> list[CameraRecord]:
        """List cameras by name. One whose process is dead or hung is offline, whatever it last reported."""
        return self._select("ORDER BY name")

    def get_camera(self, name: str) -> CameraRecord | None:
        return next(iter(self._select("WHERE name = ?", name)), None)

    def get_last_frame(self, name: str) -> bytes | None:
        rows = self._database.query("SELECT jpeg FROM last_frames WHERE name = ?", name)
        return rows[0][0] if rows else None

    def get_unattended_s(self, name: str) -> float:
        """Return how long ago a process last reported this camera: 0 if it still runs, infinity if none did."""
        rows = self._database.query("SELECT renewed, process FROM cameras WHERE name = ?", name)
        if not rows:
            return math.inf
        renewed_s, process_id = rows[0]
        return 0.0 if self._processes.is_alive(process_id) else max(0.0, self._clock.time() - renewed_s)

    def snooze_camera(self, name: str, duration_s: float) -> None:
        """Suspend new alarms of a camera for `duration_s`. 0 cancels the snooze."""
        if not 0 <= duration_s <= MAX_SNOOZE_S:
            raise EmberwatchError(f"A snooze lasts at most {MAX_SNOOZE_S // 3600} hours, got {duration_s:g} s.")
        self._require_camera(name)
        until = format_timestamp(self._clock.time() + duration_s) if duration_s else None
        row = (name, until, self._clock.boot_id, self._clock.monotonic() + duration_s)
        event = create_event("camera_snoozed", name, clock=self._clock, until=until)

        def write_snooze(connection: Connection) -> None:
            connection.execute("REPLACE INTO snoozes VALUES (?, ?, ?, ?)", row)
            announce_event(connection, event)

        self._database.write(write_snooze, durable=True)

    def get_snoozes(self) -> dict[str, str]:
        """Return when each active snooze ends. Either clock ends it, so a clock step cannot prolong it."""
        rows = self._database.query(
            "SELECT camera, until FROM snoozes WHERE until > ? AND until <= ?"
            " AND (boot_id != ? OR until_monotonic > ?)",
            self._clock.get_timestamp(),
            format_timestamp(self._clock.time() + MAX_SNOOZE_S),
            self._clock.boot_id,
            self._clock.monotonic(),
        )
        return dict(rows)

    def remove_camera(self, name: str) -> None:
        """End a camera's alarms and delete its state. Its history stays, and a new status brings it back."""
        open_alarms = self._alarms.list_open_alarms(name)
        if not open_alarms:
            self._require_camera(name)
        for alarm in open_alarms:
            self._alarms.end_alarm(alarm["alarm"], "camera_removed")
        event = create_event("camera_removed", name, clock=self._clock)

        def write_removal(connection: Connection) -> None:
            _delete_camera(connection, name)
            announce_event(connection, event)

        self._database.write(write_removal, durable=True)
        self._recent_frames.delete_frames(name)

    def is_removed(self, name: str) -> bool:
        return bool(self._database.query("SELECT 1 FROM removed_cameras WHERE name = ?", name))

    def list_removed_cameras(self) -> list[str]:
        return [name for (name,) in self._database.query("SELECT name FROM removed_cameras")]

    def set_configured_cameras(self, names: Collection[str], config_path: Path) -> None:
        """Record the cameras of `config_path`, and remove those that it no longer names."""
        path = str(config_path.resolve())
        rows = self._database.query(
            "SELECT name, process FROM configured_cameras JOIN cameras USING (name) WHERE config_path = ?", path
        )
        new_rows = [(name, path) for name in names]
        for name, process_id in rows:
            if name in names:
                continue
            if process_id != self._processes.process_id and self._processes.is_alive(process_id):
                new_rows.append((name, path))  # that process removes it when it reloads the file
            else:
                self.remove_camera(name)

        def write_names(connection: Connection) -> None:
            connection.execute("DELETE FROM configured_cameras WHERE config_path = ?", (path,))
            connection.executemany("REPLACE INTO configured_cameras VALUES (?, ?)", new_rows)

        self._database.write(write_names)

    def _require_camera(self, name: str) -> None:
        if not self._database.query("SELECT 1 FROM cameras WHERE name = ?", name):
            raise UnknownCameraError(f"There is no camera {name!r}.")

    def _select(self, clause: str, *parameters: object) -> list[CameraRecord]:
        rows = self._database.query(f"SELECT name, body, process FROM cameras {clause}", *parameters)
        open_counts, snoozes = self._alarms.count_open_alarms(), self.get_snoozes()
        is_alive = cache(self._processes.is_alive)
        records = []
        for name, body, process_id in rows:
            if not (status := parse_body(body)):
                continue
            record = {"reason": None, **status, "attended": is_alive(process_id)}
            record |= {"open_alarms": open_counts.get(name, 0), "snoozed_until": snoozes.get(name)}
            if not record["attended"] and status.get("origin") == "recording":
                record["state"] = "ended"
            elif not record["attended"] and status["state"] != "ended":
                record |= {"state": "offline", "reason": UNATTENDED_REASON}
            elif status["state"] in ("online", "alarm"):
                record["state"] = "alarm" if record["open_alarms"] else "online"
            records.append(cast(CameraRecord, record))
        return records


def _evict_cameras(connection: Connection, new_name: str) -> list[str]:
    """Delete the least recently reported cameras beyond `MAX_CAMERAS`, and return their names."""
    query = "SELECT name FROM cameras WHERE name != ? ORDER BY renewed DESC LIMIT -1 OFFSET ?"
    names = [name for (name,) in connection.execute(query, (new_name, MAX_CAMERAS - 1)).fetchall()]
    for name in names:
        _delete_camera(connection, name)
    return names


def _delete_camera(connection: Connection, name: str) -> None:
    for table, column in (("cameras", "name"), ("last_frames", "name"), ("snoozes", "camera"), ("outages", "camera")):
        connection.execute(f"DELETE FROM {table} WHERE {column} = ?", (name,))
    connection.execute("DELETE FROM notices WHERE subject = ?", (f"outage {name}",))
    connection.execute("REPLACE INTO removed_cameras VALUES (?)", (name,))
    connection.execute("DELETE FROM removed_cameras WHERE rowid <= last_insert_rowid() - ?", (MAX_CAMERAS,))
