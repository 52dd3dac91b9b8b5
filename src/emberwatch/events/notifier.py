"""The interface that each kind of receiver implements."""

import hashlib
from abc import ABC, abstractmethod

from emberwatch.events.types import Event

CONNECT_TIMEOUT_S = 5.0


class DeliveryError(Exception):
    """An event was not acknowledged. The message contains no secret."""

    def __init__(self, message: str, retry_after_s: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class UnreachableError(DeliveryError):
    """The receiver never saw the event, so the event cannot be the cause."""


class RejectedError(DeliveryError):
    """The receiver works, and refuses this particular event."""


class Notifier(ABC):
    kind: str
    name: str
    """Shown to users, and so free of secrets."""
    key: str
    """Identifies the receiver's rows in the outbox across restarts."""
    probe_interval_s = 1.0
    """How often a failing receiver is tried while an alarm waits."""

    def accepts_event(self, event: Event) -> bool:
        return True

    @abstractmethod
    def send_event(self, event: Event) -> None:
        """Return once the receiver has acknowledged `event`, or raise `DeliveryError`. Calls may overlap."""

    def send_test_event(self, event: Event) -> None:
        """Send `event` without changing any state that the receiver retains."""
        self.send_event(event)

    def refresh_state(self) -> None:  # noqa: B027
        """Bring any state that the receiver retains up to date. Called while no event is being sent."""

    def close(self) -> None:  # noqa: B027
        """Release connections."""


def compute_receiver_key(prefix: str, identity: str) -> str:
    return f"{prefix}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}"
