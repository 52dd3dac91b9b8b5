"""How long each camera was online, and how long it could raise alarms, per UTC day."""

import threading
from collections import defaultdict
from dataclasses import dataclass

from emberwatch.events.database import Database
from emberwatch.events.liveness import UNATTENDED_S
from emberwatch.utils.clock import Clock, format_timestamp

SAVE_INTERVAL_S = 30.0  # the most that a killed process leaves uncounted
RETENTION_S = 400 * 86_400


@dataclass
class _Totals:
    online_s: float = 0.0
    watched_s: float = 0.0
    started_s: float | None = None


class CoverageRecorder:
    """Sums the monotonic time between a camera's status reports. A longer gap than `UNATTENDED_S` is downtime."""

    def __init__(self, database: Database, clock: Clock) -> None:
        self._database, self._clock = database, clock
        self._lock = threading.Lock()
        self._online_since_s: dict[str, float] = {}
        self._unsaved: defaultdict[tuple[str, str], _Totals] = defaultdict(_Totals)
        self._saved_s = clock.monotonic()

    def record_status(self, camera: str, is_online: bool, is_snoozed: bool) -> None:
        now_s, unix_s = self._clock.monotonic(), self._clock.time()
        with self._lock:
            totals = self._unsaved[camera, format_day(unix_s)]
            totals.started_s = totals.started_s or unix_s
            elapsed_s = now_s - self._online_since_s.pop(camera, now_s)
            if elapsed_s <= UNATTENDED_S:
                totals.online_s += elapsed_s
                totals.watched_s += 0 if is_snoozed else elapsed_s
            if is_online:
                self._online_since_s[camera] = now_s
        if now_s - self._saved_s >= SAVE_INTERVAL_S:
            self.save_totals()

    def save_totals(self) -> None:
        with self._lock:
            rows = [
                (*key, totals.started_s, totals.online_s, totals.watched_s) for key, totals in self._unsaved.items()
            ]
            self._unsaved.clear()
            self._saved_s = self._clock.monotonic()
        if not rows:
            return
        statement = (
            "INSERT INTO coverage VALUES (?, ?, ?, ?, ?) ON CONFLICT (camera, day) DO UPDATE"
            " SET online_s = online_s + excluded.online_s, watched_s = watched_s + excluded.watched_s"
        )
        self._database.write(lambda connection: connection.executemany(statement, rows).rowcount)
        self._database.execute("DELETE FROM coverage WHERE day < ?", format_day(self._clock.time() - RETENTION_S))


def format_day(unix_s: float) -> str:
    return format_timestamp(unix_s).partition("T")[0]
