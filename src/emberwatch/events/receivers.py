"""From receiver settings to notifiers, and a test of each one."""

import tempfile
from collections import Counter
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypedDict

from emberwatch.events.delivery import catch_delivery_error
from emberwatch.events.notifier import Notifier
from emberwatch.events.settings import ReceiverSettings, WebhookSettings
from emberwatch.events.store import EventStore
from emberwatch.events.types import create_event
from emberwatch.utils.urls import ParsedUrl


class ReceiverCheck(TypedDict):
    name: str
    kind: str
    ok: bool
    error: str | None


def create_notifiers(
    settings: ReceiverSettings,
    store: EventStore,
    get_cameras: Callable[[], Collection[str]],
    is_analysing: Callable[[], bool],
    default_console_url: str | None = None,
) -> list[Notifier]:
    """Create a notifier for each receiver. Each client library is imported only if a receiver needs it."""
    notifiers: list[Notifier] = []
    webhooks = list(settings.webhooks)
    if settings.webhook:  # may come unvalidated from an option, and is then refused by the notifier
        webhooks.insert(0, WebhookSettings.model_construct(url=settings.webhook, headers=settings.webhook_headers))
    if webhooks:
        from emberwatch.events.webhook import WebhookNotifier

        notifiers += map(WebhookNotifier, webhooks)
    if settings.mqtt:
        from emberwatch.events.mqtt import MqttNotifier

        notifiers.append(MqttNotifier(settings.mqtt, store, get_cameras))
    if settings.notify or settings.escalate:
        from emberwatch.events.people import PersonNotifier

        console_url = settings.console_url or default_console_url
        if console_url:
            console_url = ParsedUrl.parse(console_url, ("http", "https"), "the console").format_url(False)
        notifiers += [PersonNotifier(person, store, console_url, None) for person in settings.notify]
        if escalation := settings.escalate:
            notifiers += [
                PersonNotifier(person, store, console_url, escalation.after_s) for person in escalation.notify
            ]
    if settings.heartbeat:
        from emberwatch.events.webhook import HeartbeatNotifier

        notifiers.append(HeartbeatNotifier(settings.heartbeat, store.clock, is_analysing))
    _number_duplicates(notifiers)
    return notifiers


def check_receivers(settings: ReceiverSettings, default_console_url: str | None = None) -> list[ReceiverCheck]:
    """Send a `test` event to every receiver at once, whatever its filter, and return the outcomes."""
    event = create_event("test")

    def check_notifier(notifier: Notifier) -> ReceiverCheck:
        error = catch_delivery_error(lambda: notifier.send_test_event(event))
        notifier.close()
        return {
            "name": notifier.name,
            "kind": notifier.kind,
            "ok": error is None,
            "error": str(error) if error else None,
        }

    with tempfile.TemporaryDirectory() as directory, EventStore(Path(directory)) as store:
        notifiers = create_notifiers(settings, store, lambda: (), lambda: True, default_console_url)
        with ThreadPoolExecutor(len(notifiers) or 1) as executor:
            return list(executor.map(check_notifier, notifiers))


def _number_duplicates(notifiers: list[Notifier]) -> None:
    """Make keys and names unique, as for two webhooks with one URL or two e-mail recipients."""
    key_counts: Counter[str] = Counter()
    name_counts: Counter[str] = Counter()
    for notifier in notifiers:
        key_counts[notifier.key] += 1
        name_counts[notifier.name] += 1
        if key_counts[notifier.key] > 1:
            notifier.key += f"-{key_counts[notifier.key]}"
        if name_counts[notifier.name] > 1:
            notifier.name += f" ({name_counts[notifier.name]})"
