"""Keeps one camera's alarms and the store in step: events and evidence one way, operators' actions the other."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from emberwatch.alarms.alarm import Alarm
from emberwatch.alarms.evaluator import AlarmChanges
from emberwatch.alarms.observations import Observation, normalize_box, scale_box
from emberwatch.alarms.tracker import AlarmTracker
from emberwatch.alarms.verification import Candidate
from emberwatch.events.snapshots import PreAlarmBuffer
from emberwatch.events.store import EventStore
from emberwatch.events.types import AlarmRecord, Event, Origin
from emberwatch.images import ImageArray, downscale_image, encode_jpeg
from emberwatch.utils.clock import parse_timestamp

RESUME_WITHIN_S = 300.0
"""After a longer stop, a fire in view is news and gets an id of its own."""
MAX_REJECTED_PER_MINUTE = 6
REJECTED_IMAGE_SIZE = 1280

logger = logging.getLogger(__name__)


class AlarmReporter:
    """`publish_event(event_type, **details)` publishes an event of this camera and returns it."""

    def __init__(
        self, name: str, origin: Origin, tracker: AlarmTracker, store: EventStore, publish_event: Callable[..., Event]
    ) -> None:
        self._name, self._origin, self._tracker = name, origin, tracker
        self._store, self._publish_event = store, publish_event
        self._pre_alarm_frames = PreAlarmBuffer()
        self._first_started_at: dict[str, float] = {}
        self._rejected_times_s: deque[float] = deque(maxlen=MAX_REJECTED_PER_MINUTE)
        self._failed_tasks: set[str] = set()

    def resume_alarms(self) -> None:
        """Take over the alarms that an earlier process left open, or end them if that was long ago."""
        unattended_s = self._store.cameras.get_unattended_s(self._name)
        # The camera may have had another origin then. While a process attends to it, those alarms are that one's.
        for record in self._store.alarms.list_open_alarms(self._name, None if unattended_s else self._origin):
            if record["origin"] != "recording":
                self._adopt_alarm(record, is_announced=record["false"])
        if unattended_s >= RESUME_WITHIN_S:
            self.end_all_alarms("interrupted")

    def apply_operator_actions(self) -> None:
        """Follow the store: drop the alarms that were ended, adopt those that were reopened, and copy the marks."""
        for alarm in list(self._tracker.alarms):
            record = self._store.alarms.get_alarm(alarm.id)
            if record and record["ended_at"]:
                self._tracker.alarms.remove(alarm)
            elif record:
                alarm.is_marked_false = record["false"]
                alarm.is_announced |= record["false"]
        alarm_ids = {alarm.id for alarm in self._tracker.alarms}
        if self._origin != "recording":
            for record in self._store.alarms.list_open_alarms(self._name, self._origin):
                if record["alarm"] not in alarm_ids:
                    self._adopt_alarm(record, is_announced=True)

    def add_frame(self, small_image: ImageArray, time_s: float) -> None:
        self._pre_alarm_frames.add(small_image, time_s)

    def report_changes(self, changes: AlarmChanges) -> list[Event]:
        events = [self._publish_end(alarm, "clear") for alarm in changes.ended]
        events += [self._publish_start(alarm, candidate) for alarm, candidate in changes.opened]
        for candidate in changes.rejected:
            with self.log_failure("store a rejected candidate"):
                self._store_rejected(candidate)
        return events

    def end_all_alarms(self, reason: str) -> None:
        while self._tracker.alarms:
            self._publish_end(self._tracker.alarms.pop(0), reason)

    def release_frames(self) -> None:
        self._pre_alarm_frames = PreAlarmBuffer()

    @contextmanager
    def log_failure(self, task: str) -> Iterator[None]:
        """Suppress any error of a secondary `task`, which must not stop an alarm, and log the first."""
        try:
            yield
        except Exception as error:
            if task not in self._failed_tasks:
                self._failed_tasks.add(task)
                logger.warning("Camera %s could not %s: %s. Its alarms continue.", self._name, task, error)

    def _adopt_alarm(self, record: AlarmRecord, is_announced: bool) -> None:
        width, height = record["width"], record["height"]
        boxes: Sequence[Any] = record.get("detections") or (record,)  # 0.2.0 stored only the triggering box
        observations = [
            Observation(normalize_box(box["box"], width, height), box["label"], box["score"], zone=record["zone"])
            for box in boxes
        ]
        time_s = self._tracker.time_s or 0.0
        self._tracker.alarms.append(Alarm(observations, time_s, record["alarm"], True, is_announced, record["false"]))
        self._first_started_at[record["alarm"]] = parse_timestamp(record["at"])

    def _publish_start(self, alarm: Alarm, candidate: Candidate) -> Event:
        snapshot = None
        with self.log_failure("save an alarm's images"):
            images = self._pre_alarm_frames.encode_alarm_images(candidate.image, candidate.detections, candidate.time_s)
            snapshot = self._store.evidence.save_alarm_images(alarm.id, images)
        return self._publish_event(
            "alarm_start",
            alarm=alarm.id,
            **_describe_candidate(candidate),
            snapshot=snapshot,
            resumed=alarm.is_resumed,
            open_alarms=self._count_open_alarms(),
            detections=[_describe_observation(observation, candidate) for observation in alarm.observations],
        )

    def _publish_end(self, alarm: Alarm, reason: str) -> Event:
        duration_s = (self._tracker.time_s or 0.0) - alarm.started_s
        if (started_at := self._first_started_at.pop(alarm.id, None)) is not None:
            duration_s = max(0.0, self._store.clock.time() - started_at)
        return self._publish_event(
            "alarm_end",
            alarm=alarm.id,
            reason=reason,
            peak_score=round(alarm.peak_score, 4),
            labels=sorted(alarm.labels),
            duration_s=round(duration_s, 3),
            open_alarms=self._count_open_alarms(),
        )

    def _count_open_alarms(self) -> int:
        return sum(not alarm.is_marked_false for alarm in self._tracker.alarms)

    def _store_rejected(self, candidate: Candidate) -> None:
        times_s = self._rejected_times_s
        is_rate_limited = len(times_s) == MAX_REJECTED_PER_MINUTE and candidate.time_s - times_s[0] < 60
        if candidate.verification and not candidate.is_repeat and not is_rate_limited:
            times_s.append(candidate.time_s)
            jpeg = encode_jpeg(downscale_image(candidate.image, REJECTED_IMAGE_SIZE))
            logit = round(candidate.verification.logit, 2)
            self._store.evidence.add_rejected_candidate(self._name, jpeg, **_describe_candidate(candidate), logit=logit)


def _describe_candidate(candidate: Candidate) -> dict[str, Any]:
    return _describe_observation(candidate.observation, candidate) | {
        "zone": candidate.observation.zone,
        "width": candidate.detections.width,
        "height": candidate.detections.height,
        "model": candidate.model_version,
    }


def _describe_observation(observation: Observation, candidate: Candidate) -> dict[str, Any]:
    box = scale_box(observation.box, candidate.detections.width, candidate.detections.height)
    return {"label": observation.label, "score": round(observation.score, 4), "box": [round(edge, 1) for edge in box]}
