"""A receiver that sends people messages in plain words."""

from emberwatch.events.apprise_service import create_service, send_message
from emberwatch.events.messages import compose_message
from emberwatch.events.notifier import DeliveryError, Notifier, UnreachableError, compute_receiver_key
from emberwatch.events.settings import NotifySettings
from emberwatch.events.store import EventStore
from emberwatch.events.types import Event

OUTAGE_EVENTS = ("camera_offline", "camera_online")


class PersonNotifier(Notifier):
    """With `escalate_after_s`, it gets only the alarms that stay unacknowledged for that long."""

    kind = "notify"
    probe_interval_s = 5.0  # mail and chat services ban clients that retry faster

    def __init__(
        self, settings: NotifySettings, store: EventStore, console_url: str | None, escalate_after_s: float | None
    ) -> None:
        self.settings, self.escalate_after_s = settings, escalate_after_s
        self._store, self._console_url = store, console_url
        self._failed_ids: set[str] = set()
        self.name = settings.name or str(create_service(settings.url).service_name)
        self.key = compute_receiver_key("escalate" if escalate_after_s else self.kind, settings.url)

    def accepts_event(self, event: Event) -> bool:
        """Accept what is sent at once. `ReminderScheduler` queues outages and escalations when they are due."""
        if self.escalate_after_s or event["event"] in OUTAGE_EVENTS or not self.settings.matches_event(event):
            return False
        alarm = self._store.alarms.get_alarm(event["alarm"]) if event.get("resumed") else None
        return not (alarm and alarm["false"])

    def send_event(self, event: Event) -> None:
        is_alarm = event["event"] == "alarm_start"
        title, body = compose_message(event, self._console_url)
        jpeg = self._store.evidence.read_snapshot(event["alarm"]) if is_alarm and self.settings.attach else None
        try:
            send_message(self.settings.url, title, body, is_alarm, jpeg)
        except DeliveryError as error:
            if jpeg is None or isinstance(error, UnreachableError):
                raise
            if event["id"] not in self._failed_ids:  # one failure may be transient, so the image gets a second attempt
                self._failed_ids.add(event["id"])
                raise
            send_message(self.settings.url, title, body, is_alarm, None)  # a refused image must not cost the alarm
        self._failed_ids.discard(event["id"])
