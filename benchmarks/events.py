"""Time the state directory's operations on a small site and on one at the retention limits.

python -m benchmarks.events
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from emberwatch.events.event_log import append_event
from emberwatch.events.publisher import EventPublisher
from emberwatch.events.settings import ReceiverSettings
from emberwatch.events.site_report import build_site_report
from emberwatch.events.store import EventStore
from emberwatch.events.types import create_event
from emberwatch.images import encode_jpeg
from tests.support.footage import make_scene_image
from tests.support.receivers import MailServer
from tests.support.waiting import wait_until

CAMERA_COUNT = 100
EVENTS_PER_ALARM = 5
FRAME = {"seen_at": None, "width": 640, "height": 360, "detections": [], "origin": "live"}
DETECTION = {"label": "fire", "score": 0.8, "box": [1, 2, 3, 4], "zone": None, "snapshot": None, "resumed": False}


def fill_store(store, event_count):
    def append_events(connection):
        for index in range(event_count // EVENTS_PER_ALARM):
            camera, alarm = f"camera{index % CAMERA_COUNT}", f"alarm{index}"
            append_event(connection, create_event("alarm_start", camera, alarm=alarm, **DETECTION))
            append_event(connection, create_event("alarm_end", camera, alarm=alarm, reason="clear", duration_s=9))
            for _ in range(EVENTS_PER_ALARM - 2):
                append_event(connection, create_event("camera_online", camera))

    for index in [*range(CAMERA_COUNT)] * 2:
        store.cameras.upsert_status({"camera": f"camera{index}", "state": "online", **FRAME})
    store.database.write(append_events)
    store.cameras.coverage.save_totals()


def measure_median_ms(operation, repeat_count):
    durations_ms = []
    for _ in range(repeat_count):
        started_s = time.perf_counter()
        operation()
        durations_ms.append(1000 * (time.perf_counter() - started_s))
    return statistics.median(durations_ms)


def measure_operations(event_count):
    with tempfile.TemporaryDirectory() as directory, EventStore(Path(directory)) as store:
        fill_store(store, event_count)

        def run_command(name):
            command = [sys.executable, "-m", "emberwatch", name, "--state", directory]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

        operations = {
            "log an event": lambda: store.record_event(create_event("drift", "camera1"), "live", ["webhook-1"]),
            "list cameras": store.cameras.list_cameras,
            "page of events": lambda: store.list_events(camera="camera7"),
            "page of alarms": store.alarms.list_alarms,
            "filtered alarms": lambda: store.alarms.list_alarms(camera="camera7", verdict="false"),
            "site report": lambda: build_site_report(store),
            "`emberwatch events`": lambda: run_command("events"),
            "`emberwatch report`": lambda: run_command("report"),
        }
        return {name: measure_median_ms(operation, 5) for name, operation in operations.items()}


def measure_mail_latencies_ms(alarm_count=10):
    """Return the time from each `alarm_start` until a mail server on loopback has its 720p snapshot."""
    images = {"snapshot.jpg": encode_jpeg(make_scene_image(size=(1280, 720), seed=0))}
    with tempfile.TemporaryDirectory() as directory, EventStore(Path(directory)) as store, MailServer() as mail:
        publisher = EventPublisher(store, ReceiverSettings(notify=[mail.url]))

        def raise_alarm():
            sent_count = len(mail.messages)
            store.evidence.save_alarm_images(f"alarm{sent_count}", images)
            publisher.publish(create_event("alarm_start", "gate", alarm=f"alarm{sent_count}", **DETECTION))
            wait_until(lambda: len(mail.messages) > sent_count)

        latencies_ms = [measure_median_ms(raise_alarm, 1) for _ in range(alarm_count)]
        publisher.close()
    return latencies_ms


if __name__ == "__main__":
    small, large = measure_operations(1000), measure_operations(100_000)
    print("| Operation | 1,000 events, ms | 100,000 events, ms | Ratio |\n|---|---|---|---|")
    for name in small:
        print(f"| {name} | {small[name]:.1f} | {large[name]:.1f} | {large[name] / small[name]:.1f} |")
    mail_ms = measure_mail_latencies_ms()
    print(f"\nFrom alarm_start to e-mail: median {statistics.median(mail_ms):.0f} ms, worst {max(mail_ms):.0f} ms")
