"""The JSON shapes of events and of the records that the state directory holds."""

import uuid
from typing import Any, Literal, NotRequired, TypedDict, cast, get_args

from emberwatch.utils.clock import SYSTEM_CLOCK, Clock

EventType = Literal[
    "alarm_start",
    "alarm_end",
    "alarm_update",
    "camera_offline",
    "camera_online",
    "camera_removed",
    "camera_snoozed",
    "drift",
    "drift_end",
    "missed_fire",
    "model_changed",
    "promotion_pending",
    "overload",
    "overload_end",
    "fault",
    "fault_end",
    "watch_stopped",
    "test",
]
EVENT_TYPES: tuple[EventType, ...] = get_args(EventType)

Origin = Literal["live", "posted", "recording"]
AlarmAction = Literal["acknowledge", "confirm", "false", "end"]
Verdict = Literal["real", "false"]
RecordKind = Literal["missed", "rejected"]


class _CommonKeys(TypedDict):
    event: EventType
    camera: str  # empty if the event concerns the whole site
    time_s: float
    id: str
    at: str


class Event(_CommonKeys, total=False):
    """Any event. Which optional keys it has depends on `event`: see docs/reference/events.md."""

    alarm: str
    open_alarms: int
    label: str
    score: float
    box: list[float]
    zone: str | None
    width: int
    height: int
    snapshot: str | None
    model: str
    detections: list[dict[str, Any]]
    resumed: bool
    reason: str
    duration_s: float
    peak_score: float
    labels: list[str]
    action: AlarmAction
    undo: bool
    verdict: Verdict | None
    acknowledged: bool
    until: str | None
    reasons: list[str]
    record: str
    previous_model: str
    component: str
    cameras: list[str]
    reminder: int  # only in messages to people, as is ended_at
    ended_at: str | None


class AlarmRecord(Event):
    """An alarm's first `alarm_start`, with its present state. `ended_at` and `verdict` are always set."""

    end_reason: str | None
    false: bool
    verdict_at: str | None
    acknowledged_at: str | None
    origin: Origin
    has_clip: bool


class CameraStatus(TypedDict):
    """What the process that analyses a camera reports about it."""

    camera: str
    state: Literal["online", "alarm", "offline", "ended"]
    seen_at: str | None
    width: int | None
    height: int | None
    detections: list[dict[str, Any]]
    origin: NotRequired[Origin]
    reason: NotRequired[str | None]
    overloaded: NotRequired[bool]


class CameraRecord(CameraStatus):
    open_alarms: int
    snoozed_until: str | None
    attended: bool


class ReceiverStatus(TypedDict):
    receiver: str
    kind: str
    name: str
    ok: bool
    error: str | None
    failing_since: str | None
    delivered_at: str | None
    pending: int
    dropped: int


class ImageRecord(TypedDict):
    """A missed fire that an operator reported, or a candidate that the verifier rejected."""

    id: str
    kind: RecordKind
    camera: str
    at: str
    label: NotRequired[str]
    score: NotRequired[float]
    box: NotRequired[list[float]]
    width: NotRequired[int]
    height: NotRequired[int]
    model: NotRequired[str]
    logit: NotRequired[float]
    note: NotRequired[str]


def create_event(
    event_type: EventType, camera: str = "", time_s: float = 0.0, clock: Clock = SYSTEM_CLOCK, **details: Any
) -> Event:
    """Create an event with a unique `id` and the present time."""
    event = {"event": event_type, "camera": camera, "time_s": round(time_s, 3), **details}
    return cast(Event, event | {"id": uuid.uuid4().hex, "at": clock.get_timestamp()})
