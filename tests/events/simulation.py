"""A store and a publisher on a simulated clock, and builders of events."""

import sqlite3
from contextlib import closing, contextmanager

from emberwatch.events.publisher import EventPublisher
from emberwatch.events.settings import ReceiverSettings
from emberwatch.events.store import EventStore
from emberwatch.events.types import create_event
from emberwatch.utils.clock import SYSTEM_CLOCK

JPEG = b"\xff\xd8\xff\xe0 snapshot"


def make_alarm_start(alarm_id, camera="gate", clock=SYSTEM_CLOCK, **changes):
    details = {"label": "fire", "score": 0.8, "box": [1, 2, 3, 4], "zone": None, "width": 64, "height": 48}
    details |= {"snapshot": None, "model": "abc", "resumed": False, "open_alarms": 1}
    return create_event("alarm_start", camera, 1.0, clock, alarm=alarm_id, **details | changes)


def make_alarm_end(alarm_id, camera="gate", clock=SYSTEM_CLOCK):
    details = {"reason": "clear", "duration_s": 3.0, "peak_score": 0.9, "labels": ["fire"], "open_alarms": 0}
    return create_event("alarm_end", camera, 4.0, clock, alarm=alarm_id, **details)


def make_status(camera="gate", state="online", origin="live"):
    frame = {"seen_at": None, "width": 64, "height": 48, "detections": []}
    return {"camera": camera, "state": state, "origin": origin, **frame}


def list_types(events):
    return [event["event"] for event in events]


@contextmanager
def lock_database(directory):
    with closing(sqlite3.connect(directory / "cameras.db", isolation_level=None)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        yield


class SimulatedSite:
    def __init__(self, directory, clock, notifiers=(), settings=None):
        self.clock, self.store = clock, EventStore(directory, clock)
        self.publisher = EventPublisher(
            self.store, ReceiverSettings(**settings or {}), notifiers=notifiers, threaded=False
        )

    def publish(self, event):
        self.publisher.publish(event)
        return event

    def publish_notice(self, event_type, camera="gate", **details):
        return self.publish(create_event(event_type, camera, clock=self.clock, **details))

    def start_alarm(self, alarm_id="a1", camera="gate", **changes):
        self.store.evidence.save_alarm_images(alarm_id, {"snapshot.jpg": JPEG, "frame.jpg": b"frame"})
        return self.publish(make_alarm_start(alarm_id, camera, self.clock, **changes))

    def end_alarm(self, alarm_id="a1", camera="gate"):
        return self.publish(make_alarm_end(alarm_id, camera, self.clock))

    def run_for(self, duration_s, step_s=0.25):
        self.publisher.run_pending()
        for _ in range(round(duration_s / step_s)):
            self.clock.advance(step_s)
            self.publisher.report_alive()
            self.publisher.run_pending()

    def kill(self):
        self.store.close()
