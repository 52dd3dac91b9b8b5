"""Messages that time makes due: reminders, escalations, and outages that last.

They are derived from stored state, so they survive a restart and follow an undone acknowledgement. The table
`notices` records what each receiver has been sent, and decides between processes that share a receiver.
"""

import uuid
from collections.abc import Collection
from sqlite3 import Connection
from typing import cast

from emberwatch.events.database import parse_body
from emberwatch.events.delivery import DeliveryWorker
from emberwatch.events.event_log import enqueue_event
from emberwatch.events.people import PersonNotifier
from emberwatch.events.store import EventStore
from emberwatch.events.types import AlarmRecord, Event
from emberwatch.utils.clock import format_timestamp, parse_timestamp

MAX_ALARM_AGE_S = 86_400.0
MAX_REPEATS_AFTER_END = 1


class ReminderScheduler:
    def __init__(self, notifier: PersonNotifier, worker: DeliveryWorker, store: EventStore) -> None:
        self._notifier, self._settings, self._worker = notifier, notifier.settings, worker
        self._store, self._clock = store, store.clock
        self._monotonic_times_s: dict[str, float] = {}
        self._used_timestamps: set[str] = set()
        oldest = format_timestamp(self._clock.time() - 2 * MAX_ALARM_AGE_S)
        store.database.execute("DELETE FROM notices WHERE subject LIKE 'alarm %' AND sent_at < ?", oldest)

    def queue_due_messages(self, cameras: Collection[str]) -> None:
        """Queue what is due for `cameras`, which are those of this process."""
        rows = self._store.database.query(
            "SELECT subject, count, sent_at FROM notices WHERE receiver = ?", self._notifier.key
        )
        notices = {subject: (count, sent_at) for subject, count, sent_at in rows}
        self._used_timestamps.clear()
        for alarm in self._store.alarms.list_unacknowledged_alarms(self._clock.time() - MAX_ALARM_AGE_S):
            if alarm["camera"] in cameras and alarm["origin"] != "recording" and self._settings.matches_event(alarm):
                self._remind_of_alarm(alarm, *notices.get(f"alarm {alarm['alarm']}", (0, alarm["at"])))
        if not self._notifier.escalate_after_s:
            for camera, offline_body, online_body in self._store.database.query("SELECT * FROM outages"):
                if camera in cameras:
                    self._report_outage(camera, offline_body, online_body, f"outage {camera}" in notices)
        self._monotonic_times_s = {key: self._monotonic_times_s[key] for key in self._used_timestamps}

    def _remind_of_alarm(self, alarm: AlarmRecord, sent_count: int, sent_at: str) -> None:
        escalate_after_s = self._notifier.escalate_after_s
        delay_s = escalate_after_s if escalate_after_s and not sent_count else self._settings.repeat_s
        repeat_count = sent_count - 1 if escalate_after_s else sent_count
        max_repeats = self._settings.max_repeats
        if alarm["ended_at"]:
            max_repeats = min(max_repeats, MAX_REPEATS_AFTER_END)
        is_due = repeat_count < max_repeats and self._measure_age_s(sent_at) >= delay_s
        if is_due and not alarm["false"] and not self._worker.has_pending_alarm(alarm["alarm"]):
            reminder = cast(Event, {**alarm, "id": uuid.uuid4().hex, "reminder": sent_count + 1})
            self._queue_once(f"alarm {alarm['alarm']}", sent_count, sent_count + 1, reminder)

    def _report_outage(self, camera: str, offline_body: str, online_body: str | None, is_reported: bool) -> None:
        """Report an outage once it has lasted, and its end only to those who were told of its start."""
        if online_body:
            if is_reported and (event := parse_body(online_body)):
                self._queue_once(f"outage {camera}", 1, 0, event)
        elif not is_reported and (event := parse_body(offline_body)):
            has_lasted = self._measure_age_s(event["at"]) >= self._settings.min_outage_s
            if has_lasted:
                self._queue_once(f"outage {camera}", 0, 1, event)

    def _queue_once(self, subject: str, old_count: int, new_count: int, event: Event) -> None:
        """Queue `event` unless another process has already moved the subject's count on from `old_count`."""
        key, process_id, now = self._notifier.key, self._store.processes.process_id, self._clock.get_timestamp()
        receiver_keys = [key] if self._settings.matches_event(event) else []

        def claim_subject(connection: Connection) -> bool:
            query = "SELECT total(count) FROM notices WHERE receiver = ? AND subject = ?"
            if connection.execute(query, (key, subject)).fetchone()[0] != old_count:
                return False
            connection.execute("DELETE FROM notices WHERE receiver = ? AND subject = ?", (key, subject))
            if new_count:
                connection.execute("INSERT INTO notices VALUES (?, ?, ?, ?)", (key, subject, new_count, now))
            enqueue_event(connection, event, receiver_keys, process_id)
            return True

        if self._store.database.write(claim_subject, durable=True) and receiver_keys:
            self._worker.add_event(event)

    def _measure_age_s(self, timestamp: str) -> float:
        """Return the age of `timestamp`, counted on the monotonic clock from when it was first seen."""
        self._used_timestamps.add(timestamp)
        wall_age_s = max(0.0, self._clock.time() - parse_timestamp(timestamp))
        now_s = self._clock.monotonic()
        return now_s - self._monotonic_times_s.setdefault(timestamp, now_s - wall_age_s)


def create_schedulers(workers: list[DeliveryWorker], store: EventStore) -> list[ReminderScheduler]:
    """Create a scheduler for each worker that sends to people."""
    return [
        ReminderScheduler(worker.notifier, worker, store)
        for worker in workers
        if isinstance(worker.notifier, PersonNotifier)
    ]
