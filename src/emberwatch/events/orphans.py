"""What other processes leave behind when they die: open alarms, and cameras that nothing watches."""

from collections.abc import Collection

from emberwatch.events.camera_store import UNATTENDED_REASON
from emberwatch.events.liveness import UNATTENDED_S
from emberwatch.events.store import EventStore
from emberwatch.events.types import Event, create_event

ABANDONED_AFTER_S = 300.0
STARTUP_GRACE_S = 5.0  # for this process to take up its cameras


class OrphanMonitor:
    def __init__(self, store: EventStore) -> None:
        self._store, self._clock = store, store.clock
        self._started_s = self._clock.monotonic()
        self._last_alive_s: dict[str, float] = {}
        self._reported_cameras: dict[str, list[str]] = {}  # by the process that had them

    def end_orphaned_alarms(self, own_cameras: Collection[str]) -> None:
        """End the alarms of killed recordings, and of abandoned cameras that no cameras file names."""
        rows = self._store.database.query(
            "SELECT id, camera, origin, process, camera IN (SELECT name FROM configured_cameras)"
            " FROM alarms WHERE ended_at IS NULL"
        )
        has_started = self._clock.monotonic() - self._started_s >= STARTUP_GRACE_S
        for alarm_id, camera, origin, process_id, is_configured in rows:
            if process_id == self._store.processes.process_id or self._store.processes.is_alive(process_id):
                continue
            is_unclaimed = has_started and not is_configured and camera not in own_cameras
            is_abandoned = is_unclaimed and self._store.cameras.get_unattended_s(camera) > ABANDONED_AFTER_S
            if origin == "recording" or is_abandoned:
                self._store.alarms.end_alarm(alarm_id, "interrupted")

    def check_processes(self) -> list[Event]:
        """Return `camera_offline` for the cameras of a process that died or hung, and `camera_online` if it resumes.

        A process has `UNATTENDED_S` to be restarted. One that was already dead when this one started is not reported.
        """
        events, now_s = [], self._clock.monotonic()
        query = "SELECT DISTINCT process FROM cameras WHERE process != ?"
        process_ids = {
            process_id for (process_id,) in self._store.database.query(query, self._store.processes.process_id)
        }
        for process_id in process_ids:
            if self._store.processes.is_alive(process_id):
                self._last_alive_s[process_id] = now_s
                if reported := self._reported_cameras.pop(process_id, None):
                    cameras = [camera for camera in self._list_online_cameras(process_id) if camera in reported]
                    events += [create_event("camera_online", camera, clock=self._clock) for camera in cameras]
            elif now_s - self._last_alive_s.get(process_id, now_s) > UNATTENDED_S:
                del self._last_alive_s[process_id]
                self._reported_cameras[process_id] = self._list_online_cameras(process_id)
                events += [
                    create_event("camera_offline", camera, clock=self._clock, reason=UNATTENDED_REASON)
                    for camera in self._reported_cameras[process_id]
                ]
        self._last_alive_s = {key: value for key, value in self._last_alive_s.items() if key in process_ids}
        return events

    def _list_online_cameras(self, process_id: str) -> list[str]:
        rows = self._store.database.query(
            "SELECT name FROM cameras WHERE process = ? AND json_valid(body)"
            " AND json_extract(body, '$.state') IN ('online', 'alarm')"
            " AND json_extract(body, '$.origin') IS NOT 'recording'",
            process_id,
        )
        return [name for (name,) in rows]
