"""The times of posted frames, which may arrive late, in bursts or out of order."""

BURST_STEP_S = 0.1
"""The least evidence of a frame without a capture time: frames that arrive together were not captured together."""
MAX_STEP_S = 86_400.0
MAX_REORDER_S = 5.0
"""A capture time that is further in the past than this means that the client's clock was set back."""


class PostedClock:
    """Advances by the differences between capture times where the client gives them, else by arrival."""

    def __init__(self) -> None:
        self._time_s = self._arrived_s = 0.0
        self._captured_at: float | None = None

    def add_frame(self, arrived_s: float, captured_at: float | None) -> tuple[float, float]:
        """Return the time of a frame, which never decreases, and the `min_step_s` for `AlarmTracker.update`."""
        step_s, min_step_s = max(0.0, arrived_s - self._arrived_s), BURST_STEP_S
        previous, self._captured_at, self._arrived_s = self._captured_at, captured_at, arrived_s
        if captured_at is not None and previous is not None:
            if captured_at > previous:
                step_s, min_step_s = min(captured_at - previous, MAX_STEP_S), 0.0
            elif 0 < previous - captured_at <= MAX_REORDER_S:
                step_s, self._captured_at = 0.0, previous
        self._time_s += step_s
        return self._time_s, min_step_s
