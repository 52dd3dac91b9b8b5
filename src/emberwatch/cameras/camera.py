"""One camera: frames in, events out."""

import threading
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

from emberwatch.alarms.verification import VerifierPool
from emberwatch.cameras.alarm_reporter import AlarmReporter
from emberwatch.cameras.analysis import FrameAnalyser, FrameAnalysis
from emberwatch.cameras.clip_recorder import ClipRecorder
from emberwatch.cameras.health import HealthMonitor
from emberwatch.cameras.posted_clock import PostedClock
from emberwatch.cameras.settings import CameraSettings
from emberwatch.cameras.status_reporter import StatusReporter
from emberwatch.drift.monitor import DriftMonitor
from emberwatch.events.evidence import MAIN_STREAM_NAME
from emberwatch.events.publisher import EventPublisher
from emberwatch.events.store import EventStore
from emberwatch.events.types import Event, EventType, Origin, create_event
from emberwatch.images import ImageArray, encode_jpeg
from emberwatch.media.frames import Frame
from emberwatch.runtime.detections import Detections
from emberwatch.runtime.detector import Detector

QUIET, PENDING, ALARMING = range(3)
"""The values of `Camera.activity`."""
TICK_LOCK_TIMEOUT_S = 0.02
STOPPED_REASON = "the process that watched this camera has stopped"


@dataclass(frozen=True)
class CameraServices:
    """What the cameras of one process share."""

    store: EventStore
    publisher: EventPublisher
    verifier_pool: VerifierPool
    clip_executor: Executor


class Camera:
    """Any thread may call it. A recording brings its own clock; the others count from their creation."""

    def __init__(
        self, name: str, origin: Origin, settings: CameraSettings, services: CameraServices, drift_monitor: DriftMonitor
    ) -> None:
        self.name, self.origin = name, origin
        self.is_closed = False
        self.on_alarm_start: Callable[[str], None] | None = None
        """Called with the id of each new alarm, on any thread, once it is published."""
        self.frame_count = 0
        self.last_frame_monotonic_s = self._created_s = services.store.clock.monotonic()
        self._store, self._publisher, self._drift_monitor = services.store, services.publisher, drift_monitor
        self._lock = threading.Lock()
        self._posted_clock = PostedClock()
        self._revision = self._store.get_revision()
        self._candidate_frame: tuple[Frame, Detections] | None = None
        # A recording has no deadline, so it verifies on its own thread and gives the same result under any load.
        pool = None if origin == "recording" else services.verifier_pool
        self._analyser = FrameAnalyser(settings, pool, wait_for_verifier=origin != "live")
        self._evaluator, self._tracker = self._analyser.evaluator, self._analyser.evaluator.tracker
        self._alarms = AlarmReporter(name, origin, self._tracker, self._store, self._publish_event)
        self._clips = None if origin == "live" else ClipRecorder(self._store.evidence, services.clip_executor)
        previous_row: dict[str, Any] = dict(self._store.cameras.get_camera(name) or {})
        self._health = None
        if origin != "recording":
            learnt_interval_s = previous_row.get("interval_s") if previous_row.get("origin") == "posted" else None
            self._health = HealthMonitor(self._get_interval_s(settings), 0.0, learnt_interval_s)
            self._alarms.resume_alarms()
            self._update_snooze()
        self._status = StatusReporter(name, origin, self._health, self._store, self._publish_event)
        self._status.restore_status(previous_row)

    @property
    def clock_s(self) -> float:
        if self.origin == "recording":
            return self._tracker.time_s or 0.0
        return self._store.clock.monotonic() - self._created_s

    @property
    def next_frame_time_s(self) -> float:
        """When, on `clock_s`, the camera needs its next frame analysed."""
        return self._analyser.next_frame_time_s

    @property
    def is_online(self) -> bool:
        return self._status.is_online

    @property
    def analysis_error(self) -> str | None:
        return self._analyser.error

    @property
    def has_alarm(self) -> bool:
        return any(not alarm.is_marked_false for alarm in self._tracker.alarms)

    @property
    def has_pending_track(self) -> bool:
        return self._tracker.has_pending_track

    @property
    def activity(self) -> int:
        """How urgently the camera needs frames: `QUIET`, `PENDING` (an alarm may be about to open) or `ALARMING`."""
        if self.has_pending_track or self._evaluator.has_weak_observation:
            return PENDING
        return ALARMING if self.has_alarm else QUIET

    def has_candidate(self, detector: Detector, frame: Frame) -> bool:
        """Return True if `frame` has a new box. Its detections are kept for `analyse_frame`."""
        detections = self._analyser.detect_whole_frame(detector, frame)
        self._candidate_frame = frame, detections
        with self._lock:
            return self._evaluator.has_new_box(detector, self._evaluator.filter_detections(detections))

    def analyse_frame(self, detector: Detector, frame: Frame, time_s: float | None = None) -> list[Event]:
        """Analyse a frame of the source, captured at `time_s` on `clock_s`, and return the published events."""
        if self._candidate_frame and self._candidate_frame[0] is frame:
            detections, self._candidate_frame = self._candidate_frame[1], None
        else:
            detections = self._analyser.detect_whole_frame(detector, frame)
        with self._lock:
            if self.is_closed:
                return []
            return self._process_frame(detector, frame, detections, self.clock_s if time_s is None else time_s)[1]

    def analyse_posted_frame(
        self, detector: Detector, frame: Frame, captured_at: float | None = None, conf: float | None = None
    ) -> tuple[Detections, list[Event]] | None:
        """Return the unmasked detections down to `conf` and the published events, or None if the camera is closed."""
        detections = self._analyser.detect_whole_frame(detector, frame, conf)
        with self._lock:
            if self.is_closed:
                return None
            self._follow_store()  # a burst of frames may be over before the next tick
            time_s, min_step_s = self._posted_clock.add_frame(self.clock_s, captured_at)
            time_s = time_s if self.origin == "posted" else self.clock_s
            analysis, events = self._process_frame(detector, frame, detections, time_s, min_step_s)
            return analysis.raw_detections, events

    def report_data(self) -> None:
        """Record that a packet arrived. It takes no lock."""
        if self._health:
            self._health.report_data(self.clock_s)

    def report_failure(self, reason: str) -> None:
        """Record that the source failed. A live one goes offline unless it is soon back; a recording at once."""
        with self._lock:
            if self._health:
                self._health.report_failure(reason, self.clock_s)
            else:
                self._publish_event("camera_offline", reason=reason)

    def add_main_stream_image(self, alarm_id: str, image: ImageArray) -> None:
        """Store the main stream's RGB `image` beside the substream frame that opened the alarm."""
        with self._alarms.log_failure("save a main-stream image"):
            self._store.evidence.add_alarm_image(alarm_id, MAIN_STREAM_NAME, encode_jpeg(image))

    def apply_settings(self, settings: CameraSettings) -> None:
        with self._lock:
            self._analyser.apply_settings(settings)
            if self._health:
                self._health.configured_interval_s = self._get_interval_s(settings)

    def replace_drift_monitor(self, create_monitor: Callable[[], DriftMonitor]) -> None:
        """Save the baselines, then continue from them with the result of `create_monitor`."""
        with self._lock, self._alarms.log_failure("check for drift"):
            self._drift_monitor.close()
            self._drift_monitor = create_monitor()

    def run_checks(self, revision: int) -> None:
        """Do what cannot wait for a frame: operators' actions, verdicts, outages and the status row.

        A camera that is busy with a frame is skipped, so that it delays no other.
        """
        if not self._lock.acquire(timeout=TICK_LOCK_TIMEOUT_S):
            return
        try:
            if not self.is_closed:
                self._follow_store(revision)
                events = self._alarms.report_changes(self._evaluator.collect_verdicts())
                events += self._status.check_health(self.clock_s)
                if self._clips:
                    self._clips.save_due_clips(self.clock_s)
                self._save_status(force=bool(events))
        finally:
            self._lock.release()

    def close(self, reason: str | None = STOPPED_REASON) -> None:
        """End a recording's alarms. Other alarms stay open, for the next process to resume.

        `reason` goes in the status row. With None no row is written, as for a camera that was removed.
        """
        with self._lock:
            if self.is_closed:
                return
            self.is_closed, self._candidate_frame = True, None
            if reason:
                self._alarms.report_changes(self._evaluator.collect_verdicts(block=True))
                if self.origin == "recording":
                    self._alarms.end_all_alarms("recording_ended")
                self._status.mark_closed(reason)
                self._save_status(force=True)
            if self._clips:
                self._clips.close()
            self._alarms.release_frames()
            self._analyser.release_frames()
            with self._alarms.log_failure("check for drift"):
                self._drift_monitor.close()

    def _process_frame(
        self, detector: Detector, frame: Frame, detections: Detections, time_s: float, min_step_s: float = 0.0
    ) -> tuple[FrameAnalysis, list[Event]]:
        analysis = self._analyser.analyse_frame(detector, frame, time_s, detections, min_step_s)
        self.frame_count, self.last_frame_monotonic_s = self.frame_count + 1, self._store.clock.monotonic()
        events = []
        with self._alarms.log_failure("check its health"):  # the tracker has advanced: its changes must be reported
            shown = analysis.detections.filter_by_thresholds(self._evaluator.get_thresholds(detector))
            self._status.record_frame(analysis.small_image, shown, self.clock_s)
            events += self._status.check_health(self.clock_s)
        events += self._alarms.report_changes(analysis.changes)
        self._alarms.add_frame(analysis.small_image, time_s)
        if self._clips:
            self._clips.add_frame(analysis.small_image, time_s)
            self._clips.save_due_clips(self.clock_s)
            for alarm, _ in analysis.changes.opened:
                self._clips.start_clip(alarm.id, analysis.small_image, time_s, self.clock_s)
        with self._alarms.log_failure("check for drift"):
            events += self._check_drift(detector, frame, analysis.detections, time_s)
        self._save_status(force=bool(events))
        return analysis, events

    def _check_drift(self, detector: Detector, frame: Frame, detections: Detections, time_s: float) -> list[Event]:
        image, is_alarming = frame.decode_resized().pixels, self.has_alarm or self.has_pending_track
        status = self._drift_monitor.observe(
            image, "rgb", detections, detector, time_s, is_alarming, frame.decode_full_size
        )
        if status is None:
            return []
        return [self._publish_event("drift", **status.to_dict()) if status.drift else self._publish_event("drift_end")]

    def _follow_store(self, revision: int | None = None) -> None:
        revision = self._store.get_revision() if revision is None else revision
        if revision != self._revision:
            self._revision = revision
            self._alarms.apply_operator_actions()
            self._update_snooze()
        elif self._evaluator.is_snoozed:  # a snooze expires without a new revision
            self._update_snooze()

    def _update_snooze(self) -> None:
        self._evaluator.is_snoozed = self.origin != "recording" and self.name in self._store.cameras.get_snoozes()

    def _get_interval_s(self, settings: CameraSettings) -> float | None:
        return settings.interval if self.origin == "posted" else max(settings.interval or 0, 1 / settings.rule.rate)

    def _publish_event(self, event_type: EventType, **details: Any) -> Event:
        event = create_event(event_type, self.name, self.clock_s, self._store.clock, **details)
        self._publisher.publish(event, self.origin)
        if event_type == "alarm_start" and self.on_alarm_start and not event["resumed"]:
            with self._alarms.log_failure("record a clip"):
                self.on_alarm_start(event["alarm"])
        return event

    def _save_status(self, force: bool) -> None:
        with self._alarms.log_failure("save its status"):
            self._status.save_status(self.has_alarm, force)
