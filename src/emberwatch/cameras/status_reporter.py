"""Reports whether one camera is online: as events, and as the status row that every interface reads."""

import math
from collections.abc import Callable
from typing import Any, cast

from emberwatch.cameras.health import HealthMonitor
from emberwatch.events.liveness import UNATTENDED_S
from emberwatch.events.store import EventStore
from emberwatch.events.types import CameraStatus, Event, Origin
from emberwatch.images import ImageArray, encode_jpeg
from emberwatch.runtime.detections import Detections

STATUS_INTERVAL_S = UNATTENDED_S / 3
LAST_FRAME_QUALITY = 75
WAITING_REASON = "waiting for the first frame"


class StatusReporter:
    """`health` is None for a recording, which is online until it is closed."""

    def __init__(
        self,
        name: str,
        origin: Origin,
        health: HealthMonitor | None,
        store: EventStore,
        publish_event: Callable[..., Event],
    ) -> None:
        self._name, self._origin, self._health = name, origin, health
        self._store, self._publish_event = store, publish_event
        self.is_online = health is None
        self.is_outage_reported = False
        self._reason: str | None = WAITING_REASON
        self._last_frame: tuple[Detections, str] | None = None
        self._previous_row: dict[str, Any] = {"seen_at": None, "width": None, "height": None}
        self._unsaved_image: ImageArray | None = None
        self._saved_s = -math.inf

    def restore_status(self, row: dict[str, Any]) -> None:
        """Continue from the `row` of an earlier process, so that a restart does not report a posting camera again."""
        self._previous_row = {key: row.get(key) for key in self._previous_row}
        self.is_outage_reported = self._origin == "posted" and bool(row.get("outage_reported"))

    def record_frame(self, small_image: ImageArray, detections: Detections, clock_s: float) -> None:
        self._last_frame, self._unsaved_image = (detections, self._store.clock.get_timestamp()), small_image
        if self._health:
            self._health.report_frame(small_image, clock_s)

    def check_health(self, clock_s: float) -> list[Event]:
        """Publish and return the event for a change between online and offline."""
        reason = self._health.get_offline_reason(clock_s) if self._health else None
        if reason:
            self.is_online, self._reason = False, reason
            if not self.is_outage_reported:
                self.is_outage_reported = True
                return [self._publish_event("camera_offline", reason=reason)]
        elif self._last_frame and not self.is_online:
            self.is_online, self.is_outage_reported = True, False
            return [self._publish_event("camera_online")]
        return []

    def mark_closed(self, reason: str) -> None:
        self.is_online, self._reason = False, None if self._origin == "recording" else reason

    def save_status(self, has_alarm: bool, force: bool) -> None:
        """Write the status row if `force` is set or `STATUS_INTERVAL_S` has passed."""
        now = self._store.clock.monotonic()
        if not force and now - self._saved_s < STATUS_INTERVAL_S:
            return
        self._saved_s = now
        state = "alarm" if has_alarm else "online"
        if not self.is_online:
            state = "ended" if self._origin == "recording" else "offline"
        row = {"camera": self._name, "state": state, **self._previous_row, "detections": [], "origin": self._origin}
        row |= {"reason": None if self.is_online else self._reason, "outage_reported": self.is_outage_reported}
        if self._last_frame:
            row |= {"seen_at": self._last_frame[1], **self._last_frame[0].to_dict()}
        if self._health:
            row["interval_s"] = round(self._health.interval_s, 3)
        image, self._unsaved_image = self._unsaved_image, None
        jpeg = None if image is None else encode_jpeg(image, LAST_FRAME_QUALITY)
        self._store.cameras.upsert_status(cast(CameraStatus, row), jpeg)
