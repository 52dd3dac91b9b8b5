"""The baselines of one camera, and the drift status after each of its windows.

A window is valid if it matches a baseline with similar lighting. Under a lighting without a baseline, it is valid if
the known scene is still recognizable, and it then becomes a baseline. A cover fails both tests, however dark it is.
"""

import math
from collections import deque
from dataclasses import replace

from emberwatch.drift.effect_sizes import EffectSizes
from emberwatch.drift.image_statistics import ImageStatistics
from emberwatch.drift.novelty import FeatureReference
from emberwatch.drift.status import Change, DriftState, DriftStatus, select_changes
from emberwatch.drift.window import SampleWindow, make_baseline

MAX_BASELINES = 16
MAX_FEATURE_DISTANCE = 1.4
"""The typical distance between two unrelated training images."""
MAX_SCORE_INCREASE = 0.35
_MAX_COMPARED_BASELINES = 3
_BLANK_STRENGTH = 2.0


class DriftDetector:
    def __init__(
        self, persistence: int, baselines: list[SampleWindow] | None = None, status: DriftStatus | None = None
    ) -> None:
        self.baselines = baselines or []
        """The most recently used is first."""
        self.status = status or DriftStatus()
        self.window_changes: tuple[Change, ...] = ()
        """The changes in the last window alone, which may not persist."""
        self._persistence = persistence
        self._contradicting_count = 0
        self._baseline_candidates: list[SampleWindow] = []
        self._novelties: deque[float] = deque(maxlen=persistence)
        self._is_accepting = False

    def accept_view(self) -> None:
        """Learn the current view as a baseline. After a move, the old baselines are obsolete and are discarded."""
        if any(change.kind == "moved" for change in self.status.changes):
            self.baselines = []
        self._is_accepting, self._baseline_candidates, self._contradicting_count = True, [], 0
        self.status = replace(self.status, state="learning", changes=())

    def update_status(self, window: SampleWindow, reference: FeatureReference | None) -> DriftStatus:
        if self.baselines and not self._is_accepting:
            strengths, needs_baseline = self._measure_changes(window, reference)
        else:
            strengths, needs_baseline = {"covered": _BLANK_STRENGTH if window.statistics.is_blank else 0.0}, True
        self.window_changes = select_changes(strengths)
        self._update_baseline_candidates(window, needs_baseline and not self.window_changes)
        state, changes = self._update_state()
        self.status = DriftStatus(state, changes, window.statistics.lighting, self._update_novelty(window, reference))
        return self.status

    def add_baseline(self, windows: list[SampleWindow]) -> None:
        """Learn from `windows`, which the user declares valid."""
        baseline = make_baseline(windows)
        if not self.baselines or not self._find_nearest_baseline(baseline)[1].is_unchanged:
            self._store_baseline(baseline)

    def matches_baseline(self, window: SampleWindow) -> bool:
        return self._find_nearest_baseline(window)[1].max_strength <= 1

    def _store_baseline(self, baseline: SampleWindow) -> None:
        """Keep `baseline`, and evict the least recently used one beyond `MAX_BASELINES`."""
        self.baselines = [baseline, *self.baselines[: MAX_BASELINES - 1]]
        self._is_accepting, self._baseline_candidates = False, []

    def _measure_changes(
        self, window: SampleWindow, reference: FeatureReference | None
    ) -> tuple[dict[str, float], bool]:
        """Return the strength of each change, and whether the lighting needs a new baseline."""
        baseline, effects = self._find_nearest_baseline(window)
        strengths = dict(effects.strengths)
        if effects.has_other_lighting and not self.status.drift:
            strengths.pop("tinted", None)
            if window.statistics.mean_brightness < baseline.statistics.mean_brightness:
                strengths.pop("fogged", None)  # in the dark, a sensor's black level resembles fog
        if max(strengths.values()) <= 1:
            self.baselines.sort(key=lambda other: other is not baseline)
            if not effects.has_other_lighting and not window.summary.may_show_fire:
                strengths["changed"] = _measure_response_change(window, baseline, reference)
        return strengths, effects.has_other_lighting or effects.is_warming

    def _find_nearest_baseline(self, window: SampleWindow) -> tuple[SampleWindow, EffectSizes]:
        last_used, *others = self.baselines
        others.sort(key=lambda other: _compute_lighting_distance(window.statistics, other.statistics))
        comparisons = []
        for baseline in [last_used, *others[: _MAX_COMPARED_BASELINES - 1]]:
            effects = window.compare_with(baseline)
            if effects.is_unchanged:
                return baseline, effects
            comparisons.append((baseline, effects))
        return min(comparisons, key=lambda pair: (pair[1].has_other_lighting, pair[1].max_strength))

    def _update_baseline_candidates(self, window: SampleWindow, is_candidate: bool) -> None:
        if not is_candidate or window.summary.may_show_fire or window.statistics.is_blank:
            self._baseline_candidates = []
            return
        self._baseline_candidates.append(window)
        if len(self._baseline_candidates) >= self._persistence:
            self._store_baseline(make_baseline(self._baseline_candidates))

    def _update_state(self) -> tuple[DriftState, tuple[Change, ...]]:
        """Return the state and its changes. It switches only after `persistence` consecutive windows contradict it."""
        is_drifting = self.status.drift
        self._contradicting_count = self._contradicting_count + 1 if bool(self.window_changes) != is_drifting else 0
        if self._contradicting_count >= self._persistence:
            is_drifting, self._contradicting_count = not is_drifting, 0
        if is_drifting:
            return "drift", self.window_changes or self.status.changes
        return "steady" if self.baselines and not self._is_accepting else "learning", ()

    def _update_novelty(self, window: SampleWindow, reference: FeatureReference | None) -> float | None:
        if reference is None:
            self._novelties.clear()
            return None
        self._novelties.append(reference.compute_novelty(window.summary.features))
        return sorted(self._novelties)[(len(self._novelties) - 1) // 2]


def _measure_response_change(window: SampleWindow, baseline: SampleWindow, reference: FeatureReference | None) -> float:
    """Return the change in the detector's response. A new model's response is learnt from `window`, which is valid."""
    current, previous = window.summary, baseline.summary
    if current.model != previous.model:
        baseline.summary = replace(current, image=previous.image, frame_width=previous.frame_width)
        return 0.0
    distance = reference.compute_distance(current.features, previous.features) if reference else 0.0
    return max(distance / MAX_FEATURE_DISTANCE, (current.max_score - previous.max_score) / MAX_SCORE_INCREASE)


def _compute_lighting_distance(first: ImageStatistics, second: ImageStatistics) -> float:
    ratios = first.colors.mean(axis=0) / second.colors.mean(axis=0)
    return sum(abs(math.log(ratio)) for ratio in ratios) + (first.is_infrared != second.is_infrared)
