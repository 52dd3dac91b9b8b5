"""Decide which live cameras are analysed at their full rate, and detect overload."""

import math
import threading
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum

UPDATE_INTERVAL_S = 1.0
MAX_ANALYSIS_INTERVAL_S = 2.0
STARTUP_S = 10.0
"""Waits do not count as overload while the cameras connect and the model compiles."""

_INITIAL_QUOTA_PER_WORKER = 8
_LARGE_SITE_CAMERAS_PER_WORKER = 25
_URGENT_CAMERAS_PER_WORKER = 6
_LOW_UTILIZATION, _HIGH_UTILIZATION = 0.7, 0.85
_MAX_QUEUE_WAIT_S = 0.5
_QUOTA_STEP = 0.25
_OVERLOAD_WAIT_S = MAX_ANALYSIS_INTERVAL_S + _MAX_QUEUE_WAIT_S
_OVERLOAD_WINDOW, _MIN_LATE_UPDATES = 10, 5
_MAX_CREDIT_S, _EXHAUSTED_CREDIT_S, _CREDIT_REFILL_RATE = 4.0, -1.0, 0.05


class Need(IntEnum):
    """Why a camera should have the full rate, in ascending priority."""

    NONE = 0
    SCENE_CHANGE = 1
    ALARM = 2
    WEAK_DETECTION = 3
    PENDING_TRACK = 4


_URGENT_NEEDS = (Need.WEAK_DETECTION, Need.PENDING_TRACK)


@dataclass(eq=False)
class RateState:
    """One camera's share of the scheduling state."""

    is_full_rate: bool = False
    need: Need = Need.NONE
    credits_s: dict[Need, float] = field(default_factory=lambda: dict.fromkeys(_URGENT_NEEDS, _MAX_CREDIT_S))
    """Limits the time at top priority for each urgent need, so that constant detections cannot displace a new fire."""
    spent_needs: set[Need] = field(default_factory=set)
    """The needs that were urgent at any time since the last update of `credits_s`."""

    @property
    def is_urgent(self) -> bool:
        return self.credits_s.get(self.need, 0) > 0

    def update_credits(self, elapsed_s: float) -> None:
        """Charge `elapsed_s` to each spent need, and refill the others. An exhausted credit resumes after a pause."""
        for need, credit_s in self.credits_s.items():
            if need in self.spent_needs:
                self.credits_s[need] = credit_s - elapsed_s if credit_s > elapsed_s else _EXHAUSTED_CREDIT_S
            else:
                self.credits_s[need] = min(credit_s + elapsed_s * _CREDIT_REFILL_RATE, _MAX_CREDIT_S)
        self.spent_needs = {self.need} if self.is_urgent else set()


@dataclass(frozen=True)
class SchedulerLoad:
    """The load during the last `UPDATE_INTERVAL_S`."""

    is_overloaded: bool = False
    utilization: float = 0.0
    """The fraction of the workers' time spent on live cameras."""
    max_wait_s: float = 0.0
    """The longest time between two analyses of a camera that had frames to analyse."""
    reduced_camera_count: int = 0
    live_camera_count: int = 0


class LoadController:
    """Adapts a quota of full-rate cameras to the workers' utilization, and assigns it by need. Thread-safe."""

    def __init__(self, worker_count: int) -> None:
        self.load = SchedulerLoad()
        self._worker_count = worker_count
        self._quota = _INITIAL_QUOTA_PER_WORKER * worker_count
        self._states: Sequence[RateState] = ()
        self._busy_s = self._max_queue_wait_s = self._max_wait_s = 0.0
        self._uptime_s = 0.0
        self._late_updates: deque[bool] = deque(maxlen=_OVERLOAD_WINDOW)
        self._lock = threading.Lock()

    def set_cameras(self, states: Sequence[RateState]) -> None:
        with self._lock:
            if not self._states and len(states) > _LARGE_SITE_CAMERAS_PER_WORKER * self._worker_count:
                self._quota = 0  # connecting takes the CPU at first
            self._states = states
            self._assign_rates()
            self.load = replace(self.load, live_camera_count=len(states))

    def record_task(self, duration_s: float, queue_wait_s: float, wait_s: float) -> None:
        """Account for a task that started `queue_wait_s` after its submission and `wait_s` after the previous one."""
        with self._lock:
            self._busy_s += duration_s
            self._max_queue_wait_s = max(self._max_queue_wait_s, queue_wait_s)
            self._max_wait_s = max(self._max_wait_s, wait_s)

    def set_need(self, state: RateState, need: Need) -> None:
        """Record a camera's `need`. An increase takes effect at once, at the expense of a camera with less need."""
        has_increased, state.need = need > state.need, need
        if state.is_urgent:
            state.spent_needs.add(need)
        if has_increased and not state.is_full_rate:
            with self._lock:
                self._assign_rates()

    def update_load(self, elapsed_s: float, pending_wait_s: float = 0.0) -> SchedulerLoad:
        """Adapt the quota to the last `elapsed_s`. `pending_wait_s` is the longest wait of an unfinished task."""
        with self._lock:
            utilization = min(1.0, self._busy_s / (elapsed_s * self._worker_count))
            max_wait_s = max(self._max_wait_s, pending_wait_s)
            self._adapt_quota(utilization)
            self._busy_s = self._max_queue_wait_s = self._max_wait_s = 0.0
            for state in self._states:
                state.update_credits(elapsed_s)
            self._assign_rates()
            self._uptime_s += elapsed_s
            self._late_updates.append(max_wait_s > _OVERLOAD_WAIT_S and self._uptime_s > STARTUP_S)
            is_overloaded = sum(self._late_updates) >= (1 if self.load.is_overloaded else _MIN_LATE_UPDATES)
            reduced_count = sum(not state.is_full_rate for state in self._states)
            self.load = SchedulerLoad(is_overloaded, utilization, max_wait_s, reduced_count, len(self._states))
            return self.load

    def _adapt_quota(self, utilization: float) -> None:
        used_quota = min(self._quota, len(self._states))
        step = math.ceil(max(1, used_quota * _QUOTA_STEP))
        if utilization > _HIGH_UTILIZATION or self._max_queue_wait_s > _MAX_QUEUE_WAIT_S:
            self._quota = max(0, used_quota - step)
        elif utilization < _LOW_UTILIZATION and self._quota < len(self._states):
            self._quota += step

    def _assign_rates(self) -> None:
        """Among equal needs, cameras keep their current rate: each switch costs a group of pictures."""
        ranking = sorted(
            self._states, key=lambda state: (state.is_urgent, state.need, state.is_full_rate), reverse=True
        )
        urgent_limit = _URGENT_CAMERAS_PER_WORKER * self._worker_count
        for rank, state in enumerate(ranking):
            state.is_full_rate = rank < self._quota or (state.is_urgent and rank < urgent_limit)
