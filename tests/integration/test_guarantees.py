"""The five guarantees of docs/cameras.md, under random fires, marks, outages, restarts and faults."""

import shutil
import sqlite3
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from emberwatch import Detector
from emberwatch.events.notifier import DeliveryError, RejectedError, UnreachableError
from tests.support.simulated_site import SimulatedSite, get_cell_box

CAMERAS = ("gate", "yard")
COLUMNS = (0, 1, 5, 9)
"""Two adjacent cells of the color model, and two distant ones."""
STEP_S = 0.5
ALARM_WITHIN_S = DELIVERY_WITHIN_S = 2.0
OFFLINE_WITHIN_S = 8.0
RECEIVER_FAULTS = {
    "none": None,
    "unreachable": UnreachableError("connection refused"),
    "server error": DeliveryError("HTTP 500"),
    "fails other events": lambda event: None if "alarm" in event else DeliveryError("HTTP 500"),
    "rejects other events": lambda event: None if "alarm" in event else RejectedError("HTTP 400"),
}
cameras = st.sampled_from(CAMERAS)


class SiteMachine(RuleBasedStateMachine):
    def __init__(self, detector):
        super().__init__()
        self.directory = Path(tempfile.mkdtemp())
        self.site = SimulatedSite(self.directory, detector, 2, cameras={name: {"interval": STEP_S} for name in CAMERAS})
        self.register_cameras()
        self.fires = {name: set() for name in CAMERAS}
        self.is_posting = dict.fromkeys(CAMERAS, True)
        self.changed_s = dict.fromkeys(CAMERAS, self.now_s)
        self.working_since_s = [self.now_s, self.now_s]
        self.raised_s, self.snapshots, self.lock_holder = {}, {}, None

    @property
    def now_s(self):
        return self.site.clock.monotonic()

    def teardown(self):
        self.release_database()
        self.site.close()
        shutil.rmtree(self.directory)

    def register_cameras(self):
        """Create the configured cameras before their first frame, as `Site` does."""
        for name in CAMERAS:
            self.site.manager.get_camera(name)

    def release_database(self):
        if self.lock_holder:
            self.lock_holder.close()
            self.lock_holder = None
            self.site.store.flush()

    @rule(duration_s=st.sampled_from([0.5, 2, 4, 12]))
    def pass_time(self, duration_s):
        for _ in range(round(duration_s / STEP_S)):
            for name in CAMERAS:
                if self.is_posting[name]:
                    for event in self.site.post_frame(name, *map(get_cell_box, self.fires[name])):
                        self.raised_s[event["id"]] = self.now_s
            self.site.advance(STEP_S)

    @rule(name=cameras, column=st.sampled_from(COLUMNS), duration_s=st.sampled_from([0.5, 2, 4]))
    def toggle_fire(self, name, column, duration_s):
        self.fires[name] ^= {column}
        self.changed_s[name] = self.now_s
        self.pass_time(duration_s)

    @rule(name=cameras, duration_s=st.sampled_from([2, 9]))
    def toggle_outage(self, name, duration_s):
        self.is_posting[name] ^= True
        self.changed_s[name] = self.now_s
        self.pass_time(duration_s)

    @precondition(lambda self: self.site.store.alarms.list_open_alarms())
    @rule(index=st.integers(0, 7), action=st.sampled_from(["false", "false", "acknowledge", "end"]), undo=st.booleans())
    def act_on_alarm(self, index, action, undo):
        alarms = self.site.store.alarms.list_open_alarms()
        alarm = alarms[index % len(alarms)]
        self.site.store.alarms.apply_action(alarm["alarm"], action, undo)
        self.changed_s[alarm["camera"]] = self.now_s
        self.pass_time(ALARM_WITHIN_S)

    @rule(stopped_s=st.sampled_from([1, 400]), kill=st.booleans())
    def restart_process(self, stopped_s, kill):
        self.release_database()
        self.site.restart(stopped_s, kill)
        self.register_cameras()
        self.changed_s = dict.fromkeys(CAMERAS, self.now_s)
        self.working_since_s = [since_s and self.now_s for since_s in self.working_since_s]
        self.pass_time(ALARM_WITHIN_S)

    @rule(index=st.integers(0, 1), fault=st.sampled_from(list(RECEIVER_FAULTS)))
    def set_receiver_fault(self, index, fault):
        self.site.receivers[index].error = RECEIVER_FAULTS[fault]
        self.working_since_s[index] = None if isinstance(RECEIVER_FAULTS[fault], Exception) else self.now_s

    @rule()
    def toggle_database_lock(self):
        if self.lock_holder:
            return self.release_database()
        self.lock_holder = sqlite3.connect(self.directory / "cameras.db")
        self.lock_holder.execute("BEGIN IMMEDIATE")

    @rule(offset_s=st.sampled_from([-3600, 3600]))
    def step_wall_clock(self, offset_s):
        self.site.clock.step_wall_clock(offset_s)

    @invariant()
    def check_each_fire_has_an_alarm(self):
        """Guarantees 1 and 3. A false alarm counts only for the very box that the operator saw."""
        for name in CAMERAS:
            if self.is_posting[name] and self.now_s - self.changed_s[name] >= ALARM_WITHIN_S:
                covered_columns = {
                    round(detection["box"][0] / 32) + offset
                    for alarm in self.site.store.alarms.list_open_alarms(name)
                    for detection in alarm["detections"]
                    for offset in ([0] if alarm["false"] else [-1, 0, 1])
                }
                assert self.fires[name] <= covered_columns

    @invariant()
    def check_alarms_reach_working_receivers(self):
        """Guarantees 2 and 3."""
        deadline_s = self.now_s - DELIVERY_WITHIN_S
        due_ids = {event_id for event_id, raised_s in self.raised_s.items() if raised_s <= deadline_s}
        for receiver, since_s in zip(self.site.receivers, self.working_since_s, strict=True):
            if since_s is not None and since_s <= deadline_s:
                assert due_ids <= {event["id"] for event in receiver.events}
            started_ids = set()
            for event in receiver.events:
                if event["event"] == "alarm_start":
                    started_ids.add(event["alarm"])
                elif event["event"] == "alarm_end":
                    assert event["alarm"] in started_ids

    @invariant()
    def check_silent_cameras_are_offline(self):
        """Guarantee 4."""
        for name in CAMERAS:
            if self.now_s - self.changed_s[name] >= (STEP_S if self.is_posting[name] else OFFLINE_WITHIN_S):
                events = [event["event"] for event in self.site.events if event["camera"] == name]
                last_event = [event for event in events if event in ("camera_online", "camera_offline")][-1]
                assert (last_event == "camera_online") == self.is_posting[name]
                assert (self.site.store.cameras.get_camera(name)["state"] != "offline") == self.is_posting[name]

    @invariant()
    def check_state_is_consistent_and_evidence_unchanged(self):
        """Guarantee 5."""
        for row in self.site.store.cameras.list_cameras():
            alarms = [alarm for alarm in self.site.store.alarms.list_open_alarms(row["camera"]) if not alarm["false"]]
            assert row["open_alarms"] == len(alarms)
            assert self.site.manager.get_camera(row["camera"]).has_alarm == bool(alarms)
        for event in self.site.list_events("alarm_start"):
            snapshot = Path(event["snapshot"]).read_bytes()
            assert self.snapshots.setdefault(event["alarm"], snapshot) == snapshot


@pytest.mark.slow
def test_guarantees_hold_under_random_faults(color_model):
    detector = Detector(color_model, threads=1)
    run_state_machine_as_test(lambda: SiteMachine(detector), settings=settings(max_examples=12, stateful_step_count=25))
