"""Exponential backoff between attempts to reach a camera or a receiver."""


class Backoff:
    """Doubles the delay up to `max_s`, which is short by default because a missing camera raises no alarms."""

    def __init__(self, initial_s: float = 0.5, max_s: float = 5.0) -> None:
        self._initial_s, self._max_s = initial_s, max_s
        self._next_s = initial_s

    def reset(self) -> None:
        self._next_s = self._initial_s

    def get_next_delay_s(self) -> float:
        delay_s, self._next_s = self._next_s, min(2 * self._next_s, self._max_s)
        return delay_s
