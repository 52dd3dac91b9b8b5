"""Scores a plume model on recorded tower sequences: plumes detected, their delay, and false alarms."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field

from emberwatch.plumes.detector import PlumeDetector
from emberwatch.plumes.model import PlumeModel
from emberwatch.plumes.sequences import TowerSequence
from emberwatch.plumes.tracker import PlumeTrack
from emberwatch.runtime.verifier import Verifier


@dataclass
class PlumeScore:
    plume_count: int = 0
    delays_s: list[float] = field(default_factory=list)
    """For each detected plume, the time from the first visible smoke to its confirmation."""
    false_alarm_count: int = 0
    smoke_free_s: float = 0.0

    @property
    def median_delay_s(self) -> float | None:
        return statistics.median(self.delays_s) if self.delays_s else None


def score_plume_model(
    model: PlumeModel, sequences: Iterable[TowerSequence], verifier: Verifier | None = None
) -> PlumeScore:
    """Replay `sequences`. They have no boxes, so the first plume confirmed after the ignition counts as the fire's."""
    score = PlumeScore()
    for sequence in sequences:
        detector, time_s = PlumeDetector(enabled=True), 0.0
        known_plumes: set[PlumeTrack] = set()
        for image, time_s in sequence.read_images():
            new_plumes = set(detector.add_sample(model, image, time_s, verifier)) - known_plumes
            known_plumes |= new_plumes
            if time_s < sequence.ignition_s:
                score.false_alarm_count += len(new_plumes)
            elif new_plumes:
                score.delays_s.append(time_s - sequence.ignition_s)
                break
        score.plume_count += time_s >= sequence.ignition_s
        score.smoke_free_s += max(0.0, min(time_s, sequence.ignition_s))
    return score
