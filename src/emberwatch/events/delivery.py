"""At-least-once delivery to one receiver, however long the receiver or this process is down."""

import logging
import math
import threading
from collections.abc import Callable, Iterable

from emberwatch.events.delivery_queue import Delivery, DeliveryQueue
from emberwatch.events.notifier import DeliveryError, Notifier
from emberwatch.events.store import EventStore
from emberwatch.events.types import Event, ReceiverStatus

POLL_INTERVAL_S = 0.1
SYNC_INTERVAL_S = 0.25
REFRESH_INTERVAL_S = 1.0
STATUS_RENEW_INTERVAL_S = 5.0  # another process deletes the row if this one hangs for a while

log = logging.getLogger(__name__)


class DeliveryWorker:
    """Sends from memory, so that storage faults delay nothing. The outbox is the copy that survives a restart."""

    def __init__(self, notifier: Notifier, store: EventStore, threaded: bool) -> None:
        self.notifier = notifier
        self._store, self._clock, self._is_threaded = store, store.clock, threaded
        self._queue = DeliveryQueue(notifier.probe_interval_s)
        self._lock = threading.RLock()
        self._wakeup = threading.Event()
        self._thread = threading.Thread(target=self._run_loop, name=notifier.key, daemon=True)
        self._is_draining = self._is_stopped = self._is_refreshing = False
        self._synced_s = self._refreshed_s = self._status_saved_s = -math.inf
        self._send_error: str | None = None
        self._refresh_error: str | None = None
        self._failing_since: str | None = None
        self._delivered_at: str | None = None
        self._dropped_count = 0
        self._saved_status = self.get_status()

    def start(self) -> None:
        self.adopt_events()
        if self._is_threaded:
            self._thread.start()

    def add_event(self, event: Event) -> None:
        """Queue an event that is already in the outbox."""
        with self._lock:
            self._drop_events(self._queue.add_event(event, self._clock.monotonic()))
        self._wakeup.set()

    def adopt_events(self) -> None:
        """Take over the events that an earlier run, a hung process or a command left in the outbox."""
        with self._lock:
            for event, is_filtered in self._store.outbox.adopt_events(self.notifier.key):
                if is_filtered or self.notifier.accepts_event(event):
                    self.add_event(event)
                else:
                    self._store.outbox.delete_event(self.notifier.key, event["id"])

    def has_pending_alarm(self, alarm_id: str) -> bool:
        return self._queue.has_alarm(alarm_id)

    def get_status(self) -> ReceiverStatus:
        with self._lock:
            error = (self._send_error if self._queue.has_failures else None) or self._refresh_error
            self._failing_since = (self._failing_since or self._clock.get_timestamp()) if error else None
            return {
                "receiver": self.notifier.key,
                "kind": self.notifier.kind,
                "name": self.notifier.name,
                "ok": error is None,
                "error": error,
                "failing_since": self._failing_since,
                "delivered_at": self._delivered_at,
                "pending": self._queue.pending_count,
                "dropped": self._dropped_count,
            }

    def run_pending(self) -> None:
        """Start everything that is due: on new threads or, without threads, inline."""
        now_s = self._clock.monotonic()
        should_sync = not self._is_threaded or now_s - self._synced_s >= SYNC_INTERVAL_S
        if should_sync:
            self._synced_s = now_s
            self.adopt_events()
        while delivery := self._take_next():
            self._launch(self._send_delivery, delivery)
        is_idle = not (self._queue.is_sending or self._is_refreshing or self._is_draining)
        if is_idle and now_s - self._refreshed_s >= REFRESH_INTERVAL_S:
            self._is_refreshing = True
            self._launch(self._refresh_receiver)
        if should_sync:
            self._save_status()

    def begin_drain(self) -> None:
        """Give each pending event one more attempt, and then stop."""
        with self._lock:
            self.adopt_events()
            self._queue.reset_delays(self._clock.monotonic())
            self._is_draining = True
        self._wakeup.set()

    def close(self, timeout_s: float) -> None:
        """Wait up to `timeout_s` for the drain. What is left stays in the outbox for the next worker."""
        if self._is_threaded:
            self._thread.join(timeout_s)
        else:
            self.run_pending()
            self.notifier.close()
        self._is_stopped = True
        self._store.outbox.release_events(self.notifier.key)
        if pending_count := self.get_status()["pending"]:
            log.warning("%d event(s) for %s stay queued for the next start.", pending_count, self.notifier.name)

    def _run_loop(self) -> None:
        while not self._is_stopped:
            self._wakeup.clear()
            is_last_round = self._is_draining and not self._queue.is_sending
            try:
                self.run_pending()
            except Exception:  # this thread must outlive any fault, since nothing else sends this receiver's alarms
                log.exception("Unexpected error in the delivery to %s.", self.notifier.name)
            if is_last_round and not self._queue.is_sending and not self._wakeup.is_set():
                break
            self._wakeup.wait(
                POLL_INTERVAL_S if self._queue.has_failures or self._queue.is_sending else SYNC_INTERVAL_S
            )
        self.notifier.close()

    def _take_next(self) -> Delivery | None:
        with self._lock:
            return None if self._is_stopped else self._queue.take_next(self._clock.monotonic())

    def _launch(self, task: Callable[..., None], *arguments: object) -> None:
        if self._is_threaded:
            threading.Thread(target=task, args=arguments, name=self.notifier.key, daemon=True).start()
        else:
            task(*arguments)

    def _send_delivery(self, delivery: Delivery) -> None:
        error = catch_delivery_error(lambda: self.notifier.send_event(delivery.event))
        if error is None:
            self._store.outbox.delete_event(self.notifier.key, delivery.event["id"])
        with self._lock:
            self._wakeup.set()
            self._drop_events(self._queue.finish_delivery(delivery, error, self._clock.monotonic()))
            if error is None:
                self._delivered_at = self._clock.get_timestamp()
            else:
                self._send_error = str(error)

    def _refresh_receiver(self) -> None:
        error = catch_delivery_error(self.notifier.refresh_state)
        with self._lock:
            if self._refresh_error and error is None:
                self._queue.reset_delays(self._clock.monotonic())
            self._refresh_error = None if error is None else str(error)
            self._refreshed_s, self._is_refreshing = self._clock.monotonic(), False

    def _drop_events(self, events: Iterable[Event]) -> None:
        for event in events:
            self._dropped_count += 1
            self._store.outbox.delete_event(self.notifier.key, event["id"])
            log.warning("Dropped the undelivered %s event %s for %s.", event["event"], event["id"], self.notifier.name)

    def _save_status(self) -> None:
        status, previous = self.get_status(), self._saved_status
        is_recent = self._clock.monotonic() - self._status_saved_s < STATUS_RENEW_INTERVAL_S
        if (status == previous and is_recent) or self._is_stopped:
            return
        self._saved_status, self._status_saved_s = status, self._clock.monotonic()
        self._store.outbox.save_status(status)
        if status["error"] and status["error"] != previous["error"]:
            log.warning("Cannot deliver to %s: %s. Events are kept and retried.", status["name"], status["error"])
        elif status["ok"] and not previous["ok"]:
            log.info("Delivery to %s works again.", status["name"])


def catch_delivery_error(action: Callable[[], object]) -> DeliveryError | None:
    """Run `action` and return its error. An unexpected one is named by type only, since it may quote a secret."""
    try:
        action()
    except DeliveryError as error:
        return error
    except Exception as error:
        return DeliveryError(f"unexpected {type(error).__name__}")
    return None
