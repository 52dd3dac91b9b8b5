"""Decides whether a live camera still shows its scene: its frames keep arriving, and they are not frozen."""

import statistics
from collections import deque

from emberwatch.cameras.freeze import FreezeDetector
from emberwatch.images import ImageArray

FRAME_TIMEOUT_S = 7.0
MAX_MISSED_FRAMES = 2.5
OVERLAY_FREEZE_TIMEOUT_S = 20.0  # longer than the key-frame interval of a stream that skips every unchanged block
ANALYSIS_TIMEOUT_S = 60.0
FAILURE_GRACE_S = 2.0  # time for one reconnection that needs no event
INITIAL_INTERVAL_S = 60.0  # assumed for a posting camera until its second frame
PAUSE_COUNT = 3
"""This many equal pauses in a row, with only short bursts between them, are a schedule and not outages."""
PAUSE_TOLERANCE = 0.1
"""The difference between equal pauses, and the duration of a short burst, as a fraction of a pause."""


class IntervalEstimator:
    """Learns the interval of a posting camera from its arrivals. An outage does not count as an interval."""

    def __init__(self, interval_s: float | None = None) -> None:
        self.interval_s = interval_s or INITIAL_INTERVAL_S
        self._gaps_s: deque[float] = deque(maxlen=11)
        self._pauses_s: deque[float] = deque([interval_s] * PAUSE_COUNT if interval_s else [], PAUSE_COUNT)
        self._burst_s = 0.0

    def add_gap(self, gap_s: float) -> None:
        self._gaps_s.append(gap_s)
        usual_gap_s = statistics.median_low(self._gaps_s)
        if gap_s > _compute_timeout_s(usual_gap_s):
            self._pauses_s.append(gap_s)
            self._burst_s = 0.0
        else:
            self._burst_s += gap_s
        shortest_s, longest_s = min(self._pauses_s, default=0.0), max(self._pauses_s, default=0.0)
        if self._burst_s > PAUSE_TOLERANCE * longest_s:
            self._pauses_s.clear()
        is_scheduled = len(self._pauses_s) == PAUSE_COUNT and longest_s - shortest_s <= PAUSE_TOLERANCE * longest_s
        self.interval_s = longest_s if is_scheduled else usual_gap_s


class HealthMonitor:
    """Times are seconds on one monotonic clock. Without `interval_s`, it is learnt, from `learnt_interval_s` on."""

    def __init__(self, interval_s: float | None, time_s: float, learnt_interval_s: float | None = None) -> None:
        self.configured_interval_s = interval_s
        self._estimator = IntervalEstimator(learnt_interval_s)
        self._freeze = FreezeDetector(time_s)
        self._frame_s = self._data_s = time_s
        self._has_frame = False
        self._failure: tuple[float, str] | None = None

    @property
    def interval_s(self) -> float:
        return self.configured_interval_s or self._estimator.interval_s

    def report_frame(self, image: ImageArray, time_s: float) -> None:
        if self._has_frame and self.configured_interval_s is None:
            self._estimator.add_gap(time_s - self._frame_s)
        self._freeze.add_frame(image, time_s)
        self._frame_s, self._has_frame, self._failure = time_s, True, None

    def report_data(self, time_s: float) -> None:
        """Record that a packet arrived, so that a camera which waits for the CPU is not taken for silent."""
        self._data_s = time_s

    def report_failure(self, reason: str, time_s: float) -> None:
        """Record that the source's reader failed and will try again."""
        self._failure = (self._failure[0] if self._failure else time_s, reason)

    def get_offline_reason(self, time_s: float) -> str | None:
        """Return why the camera counts as offline, or None."""
        timeout_s = _compute_timeout_s(self.interval_s)
        silence_s = time_s - max(self._frame_s, self._data_s)
        if self._failure and (time_s - self._failure[0] >= FAILURE_GRACE_S or silence_s >= timeout_s):
            return self._failure[1]
        if silence_s >= timeout_s:
            return f"no frame for {silence_s:.0f} s"
        if time_s - self._frame_s >= timeout_s + ANALYSIS_TIMEOUT_S:
            return f"no frame was analysed for {time_s - self._frame_s:.0f} s"
        if (frozen_s := self._frame_s - self._freeze.image_changed_s) >= timeout_s:
            return f"frozen: the image has not changed for {frozen_s:.0f} s"
        if (frozen_s := self._frame_s - self._freeze.scene_changed_s) >= max(timeout_s, OVERLAY_FREEZE_TIMEOUT_S):
            return f"frozen: only an overlay, such as a clock, has changed for {frozen_s:.0f} s"
        return None


def _compute_timeout_s(interval_s: float) -> float:
    return max(FRAME_TIMEOUT_S, MAX_MISSED_FRAMES * interval_s)
