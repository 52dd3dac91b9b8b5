"""One camera's masks, zones, thresholds, tracker and verifier, applied to the detections of each frame."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from emberwatch import CLASSES
from emberwatch.alarms.alarm import Alarm
from emberwatch.alarms.motion import MotionDetector
from emberwatch.alarms.observations import NormalizedBox, Observation, normalize_box
from emberwatch.alarms.regions import RegionFilter
from emberwatch.alarms.settings import Mask, Polygon, RuleSettings
from emberwatch.alarms.tracker import AlarmTracker, Track
from emberwatch.alarms.verification import (
    DOUBTFUL_LOGIT_MARGIN,
    DOUBTFUL_SCORE,
    Candidate,
    VerificationGate,
    VerifierPool,
)
from emberwatch.images import ImageArray
from emberwatch.runtime.detections import Detections
from emberwatch.runtime.detector import Detector
from emberwatch.runtime.verifier import Verifier

WEAK_SCORE_RATIO = 0.5
"""A score of this fraction of the threshold keeps an alarm open, but opens none."""
STATIC_WEIGHT = 0.5
"""The evidence per second of a static box under `sure_fire` or `sure_smoke`, if a verifier will judge it."""
UNVERIFIED_FULL_WEIGHT_SCORE = 0.25
"""Thresholds favor recall and can lie far under this. With no verifier, half of this score needs 16 times `hold_s`."""
DOUBTFUL_HOLD_FACTOR = 3.0
"""A low score that the verifier barely accepts must last this multiple of `hold_s`, and be accepted again then."""


@dataclass
class AlarmChanges:
    opened: list[tuple[Alarm, Candidate]] = field(default_factory=list)
    ended: list[Alarm] = field(default_factory=list)
    rejected: list[Candidate] = field(default_factory=list)


class AlarmEvaluator:
    """Without `wait_for_verifier`, the `pool`'s verdict arrives in a later `evaluate_frame` or `collect_verdicts`."""

    def __init__(
        self,
        rule: RuleSettings,
        masks: Sequence[Mask] = (),
        zones: Mapping[str, Polygon] | None = None,
        pool: VerifierPool | None = None,
        wait_for_verifier: bool = True,
    ) -> None:
        self.tracker = AlarmTracker(rule)
        self.is_snoozed = False
        """No alarm opens meanwhile. Tracks go on, so that a fire still in view alarms when the snooze ends."""
        self.has_weak_observation = False
        self._regions = RegionFilter(masks, zones or {})
        self._motion = MotionDetector()
        self._gate, self._wait_for_verifier = VerificationGate(pool), wait_for_verifier
        self._model_version = ""

    def apply_settings(self, rule: RuleSettings, masks: Sequence[Mask], zones: Mapping[str, Polygon]) -> None:
        """Replace the settings, and keep the open alarms and the tracks."""
        self.tracker.settings, self._regions = rule, RegionFilter(masks, zones)

    def get_thresholds(self, detector: Detector) -> dict[str, float]:
        overrides = {str(label): score for label, score in self.tracker.settings.thresholds.items()}
        return detector.info.thresholds | overrides

    def get_min_confidence(self, detector: Detector) -> float:
        """Return the `conf` to detect with. It is under the thresholds, since weak boxes keep an alarm open."""
        return WEAK_SCORE_RATIO * min(*detector.info.thresholds.values(), *self.get_thresholds(detector).values())

    def filter_detections(self, detections: Detections) -> Detections:
        """Return the detections that the masks and zones leave."""
        keep_mask = [self._regions.is_watched(box, label) for box, label, _ in _list_boxes(detections)]
        return detections if all(keep_mask) else detections.select(np.array(keep_mask))

    def has_new_box(self, detector: Detector, detections: Detections) -> bool:
        """Return True if the filtered `detections` have a box, even a weak one, that nothing accounts for yet."""
        thresholds = self.get_thresholds(detector)
        return any(
            self._is_new(Observation(box, label, score, zone=self._regions.find_zone(box)))
            for box, label, score in _list_boxes(detections)
            if score >= WEAK_SCORE_RATIO * thresholds[label]
        )

    def evaluate_frame(
        self,
        detector: Detector,
        detections: Detections,
        small_image: ImageArray,
        decode_full_size: Callable[[], ImageArray],
        time_s: float,
        confirmed: Detections | None = None,
        min_step_s: float = 0.0,
    ) -> AlarmChanges:
        """Take one frame with its filtered `detections`, and the filtered boxes of a temporal detector (`confirmed`).

        `decode_full_size` is called only for a frame that is verified or opens an alarm.
        """
        if detector.version != self._model_version:
            self._model_version = detector.version
            self._gate.forget_rejections()
        changes = self.collect_verdicts()
        self._motion.add_frame(small_image, time_s)
        verifier = detector.verifier if self.tracker.settings.verify else None
        observations = self._create_observations(detector, detections, confirmed, verifier is not None)
        changes.ended = self.tracker.add_frame(observations, time_s, min_step_s)
        self.has_weak_observation = any(not item.weight and self._is_new(item) for item in observations)
        decode_once = cache(lambda: _decode_or_fall_back(decode_full_size, small_image))
        for track in self.tracker.list_ready_tracks():
            if observation := self._select_trigger(track, verifier):
                shown = _merge_detections(detections.filter_by_thresholds(self.get_thresholds(detector)), confirmed)
                uncovered = self.tracker.list_uncovered_observations()
                image = decode_once()
                candidate = Candidate(track, observation, uncovered, shown, image, time_s, detector.version)
                if verifier is None or observation.is_confirmed:
                    self._apply_verdict(candidate, changes)
                else:
                    self._gate.submit_candidate(verifier, candidate, self.tracker.elapsed_s)
                    self.collect_verdicts(changes, self._wait_for_verifier)
        for track in self.tracker.tracks:
            if track.observations:
                track.is_suppressed = self.is_snoozed or all(map(self._gate.is_rejected, track.observations))
        return changes

    def collect_verdicts(self, changes: AlarmChanges | None = None, block: bool = False) -> AlarmChanges:
        """Apply the verdicts that have arrived, and add the outcome to `changes`."""
        changes = changes or AlarmChanges()
        for candidate in self._gate.collect_candidates(block):
            self._apply_verdict(candidate, changes)
        return changes

    def release_frames(self) -> None:
        self._motion = MotionDetector()

    def _select_trigger(self, track: Track, verifier: Verifier | None) -> Observation | None:
        if self.is_snoozed or not track.observations:  # an alarm of this frame may have taken its boxes
            return None
        if verifier is None or track.observations[0].is_confirmed:
            return track.observations[0]
        return self._gate.select_observation(track, self.tracker.elapsed_s)

    def _apply_verdict(self, candidate: Candidate, changes: AlarmChanges) -> None:
        if candidate.verification and not candidate.verification.accepted:
            changes.rejected.append(candidate)
        elif not self.is_snoozed and not self._is_doubtful(candidate):
            alarm = self.tracker.open_alarm(candidate.observation, candidate.frame_observations, candidate.time_s)
            if alarm:
                changes.opened.append((alarm, candidate))

    def _is_doubtful(self, candidate: Candidate) -> bool:
        """Return True if neither the detector nor the verifier is confident, and the track is still young."""
        return (
            candidate.verification is not None
            and candidate.verification.logit < candidate.threshold + DOUBTFUL_LOGIT_MARGIN
            and candidate.observation.score < DOUBTFUL_SCORE
            and candidate.track.age_s < DOUBTFUL_HOLD_FACTOR * self.tracker.settings.hold_s
        )

    def _is_new(self, observation: Observation) -> bool:
        return not (self.is_snoozed or self._gate.is_rejected(observation) or self.tracker.is_covered(observation))

    def _create_observations(
        self, detector: Detector, detections: Detections, confirmed: Detections | None, has_verifier: bool
    ) -> list[Observation]:
        observations = [
            Observation(box, label, score, zone=self._regions.find_zone(box), is_confirmed=True)
            for box, label, score in (_list_boxes(confirmed) if confirmed else [])
        ]
        thresholds = self.get_thresholds(detector)
        for box, label, score in _list_boxes(detections):
            if score >= WEAK_SCORE_RATIO * thresholds[label]:
                observation = Observation(box, label, score, zone=self._regions.find_zone(box))
                weight = self._compute_weight(observation, has_verifier) if score >= thresholds[label] else 0.0
                observations.append(replace(observation, weight=weight))
        return observations

    def _compute_weight(self, observation: Observation, has_verifier: bool) -> float:
        """Without a verifier, motion and persistence are the only second opinions on a box with a low score."""
        rule, score = self.tracker.settings, observation.score
        sure_score = rule.sure_fire if observation.label == "fire" else rule.sure_smoke
        if score >= sure_score or (has_verifier and self.tracker.is_covered(observation)):
            is_static = False  # any weight keeps an open alarm open, so its boxes are spared the comparison
        else:
            is_static = not self._motion.has_changed(observation.box)
        if has_verifier:
            return STATIC_WEIGHT if is_static else 1.0
        return 0.0 if is_static else min(1.0, score / UNVERIFIED_FULL_WEIGHT_SCORE) ** 4


def _decode_or_fall_back(decode_full_size: Callable[[], ImageArray], small_image: ImageArray) -> ImageArray:
    """An error must not escape once the tracker has advanced, or the alarms that this frame ended would be lost."""
    try:
        return decode_full_size()
    except Exception:
        return small_image


def _list_boxes(detections: Detections) -> list[tuple[NormalizedBox, str, float]]:
    rows = zip(detections.boxes.tolist(), detections.labels.tolist(), detections.scores.tolist(), strict=True)
    return [
        (normalize_box(box, detections.width, detections.height), CLASSES[label], score) for box, label, score in rows
    ]


def _merge_detections(detections: Detections, confirmed: Detections | None) -> Detections:
    if not confirmed:
        return detections
    boxes, scores, labels = (
        np.concatenate([getattr(confirmed, name), getattr(detections, name)]) for name in ("boxes", "scores", "labels")
    )
    return Detections(boxes, scores, labels, detections.width, detections.height)
