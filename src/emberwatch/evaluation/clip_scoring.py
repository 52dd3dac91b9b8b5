"""Runs one clip as `watch` would, under one or several sets of settings in a single pass."""

import copy
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from emberwatch.boxes import FloatArray
from emberwatch.cameras.analysis import FrameAnalyser
from emberwatch.cameras.settings import CameraSettings
from emberwatch.images import ImageArray
from emberwatch.media.recordings import open_recording
from emberwatch.runtime.detector import Detector
from emberwatch.runtime.verifier import Verification, Verifier
from emberwatch.utils.processes import get_cpu_count


@dataclass(frozen=True)
class ClipScore:
    """Its field names are keys of `evaluate --json`."""

    clip: str
    fire: bool
    duration_s: float
    quiet_s: float
    """How much of the clip shows no fire: all of it, or what comes before the onset."""
    alarms: int
    false_alarms: int
    time_to_alarm_s: float | None
    frames_per_second: float
    rejected: int
    """The number of checks in which the verifier rejected a candidate."""


class _CachingVerifier(Verifier):
    """Verifies each box of the current frame once, however many variants of the rule ask."""

    def __init__(self, verifier: Verifier) -> None:
        self._verifier, self.head = verifier, verifier.head
        self.verdicts: dict[bytes, Verification] = {}

    def verify_box(self, image: ImageArray, box: FloatArray) -> Verification:
        if box.tobytes() not in self.verdicts:
            self.verdicts[box.tobytes()] = self._verifier.verify_box(image, box)
        return self.verdicts[box.tobytes()]


def score_clip(
    path: Path, name: str, onset_s: float | None, detector: Detector, variants: Sequence[CameraSettings]
) -> list[ClipScore]:
    """Return a score for each of `variants`, which may differ only in their `rule`.

    `onset_s` is None for a clip without fire. An alarm that opens before it is false, even if it stays open.
    """
    started_s, detector = time.perf_counter(), copy.copy(detector)
    verifier = detector.verifier = _CachingVerifier(detector.verifier) if detector.verifier else None
    analysers = [FrameAnalyser(settings) for settings in variants]
    for analyser in analysers:
        analyser.plume_detector = analysers[0].plume_detector  # it is slow, and does not depend on the rule
    min_confidence = min(analyser.evaluator.get_min_confidence(detector) for analyser in analysers)
    alarm_times_s: list[list[float]] = [[] for _ in variants]
    rejected_counts = [0] * len(variants)
    recording = open_recording(path, variants[0].size or detector.size, variants[0].interval, get_cpu_count())
    for frame in recording.read_frames(lambda: min(analyser.next_frame_time_s for analyser in analysers)):
        detections = analysers[0].detect_whole_frame(detector, frame, min_confidence)
        for index, analyser in enumerate(analysers):
            if frame.time_s >= analyser.next_frame_time_s or len(analysers) == 1:
                changes = analyser.analyse_frame(detector, frame, frame.time_s, detections).changes
                alarm_times_s[index] += [alarm.started_s for alarm, _ in changes.opened]
                rejected_counts[index] += len(changes.rejected)
        if verifier:
            verifier.verdicts.clear()
    frames_per_second = round(recording.frame_count / (time.perf_counter() - started_s), 1)
    duration_s = round(recording.duration_s or 0.0, 3)
    scores = []
    for times_s, rejected_count in zip(alarm_times_s, rejected_counts, strict=True):
        delays_s = [round(time_s - onset_s, 3) for time_s in times_s if onset_s is not None and time_s >= onset_s]
        scores.append(
            ClipScore(
                clip=name,
                fire=onset_s is not None,
                duration_s=duration_s,
                quiet_s=duration_s if onset_s is None else min(onset_s, duration_s),
                alarms=len(times_s),
                false_alarms=len(times_s) - len(delays_s),
                time_to_alarm_s=min(delays_s, default=None),
                frames_per_second=frames_per_second,
                rejected=rejected_count,
            )
        )
    return scores
