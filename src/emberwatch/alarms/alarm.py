"""One open alarm: which observations belong to it, and when it ends.

An observation that belongs to an alarm raises no other, so every rule here is as narrow as "one alarm per fire" allows.
"""

import secrets
import time
from collections import deque
from dataclasses import dataclass, field

from emberwatch.alarms.observations import NormalizedBox, Observation, compute_area, compute_gap, compute_overlap

CONTACT_GAP = 0.03
"""The gap, as a fraction of the frame, across which two boxes count as touching."""
NEIGHBOR_GAP = 0.2
"""The gap across which a box belongs to an alarm that has just opened, or smoke belongs to a fire."""
SPREAD_GAP = 0.1
"""The gap across which a box belongs to one of its class in an alarm whose boxes keep changing, as flames do."""
OPENING_PERIOD_S = 3.0
STATIONARY_AFTER_S = 30.0
"""An alarm whose boxes have not changed for this long may be a lamp, and so covers only those boxes."""
STATIONARY_AFTER_FRAMES = 20
MAX_GROWTH = 2.0
"""A box with more than this multiple of a known box's area is a new box."""
MIN_CROSS_ZONE_OVERLAP = 0.5
"""A box in another zone belongs to an alarm only with this overlap, as a fraction of the smaller box."""
WEAK_TIMEOUT_S = 60.0
"""How long weak observations alone keep an alarm open, so that a dim lamp cannot do so for ever."""
WEAK_TIMEOUT_FRAMES = 20
MIN_CLEAR_FRAMES = 3


def _create_alarm_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(4)}"


@dataclass(eq=False)
class Alarm:
    observations: list[Observation]
    """Its boxes in the frame that opened it, which is what an operator sees. The first one triggered it."""
    started_s: float = 0.0
    id: str = field(default_factory=_create_alarm_id)
    is_resumed: bool = False
    """It was read from the store, where an earlier process left it open."""
    is_announced: bool = True
    """False for a resumed alarm until its fire has been seen again."""
    is_marked_false: bool = False

    def __post_init__(self) -> None:
        self.peak_score = max((observation.score for observation in self.observations), default=0.0)
        self.labels = {observation.label for observation in self.observations}
        self._seen_s = self._changed_s = self.started_s
        self._recent = deque(((self.started_s, observation) for observation in self.observations), maxlen=128)
        self._distinct = deque(self.observations, maxlen=32)
        self._frames_since_seen = self._clear_frame_count = self._unchanged_frame_count = 0
        self._clear_duration_s = 0.0

    def has_own_box(self, observation: Observation) -> bool:
        """Return True if `observation` is one of the boxes that opened this alarm."""
        return any(observation.matches_box(own, MAX_GROWTH) for own in self.observations)

    def list_recent_boxes(self) -> list[NormalizedBox]:
        """Return its boxes of the last `clear_s` seconds in which it had any, oldest first."""
        return [observation.box for _, observation in self._recent]

    def covers_observation(self, observation: Observation, time_s: float) -> bool:
        """Return True if `observation` belongs to this alarm."""
        if self.is_marked_false:
            return self.has_own_box(observation)
        is_stationary = self._seen_s - self._changed_s >= STATIONARY_AFTER_S
        if is_stationary and self._unchanged_frame_count >= STATIONARY_AFTER_FRAMES and not observation.is_confirmed:
            return self._is_known(observation)
        is_opening = not self.is_resumed and time_s - self.started_s <= OPENING_PERIOD_S
        is_spreading = self._changed_s > self.started_s
        return any(are_related(observation, earlier, is_opening, is_spreading) for _, earlier in reversed(self._recent))

    def update_evidence(self, observations: list[Observation], time_s: float, step_s: float, clear_s: float) -> bool:
        """Take this alarm's `observations` of one frame, and return True if it stays open.

        Only frames end an alarm: a camera that sends none says nothing about the fire.
        """
        self._frames_since_seen += 1
        triggering = [observation for observation in observations if observation.weight]
        if triggering and self.is_announced:
            self._record_observations(triggering, time_s, clear_s)
        is_recent = time_s - self._seen_s <= WEAK_TIMEOUT_S or self._frames_since_seen <= WEAK_TIMEOUT_FRAMES
        if observations and is_recent:
            self._clear_duration_s, self._clear_frame_count = 0.0, 0
        else:
            self._clear_duration_s += step_s if self._clear_frame_count else 0.0
            self._clear_frame_count += 1
        return self._clear_duration_s < clear_s or self._clear_frame_count < MIN_CLEAR_FRAMES

    def _record_observations(self, observations: list[Observation], time_s: float, clear_s: float) -> None:
        self._seen_s, self._frames_since_seen = time_s, 0
        self._unchanged_frame_count += 1
        while self._recent and time_s - self._recent[0][0] > clear_s:
            self._recent.popleft()
        for observation in observations:
            self.peak_score = max(self.peak_score, observation.score)
            self.labels.add(observation.label)
            self._recent.append((time_s, observation))
            if not self._is_known(observation):
                self._distinct.append(observation)
                self._changed_s, self._unchanged_frame_count = time_s, 0

    def _is_known(self, observation: Observation) -> bool:
        return any(observation.matches_box(known, MAX_GROWTH) for known in self._distinct)


def are_related(observation: Observation, earlier: Observation, is_opening: bool, is_spreading: bool = False) -> bool:
    """Return True if `observation` shows the same fire as `earlier`."""
    if observation.zone != earlier.zone:
        smaller_area = min(compute_area(observation.box), compute_area(earlier.box))
        return compute_overlap(observation.box, earlier.box) >= MIN_CROSS_ZONE_OVERLAP * smaller_area
    max_gap = SPREAD_GAP if is_spreading and observation.label == earlier.label else CONTACT_GAP
    if is_opening or (observation.label, earlier.label) == ("smoke", "fire"):
        max_gap = NEIGHBOR_GAP
    return compute_gap(observation.box, earlier.box) <= max_gap
