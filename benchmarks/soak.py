"""Run `watch` on 12 live cameras under random faults, and count the fires that do not reach each receiver.

    python -m benchmarks.soak [--minutes 30] [--seed 0] [--directory DIR]

Needs Linux, mediamtx and mosquitto. The fires are color patches and the model detects exactly those, so the run
measures the path from frame to receiver, not the detector. A fire burns, whether or not it has alarmed, until the
cameras and `watch` have been running for `VISIBLE_S` without interruption. The exit status is 1 if anything is lost.
"""

import argparse
import json
import random
import signal
import sqlite3
import statistics
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

from benchmarks.soak_site import CAMERAS, SoakSite
from emberwatch.events.store import EventStore
from emberwatch.utils.clock import parse_timestamp

VISIBLE_S = 15
QUIET_RANGE_S = (15, 40)
FAULT_GAP_RANGE_S = (4, 20)
FAULT_DURATION_RANGE_S = (2, 15)
SETTLE_S = 30
DEADLINE_S = 2


@dataclass
class Period:
    subject: str
    start_s: float
    end_s: float = float("inf")
    kind: str = "fire"


@contextmanager
def kill_process(name, site):
    site.processes[name].kill()
    site.processes[name].wait()
    yield
    site.start_process(name)


@contextmanager
def stall_process(name, site):
    site.processes[name].send_signal(signal.SIGSTOP)
    yield
    site.processes[name].send_signal(signal.SIGCONT)


@contextmanager
def stall_http_cameras(site):
    site.http_cameras_running.clear()
    yield
    site.http_cameras_running.set()


@contextmanager
def break_webhook(fault, site):
    site.webhook_fault = fault
    yield
    site.webhook_fault = None


@contextmanager
def fill_disk(site):
    site.set_disk_full(True)
    yield
    site.set_disk_full(False)


@contextmanager
def lock_database(site):
    with closing(sqlite3.connect(site.directory / "state" / "cameras.db", timeout=1)) as connection:
        try:
            connection.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:  # a stalled `watch` may hold the lock itself
            print(f"cameras.db was not locked: {error}", file=sys.stderr)
        yield


# Each fault's subject, which has one fault at a time, and its context manager.
FAULTS = {
    "watch killed": ("watch", partial(kill_process, "watch")),
    "watch stalled": ("watch", partial(stall_process, "watch")),
    "RTSP server killed": ("rtsp", partial(kill_process, "mediamtx")),
    "RTSP server stalled": ("rtsp", partial(stall_process, "mediamtx")),
    "HTTP cameras stalled": ("http", stall_http_cameras),
    "broker killed": ("mqtt", partial(kill_process, "mosquitto")),
    "broker stalled": ("mqtt", partial(stall_process, "mosquitto")),
    "webhook answers 500": ("webhook", partial(break_webhook, "error")),
    "webhook slow": ("webhook", partial(break_webhook, "slow")),
    "disk full": ("disk", fill_disk),
    "database locked": ("database", lock_database),
}


def get_visible_since_s(camera, faults, started_s):
    """Return since when both the camera and `watch` have been running. It lies ahead during a fault."""
    subjects = ("watch", "rtsp" if camera.startswith("rtsp") else "http")
    return max([started_s, *(fault.end_s for fault in faults if fault.subject in subjects)])


def run_schedule(site, duration_s, rng):
    """Light fires and inject faults for `duration_s`, then let all of them end. Return (fires, faults, peak RSS)."""
    started_s = time.time()
    fires, faults, active_faults, burning, peak_bytes = [], [], {}, {}, 0
    next_fault_s = started_s + FAULT_GAP_RANGE_S[1]
    next_fire_s = {camera: started_s + rng.uniform(*QUIET_RANGE_S) for camera in CAMERAS}
    while (now_s := time.time()) < started_s + duration_s or burning or active_faults:
        is_active = now_s < started_s + duration_s
        for subject, (fault, stack) in list(active_faults.items()):
            if now_s >= fault.end_s:
                stack.close()
                del active_faults[subject]
        if is_active and now_s >= next_fault_s:
            kind = rng.choice([name for name, (subject, _) in FAULTS.items() if subject not in active_faults])
            subject, inject_fault = FAULTS[kind]
            faults.append(Period(subject, now_s, now_s + rng.uniform(*FAULT_DURATION_RANGE_S), kind))
            active_faults[subject] = faults[-1], ExitStack()
            active_faults[subject][1].enter_context(inject_fault(site))
            next_fault_s = now_s + rng.uniform(*FAULT_GAP_RANGE_S)
        for camera in CAMERAS:
            visible_since_s = get_visible_since_s(camera, faults, started_s)
            if camera in burning and now_s - max(visible_since_s, burning[camera].start_s) >= VISIBLE_S:
                burning.pop(camera).end_s = now_s
                next_fire_s[camera] = now_s + rng.uniform(*QUIET_RANGE_S)
            elif camera not in burning and is_active and now_s >= next_fire_s[camera]:
                burning[camera] = Period(camera, now_s)
                fires.append(burning[camera])
        site.burning = set(burning)
        if "watch" not in active_faults:
            if site.processes["watch"].poll() is not None:
                sys.exit(f"watch exited by itself; see {site.directory / 'watch.log'}")
            peak_bytes = max(peak_bytes, psutil.Process(site.processes["watch"].pid).memory_info().rss)
        time.sleep(0.1)
    return fires, faults, peak_bytes


def classify_fire(fire, events):
    """Return `alarm`, `lost`, or `continued` if a fault hid the gap after the previous fire, whose alarm stayed open.

    `events` are newest first.
    """
    own_events = [event for event in events if event["camera"] == fire.subject]
    ends_s = {event["alarm"]: parse_timestamp(event["at"]) for event in own_events if event["event"] == "alarm_end"}
    for event in own_events:
        if event["event"] == "alarm_start" and (start_s := parse_timestamp(event["at"])) <= fire.end_s:
            if start_s >= fire.start_s:
                return "alarm"
            if ends_s.get(event["alarm"], 0) >= fire.end_s:
                return "continued"
    return "lost"


def summarize_receiver(name, arrivals, logged_events, fires, faults):
    first_arrivals = {event["id"]: (arrived_s, event) for arrived_s, event in reversed(arrivals)}
    events = sorted((event for _, event in first_arrivals.values()), key=lambda event: event["at"], reverse=True)
    blocking = [fault for fault in faults if fault.subject in (name, "watch") and fault.kind != "webhook slow"]
    latencies_s = []
    for arrived_s, event in first_arrivals.values():
        raised_s = parse_timestamp(event["at"])
        is_blocked = any(fault.start_s <= raised_s + DEADLINE_S and raised_s <= fault.end_s for fault in blocking)
        if event["event"] == "alarm_start" and not is_blocked:
            latencies_s.append(arrived_s - raised_s)
    return {
        "fires": dict(Counter(classify_fire(fire, events) for fire in fires)),
        "logged_events_not_received": sum(event["id"] not in first_arrivals for event in logged_events),
        "duplicates": len(arrivals) - len(first_arrivals),
        "alarms_while_receiver_worked": len(latencies_s),
        "median_latency_s": round(statistics.median(latencies_s), 3),
        "max_latency_s": round(max(latencies_s), 3),
        "later_than_deadline": sum(latency_s > DEADLINE_S for latency_s in latencies_s),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--directory", type=Path, help="an empty directory that keeps the logs and the state")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        directory = (arguments.directory or Path(stack.enter_context(tempfile.TemporaryDirectory()))).absolute()
        directory.mkdir(exist_ok=True)
        site = SoakSite(directory, stack)
        fires, faults, peak_bytes = run_schedule(site, arguments.minutes * 60, random.Random(arguments.seed))
        time.sleep(SETTLE_S)
        site.processes["watch"].terminate()
        site.processes["watch"].wait()
        time.sleep(1)
        with EventStore(directory / "state") as store:
            logged_events, open_count = store.list_events(10**6), len(store.alarms.list_open_alarms())
        timeline = {"periods": [vars(period) for period in fires + faults], "arrivals": site.arrivals}
        (directory / "timeline.json").write_text(json.dumps(timeline))
    receivers = {
        name: summarize_receiver(name, site.arrivals[name], logged_events, fires, faults) for name in site.arrivals
    }
    summary = {
        "fires": len(fires),
        "faults": dict(Counter(fault.kind for fault in faults)),
        "events": len(logged_events),
    }
    summary |= {"alarms_left_open": open_count, "peak_memory_mb": round(peak_bytes / 1e6)}
    print(json.dumps(summary | receivers, indent=2))
    losses = [result["fires"].get("lost", 0) + result["logged_events_not_received"] for result in receivers.values()]
    sys.exit(1 if any(losses) or open_count else 0)


if __name__ == "__main__":
    main()
