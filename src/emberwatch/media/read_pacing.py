"""Read a live stream in bursts. A thread that wakes for every frame of a hundred cameras wastes a quarter of a core."""

import math

MAX_PAUSE_S = 0.4
MAX_QUEUED_BYTES = 48_000
"""What may arrive during a pause. It fits the smallest socket buffer, so the camera never has to wait."""
_MAX_CURRENT_LAG_S = 0.1
_MIN_BLOCKED_S = 0.003
_MAX_CLOCK_DRIFT = 0.01
_BYTE_RATE_WINDOW_S = 4.0


class ReadPacer:
    """Estimates when packets arrived, and for how long the reader may pause. Times are by `time.monotonic`.

    A pause needs two signs that no packet is queued: the last read blocked, and its packet is as recent as any has been
    by the stream's clock. A stream with wrong timestamps is therefore read without pauses, and never falls behind.
    """

    def __init__(self) -> None:
        self.max_pause_s = 0.0
        self._clock_offset_s = math.inf
        self._read_s = self._arrival_s = -math.inf
        self._first_read_s: float | None = None
        self._recent_bytes = 0.0

    def add_packet(self, timestamp_s: float | None, byte_count: int, requested_s: float, read_s: float) -> float:
        """Return the arrival time of a packet whose read lasted from `requested_s` to `read_s`."""
        if self._first_read_s is None:
            self._first_read_s = self._read_s = read_s
        elapsed_s, self._read_s = read_s - self._read_s, read_s
        self._recent_bytes = self._recent_bytes * math.exp(-elapsed_s / _BYTE_RATE_WINDOW_S) + byte_count
        self.max_pause_s, lag_s = 0.0, 0.0
        if timestamp_s is not None:
            self._clock_offset_s = min(self._clock_offset_s + _MAX_CLOCK_DRIFT * elapsed_s, read_s - timestamp_s)
            lag_s = read_s - timestamp_s - self._clock_offset_s
            is_current = lag_s < _MAX_CURRENT_LAG_S and read_s - requested_s >= _MIN_BLOCKED_S
            if is_current and read_s - self._first_read_s >= _BYTE_RATE_WINDOW_S:
                self.max_pause_s = min(MAX_PAUSE_S, MAX_QUEUED_BYTES * _BYTE_RATE_WINDOW_S / self._recent_bytes)
        self._arrival_s = max(self._arrival_s, read_s - min(lag_s, MAX_PAUSE_S))
        return self._arrival_s
