"""From observations in frames to one alarm per fire.

A track accumulates evidence while something is observed at its position, and loses it at half that rate while nothing
is. Evidence is counted in seconds, and one frame adds at most half of what an alarm needs. So the rule means the same
at any frame rate: half a second of a video, or two frames of a camera that sends one a minute. Tracks are independent
of each other and of the open alarms that do not cover them.
"""

import math
from dataclasses import dataclass, field

from emberwatch.alarms.alarm import CONTACT_GAP, Alarm, are_related
from emberwatch.alarms.observations import NormalizedBox, Observation, compute_gap
from emberwatch.alarms.settings import RuleSettings

PENDING_RATE = 10.0
"""Frames analysed per second while a track accumulates evidence."""
DECAY_RATE = 0.5
_EPSILON_S = 1e-6


@dataclass(eq=False)
class Track:
    boxes: list[NormalizedBox]
    """Its boxes in the last frame in which it had any."""
    observations: list[Observation] = field(default_factory=list)
    """Those of the current frame, best first."""
    evidence_s: float = 0.0
    age_s: float = 0.0
    is_suppressed: bool = False
    """It has enough evidence, but the verifier rejected it or the camera is snoozed."""
    check_count: int = 0
    verified_s: float = -math.inf

    def touches_observation(self, observation: Observation) -> bool:
        return any(compute_gap(box, observation.box) <= CONTACT_GAP for box in self.boxes)


class AlarmTracker:
    """The caller passes each frame to `add_frame`, then decides which of `list_ready_tracks` go to `open_alarm`."""

    def __init__(self, settings: RuleSettings) -> None:
        self.settings = settings
        self.alarms: list[Alarm] = []
        self.tracks: list[Track] = []
        self.time_s: float | None = None
        self.elapsed_s = 0.0
        """The time that the frames so far stand for. Unlike `time_s`, it also advances within a burst."""

    @property
    def has_pending_track(self) -> bool:
        return any(not track.is_suppressed for track in self.tracks)

    @property
    def next_frame_time_s(self) -> float:
        if self.time_s is None:
            return -math.inf
        rate = max(self.settings.rate, PENDING_RATE if self.has_pending_track else 0)
        return (math.floor((self.time_s + _EPSILON_S) * rate) + 1) / rate - _EPSILON_S

    def add_frame(self, observations: list[Observation], time_s: float, min_step_s: float = 0.0) -> list[Alarm]:
        """Take one frame's `observations`, best first, and return the alarms that it ends.

        For the evidence, the frame counts as at least `min_step_s` after the previous one.
        """
        step_s = math.inf if self.time_s is None else max(0.0, time_s - self.time_s)
        self.elapsed_s += 0.0 if self.time_s is None else max(step_s, min_step_s)
        self.time_s = time_s
        assigned: dict[Alarm, list[Observation]] = {alarm: [] for alarm in self.alarms}
        unassigned = []
        for observation in observations:
            owners = self._find_owners(observation, time_s)
            for alarm in owners:
                assigned[alarm].append(observation)
            if observation.weight and not any(alarm.is_announced for alarm in owners):
                unassigned.append(observation)
        clear_s = self.settings.clear_s
        ended = [alarm for alarm, own in assigned.items() if not alarm.update_evidence(own, time_s, step_s, clear_s)]
        self.alarms = [alarm for alarm in self.alarms if alarm not in ended]
        self._update_tracks(unassigned, max(step_s, min_step_s))
        return ended

    def list_ready_tracks(self) -> list[Track]:
        """Return the tracks that are in view and have enough evidence for an alarm, best first."""
        required_s = self.settings.hold_s - _EPSILON_S
        ready = [
            track for track in self.tracks if track.observations and min(track.evidence_s, track.age_s) >= required_s
        ]
        return sorted(ready, key=lambda track: -track.observations[0].score)

    def list_followed_boxes(self) -> list[NormalizedBox]:
        """Return the boxes that the next frame must cover, most urgent first: pending, alarming, then suppressed."""
        pending = [box for track in self.tracks if not track.is_suppressed for box in track.boxes]
        suppressed = [box for track in self.tracks if track.is_suppressed for box in track.boxes]
        return pending + [box for alarm in self.alarms for box in alarm.list_recent_boxes()[-1:]] + suppressed

    def list_uncovered_observations(self) -> list[Observation]:
        """Return the current frame's triggering observations that belong to no announced alarm."""
        return [observation for track in self.tracks for observation in track.observations]

    def is_covered(self, observation: Observation) -> bool:
        """Return True if `observation` belongs to an announced alarm."""
        return any(alarm.is_announced for alarm in self._find_owners(observation, self.time_s or 0.0))

    def open_alarm(self, trigger: Observation, frame_observations: list[Observation], time_s: float) -> Alarm | None:
        """Open an alarm for `trigger` and those of `frame_observations` around it, unless one covers it by now."""
        if self.is_covered(trigger):
            return None
        neighbors = [
            observation
            for observation in frame_observations
            if observation is not trigger and are_related(observation, trigger, is_opening=True)
        ]
        alarm = Alarm([trigger, *neighbors], time_s)
        for resumed in self._find_owners(trigger, time_s)[:1]:
            alarm.id, alarm.is_resumed = resumed.id, True
            self.alarms.remove(resumed)
        self.alarms.append(alarm)
        for track in list(self.tracks):
            remaining = [observation for observation in track.observations if not self.is_covered(observation)]
            if track.observations and not remaining:
                self.tracks.remove(track)
            track.observations = remaining
        return alarm

    def _find_owners(self, observation: Observation, time_s: float) -> list[Alarm]:
        """Return the alarms that cover `observation`. One that it opened takes precedence over its neighbors."""
        owners = [alarm for alarm in self.alarms if alarm.covers_observation(observation, time_s)]
        if len(owners) > 1:
            return [alarm for alarm in owners if alarm.has_own_box(observation)] or owners
        return owners

    def _update_tracks(self, observations: list[Observation], step_s: float) -> None:
        for track in self.tracks:
            track.observations = []
            track.age_s += step_s
        for observation in observations:
            touching = [track for track in self.tracks if track.touches_observation(observation)]
            if not touching:
                touching = [Track([observation.box])]
                self.tracks += touching
            touching[0].observations.append(observation)
        hold_s = self.settings.hold_s
        for track in self.tracks:
            if not track.observations:
                track.evidence_s -= DECAY_RATE * min(step_s, hold_s / 2)
                continue
            track.boxes = [observation.box for observation in track.observations]
            weight = max(observation.weight for observation in track.observations)
            track.evidence_s = min(track.evidence_s + weight * min(step_s, hold_s / 2), hold_s)
            if any(observation.is_confirmed for observation in track.observations):
                track.evidence_s = track.age_s = hold_s
        self.tracks = [track for track in self.tracks if track.evidence_s > _EPSILON_S]
