"""Which of one receiver's pending events to send next. Pure logic: the caller supplies time and does the I/O.

Events go out one at a time in their original order while the receiver keeps up. Order is strict only within a
stream, which is one alarm's events or one camera's other events. A failing event therefore delays only its own
stream, and an alarm overtakes whatever keeps it waiting.
"""

import itertools
import math
from collections import deque
from dataclasses import dataclass

from emberwatch.events.notifier import DeliveryError, RejectedError, UnreachableError
from emberwatch.events.types import Event

OVERTAKE_AFTER_S = 0.75
MAX_CONCURRENT_NOTICES = 8
MAX_CONCURRENT_SENDS = 40
FIRST_RETRY_DELAY_S = 0.5
OLDEST_RETRY_DELAY_S = 5.0
MAX_RETRY_DELAY_S = 60.0
MAX_RETRY_AFTER_S = 300.0
# A notice is an event that concerns no alarm. Only notices are ever dropped.
MAX_PENDING_NOTICES = 10_000
MAX_REJECTIONS = 10
SUPERSEDE_AFTER_FAILURES = 4

_URGENT_EVENTS = ("alarm_start", "watch_stopped")


@dataclass(eq=False)
class Delivery:
    event: Event
    stream: str
    order: int
    ready_s: float
    """When it was queued, or last failed, or the receiver recovered."""
    delay_s: float = 0.0
    failure_count: int = 0
    rejection_count: int = 0
    has_outlived_success: bool = False
    """The receiver has accepted another event since this one last failed."""
    bypass_until_s: float = -math.inf
    """Until when a later event of its stream may be tried in its place, and supersede it."""

    @property
    def is_notice(self) -> bool:
        return "alarm" not in self.event

    @property
    def is_urgent(self) -> bool:
        return self.event["event"] in _URGENT_EVENTS


class DeliveryQueue:
    def __init__(self, probe_interval_s: float) -> None:
        self._probe_interval_s = probe_interval_s
        self._streams: dict[str, deque[Delivery]] = {}
        self._notices: dict[int, Delivery] = {}
        self._failed: set[Delivery] = set()
        self._started_s: dict[str, float] = {}  # by stream, for the sends in progress
        self._order = itertools.count()
        self._paused_until_s = -math.inf

    @property
    def pending_count(self) -> int:
        return sum(map(len, self._streams.values()))

    @property
    def is_sending(self) -> bool:
        return bool(self._started_s)

    @property
    def has_failures(self) -> bool:
        return bool(self._failed)

    def has_alarm(self, alarm_id: str) -> bool:
        return f"alarm {alarm_id}" in self._streams

    def add_event(self, event: Event, now_s: float) -> list[Event]:
        """Queue `event`, and return the events dropped to make room."""
        delivery = Delivery(event, _get_stream_name(event), next(self._order), now_s)
        self._streams.setdefault(delivery.stream, deque()).append(delivery)
        if delivery.is_notice:
            self._notices[delivery.order] = delivery
        if len(self._notices) <= MAX_PENDING_NOTICES:
            return []
        return [self._remove_delivery(next(iter(self._notices.values())))]

    def take_next(self, now_s: float) -> Delivery | None:
        """Return a delivery to start now, if any. Report its outcome with `finish_delivery`."""
        heads = [self._get_head(stream, now_s) for name, stream in self._streams.items() if name not in self._started_s]
        heads.sort(key=lambda delivery: delivery.order)
        due_times_s = self._compute_due_times_s(heads)
        due = [delivery for delivery in heads if due_times_s[delivery] <= now_s]
        overdue = [head for head in due if head.is_urgent and due_times_s[head] <= now_s - OVERTAKE_AFTER_S]
        free_count = MAX_CONCURRENT_SENDS - len(self._started_s)
        if overdue and free_count > 0:
            selected = overdue[-free_count:][0]  # of a long backlog, the newest alarms go first
        elif due and self._can_start_in_order(now_s):
            selected = heads[0] if self._should_probe(heads[0], now_s) else due[0]
        else:
            return None
        self._started_s[selected.stream] = now_s
        return selected

    def finish_delivery(self, delivery: Delivery, error: DeliveryError | None, now_s: float) -> list[Event]:
        """Record the outcome of a send, and return the events that are dropped because of it."""
        del self._started_s[delivery.stream]
        stream = self._streams.get(delivery.stream, deque())
        if delivery not in stream:
            return []
        head = stream[0]
        head.bypass_until_s = -math.inf
        if error is None:
            self._remove_delivery(delivery)
            dropped = [] if head is delivery else [self._remove_delivery(head)]
            for failed in self._failed:
                failed.has_outlived_success = True
            self.reset_delays(now_s)
            return dropped
        self._record_failure(delivery, error, now_s)
        if delivery.is_notice and delivery.rejection_count >= MAX_REJECTIONS:
            return [self._remove_delivery(delivery)]
        # A receiver that always fails on `camera_online` must still learn of the `camera_offline` behind it.
        is_persistent = delivery.failure_count >= SUPERSEDE_AFTER_FAILURES and not isinstance(error, UnreachableError)
        if delivery is head and delivery.is_notice and is_persistent:
            head.bypass_until_s = now_s + FIRST_RETRY_DELAY_S
            if (successor := self._get_head(stream, now_s)) is not head:
                successor.ready_s, successor.delay_s = now_s, 0.0
        return []

    def reset_delays(self, now_s: float) -> None:
        """Make the events due that failed through no known fault of their own."""
        for delivery in self._failed:
            if delivery.delay_s and not delivery.rejection_count:
                delivery.ready_s, delivery.delay_s = now_s, 0.0

    def _record_failure(self, delivery: Delivery, error: DeliveryError, now_s: float) -> None:
        is_singled_out = delivery.has_outlived_success and not isinstance(error, UnreachableError)
        if not error.retry_after_s and (isinstance(error, RejectedError) or is_singled_out):
            delivery.rejection_count += 1
        delivery.failure_count += 1
        delivery.has_outlived_success = False
        delivery.ready_s = now_s
        delivery.delay_s = min(2 * delivery.delay_s or FIRST_RETRY_DELAY_S, MAX_RETRY_DELAY_S)
        self._failed.add(delivery)
        if error.retry_after_s:
            self._paused_until_s = max(self._paused_until_s, now_s + min(error.retry_after_s, MAX_RETRY_AFTER_S))

    def _get_head(self, stream: deque[Delivery], now_s: float) -> Delivery:
        """Return the stream's first event or, right after one of its failures, the next one of another type."""
        head = stream[0]
        if now_s >= head.bypass_until_s:
            return head
        return next((other for other in stream if other.event["event"] != head.event["event"]), head)

    def _compute_due_times_s(self, heads: list[Delivery]) -> dict[Delivery, float]:
        """Back off each event, but keep probing with the oldest one and the newest alarm to notice a recovery."""
        max_delays_s = {head: OLDEST_RETRY_DELAY_S for head in heads[:1] if not head.rejection_count}
        if newest_alarm := next((head for head in reversed(heads) if head.is_urgent), None):
            is_refused = newest_alarm.rejection_count > SUPERSEDE_AFTER_FAILURES
            max_delays_s[newest_alarm] = OLDEST_RETRY_DELAY_S if is_refused else self._probe_interval_s
        due_times_s = {}
        for delivery in heads:
            due_s = delivery.ready_s + min(delivery.delay_s, max_delays_s.get(delivery, math.inf))
            ignores_pause = delivery.is_urgent and not delivery.failure_count
            due_times_s[delivery] = due_s if ignores_pause else max(due_s, self._paused_until_s)
        return due_times_s

    def _can_start_in_order(self, now_s: float) -> bool:
        are_all_slow = all(now_s - started_s >= OVERTAKE_AFTER_S for started_s in self._started_s.values())
        return are_all_slow and len(self._started_s) < MAX_CONCURRENT_NOTICES

    def _should_probe(self, oldest: Delivery, now_s: float) -> bool:
        """Return True to retry `oldest` ahead of its time, so that order is kept if the receiver has recovered."""
        is_rested = now_s - oldest.ready_s >= FIRST_RETRY_DELAY_S / 2 and now_s >= self._paused_until_s
        return is_rested and not oldest.rejection_count

    def _remove_delivery(self, delivery: Delivery) -> Event:
        self._streams[delivery.stream].remove(delivery)
        if not self._streams[delivery.stream]:
            del self._streams[delivery.stream]
        self._notices.pop(delivery.order, None)
        self._failed.discard(delivery)
        return delivery.event


def _get_stream_name(event: Event) -> str:
    if "alarm" in event:
        return f"alarm {event['alarm']}"
    return event["event"] if event["event"] in _URGENT_EVENTS else f"camera {event['camera']}"
