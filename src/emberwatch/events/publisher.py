"""Where every event goes: the log, the receivers and the caller."""

import logging
import math
import threading
import time
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from emberwatch.events.delivery import DeliveryWorker
from emberwatch.events.liveness import UNATTENDED_S
from emberwatch.events.notifier import Notifier
from emberwatch.events.orphans import OrphanMonitor
from emberwatch.events.receivers import create_notifiers
from emberwatch.events.settings import ReceiverSettings
from emberwatch.events.store import EventStore
from emberwatch.events.types import Event, Origin, create_event

if TYPE_CHECKING:
    from emberwatch.events.reminders import ReminderScheduler

MAINTENANCE_INTERVAL_S = 0.5
DRAIN_TIMEOUT_S = 8.0
RELOAD_DRAIN_TIMEOUT_S = 0.5
STORAGE_FAULT_AFTER_S = 2.0  # a lock that is released sooner is not worth an event

log = logging.getLogger(__name__)


class EventPublisher:
    """`on_event` is called on the thread that publishes, and must be quick.

    `notifiers` are receivers beyond those of `settings`. Without `threaded`, nothing is sent until `run_pending`.
    """

    def __init__(
        self,
        store: EventStore,
        settings: ReceiverSettings,
        on_event: Callable[[Event], None] | None = None,
        *,
        notifiers: Iterable[Notifier] = (),
        threaded: bool = True,
        default_console_url: str | None = None,
    ) -> None:
        self.store = store
        self._clock, self._settings, self._on_event = store.clock, settings, on_event
        self._extra_notifiers, self._is_threaded = list(notifiers), threaded
        self._default_console_url = default_console_url
        self._lock = threading.RLock()
        self._cameras: frozenset[str] = frozenset()
        self._workers: list[DeliveryWorker] = []
        self._new_workers: list[DeliveryWorker] = []
        self._schedulers: list[ReminderScheduler] = []
        self._orphans = OrphanMonitor(store)
        self._storage_ok_s = self._clock.monotonic()
        self._storage_fault: str | None = None
        self._damage_report: str | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run_loop, name="event-maintenance", daemon=True)
        self._alive_s = -math.inf
        store.processes.renew_heartbeat()
        self._start_workers(self._create_notifiers(settings))
        if threaded:
            self._thread.start()

    def publish(self, event: Event, origin: Origin = "live") -> None:
        """Log `event` and queue it for the receivers that accept it. This never waits for a receiver."""
        with self._lock:
            if event["camera"] and event["camera"] not in self._cameras:
                self._add_cameras([event["camera"]])
            workers = [worker for worker in self._workers if worker.notifier.accepts_event(event)]
            try:
                self.store.record_event(event, origin, [worker.notifier.key for worker in workers])
            except Exception:  # not a storage fault, which the store absorbs; the event must go out regardless
                log.exception("Cannot log the %s event of camera %r.", event["event"], event["camera"])
            for worker in workers:
                worker.add_event(event)
        if self._on_event:
            try:
                self._on_event(event)
            except Exception as error:
                log.warning("The event callback failed: %r.", error)

    def set_cameras(self, names: Collection[str], config_path: Path | None = None) -> None:
        """Declare the configured cameras, and remove those that the file at `config_path` no longer names."""
        with self._lock:
            self._add_cameras(names)
        if config_path:
            self.store.cameras.set_configured_cameras(names, config_path)

    def apply_settings(self, settings: ReceiverSettings) -> None:
        """Switch to the receivers of `settings`. Pending events are kept; invalid settings change nothing."""
        receiver_keys = ReceiverSettings.model_fields.keys() - {"max_disk_mb"}
        if any(getattr(settings, key) != getattr(self._settings, key) for key in receiver_keys):
            notifiers = self._create_notifiers(settings)
            with self._lock:
                self._stop_workers(RELOAD_DRAIN_TIMEOUT_S)
                self._start_workers(notifiers)
        self._settings = settings

    def report_alive(self) -> None:
        """Tell other processes and the heartbeat URL that analysis is running."""
        self._alive_s = self._clock.monotonic()
        self.store.processes.renew_heartbeat()

    def run_pending(self) -> None:
        """Do all that is due, inline. For a publisher that is not `threaded`."""
        self._run_maintenance()
        for worker in self._workers:
            worker.run_pending()

    def close(self, reason: str | None = None) -> None:
        """Try once more to deliver what is pending. With a `reason`, first publish `watch_stopped`."""
        if self._closing.is_set():
            return
        self._closing.set()
        if self._is_threaded:
            self._thread.join()
        if reason:
            cameras = sorted(self._cameras.difference(self.store.cameras.list_removed_cameras()))
            self.publish(create_event("watch_stopped", clock=self._clock, reason=reason, cameras=cameras))
        self._stop_workers(DRAIN_TIMEOUT_S)
        self.store.evidence.prune_files(self._settings.max_disk_mb * 1e6)

    def _is_analysing(self) -> bool:
        return self._clock.monotonic() - self._alive_s <= UNATTENDED_S

    def _create_notifiers(self, settings: ReceiverSettings) -> list[Notifier]:
        notifiers = create_notifiers(
            settings, self.store, lambda: self._cameras, self._is_analysing, self._default_console_url
        )
        if not settings.has_receivers and not self._extra_notifiers:
            log.warning("No receiver is configured, so alarms reach nobody. Add `notify:` to cameras.yaml.")
        return notifiers + self._extra_notifiers

    def _start_workers(self, notifiers: list[Notifier]) -> None:
        self._workers = [DeliveryWorker(notifier, self.store, self._is_threaded) for notifier in notifiers]
        known_keys = self.store.outbox.register_receivers([worker.get_status() for worker in self._workers])
        self._new_workers = [worker for worker in self._workers if worker.notifier.key not in known_keys]
        self._add_cameras(self._cameras)
        for worker in self._workers:
            worker.start()
        self._schedulers = []
        if any(notifier.kind == "notify" for notifier in notifiers):
            from emberwatch.events.reminders import create_schedulers

            self._schedulers = create_schedulers(self._workers, self.store)

    def _stop_workers(self, timeout_s: float) -> None:
        deadline_s = time.monotonic() + timeout_s
        for worker in self._workers:
            worker.begin_drain()
        for worker in self._workers:
            worker.close(max(0.0, deadline_s - time.monotonic()))

    def _add_cameras(self, names: Collection[str]) -> None:
        """Note cameras of this process, and hand their undelivered events to a receiver that replaced another."""
        self._cameras |= frozenset(names)
        active_keys = [worker.notifier.key for worker in self._workers]
        for worker in self._new_workers:
            self.store.outbox.reassign_events(worker.notifier.key, names, active_keys)
            worker.adopt_events()

    def _run_loop(self) -> None:
        while True:
            try:
                self._run_maintenance()
            except Exception:
                log.exception("Unexpected error in the maintenance of %s.", self.store.directory)
            if self._closing.wait(MAINTENANCE_INTERVAL_S):
                return

    def _run_maintenance(self) -> None:
        with self._lock:
            for scheduler in self._schedulers:
                scheduler.queue_due_messages(self._cameras)
        self._orphans.end_orphaned_alarms(self._cameras)
        for event in self._orphans.check_processes():
            self.publish(event)
        self._report_storage_fault()
        self.store.evidence.prune_files(self._settings.max_disk_mb * 1e6)

    def _report_storage_fault(self) -> None:
        now_s, fault = self._clock.monotonic(), self.store.storage_error
        if fault is None:
            self._storage_ok_s = now_s
        elif now_s - self._storage_ok_s < STORAGE_FAULT_AFTER_S:
            return
        if self._damage_report != self.store.database.damage_report:
            fault = self._damage_report = self.store.database.damage_report
        if fault and fault != self._storage_fault:
            self.publish(create_event("fault", clock=self._clock, component="storage", reason=fault))
        elif self._storage_fault and not fault:
            self.publish(create_event("fault_end", clock=self._clock, component="storage"))
        self._storage_fault = fault
