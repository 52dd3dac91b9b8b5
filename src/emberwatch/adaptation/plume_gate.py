"""Compares two plume networks on held-out sequences. Composited plumes stand in where a site has no real one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emberwatch.evaluation.plume_sequences import PlumeScore, score_plume_model
from emberwatch.plumes.model import PlumeModel
from emberwatch.plumes.sequences import TowerSequence
from emberwatch.plumes.tracker import CONFIRM_EVIDENCE, MIN_EVIDENCE_LOGIT
from emberwatch.runtime.verifier import Verifier
from emberwatch.training.plumes.crops import CropSampler, load_scenes

CROP_COUNT, SPRITE_COUNT, MAX_SCENE_COUNT = 2400, 300, 60
DETECTION_LOGIT = MIN_EVIDENCE_LOGIT + CONFIRM_EVIDENCE / 5
"""A plume with this logit is confirmed within five samples."""
RECALL_TOLERANCE = 0.03
DELAY_TOLERANCE_S = 60.0


@dataclass(frozen=True)
class PlumeMeasurement:
    score: PlumeScore
    composite_recall: float

    def to_metrics(self) -> dict[str, float]:
        score = self.score
        delay = {} if score.median_delay_s is None else {"plume_median_delay_s": score.median_delay_s}
        return delay | {
            "plume_count": score.plume_count,
            "plume_detected_count": len(score.delays_s),
            "plume_false_alarm_count": score.false_alarm_count,
            "plume_smoke_free_hours": score.smoke_free_s / 3600,
            "plume_composite_recall": self.composite_recall,
        }


def measure_plume_models(
    models: Sequence[PlumeModel], sequences: Sequence[TowerSequence], verifier: Verifier | None = None
) -> list[PlumeMeasurement]:
    """Measure each of `models` on the same `sequences`, with `verifier`, and on the same composited plumes."""
    rng = np.random.default_rng(0)
    sampler = CropSampler(load_scenes(sequences, MAX_SCENE_COUNT, rng), rng, SPRITE_COUNT)
    crops, targets = sampler.sample_batch(CROP_COUNT)
    plumes = [
        (crop.astype(np.uint8), cells == 1) for crop, cells in zip(crops, targets, strict=True) if cells.max() == 1
    ]
    measurements = []
    for model in models:
        is_detected = [model.compute_logits(crop)[cells].max() >= DETECTION_LOGIT for crop, cells in plumes]
        measurements.append(
            PlumeMeasurement(score_plume_model(model, sequences, verifier), float(np.mean(is_detected)))
        )
    return measurements


def compare_measurements(present: PlumeMeasurement, candidate: PlumeMeasurement) -> tuple[list[str], list[str]]:
    """Return descriptions of the gains and of the losses of `candidate`."""
    old, new = present.score, candidate.score
    criteria = [  # name, old and new value, 1 if higher is better, tolerance
        ("detected plumes", len(old.delays_s), len(new.delays_s), 1, 0.0),
        ("false plume alarms", old.false_alarm_count, new.false_alarm_count, -1, 0.0),
        ("recall of composited plumes", present.composite_recall, candidate.composite_recall, 1, RECALL_TOLERANCE),
    ]
    if old.median_delay_s is not None and new.median_delay_s is not None:
        criteria.append(("median delay in seconds", old.median_delay_s, new.median_delay_s, -1, DELAY_TOLERANCE_S))
    gains: list[str] = []
    losses: list[str] = []
    for name, old_value, new_value, direction, tolerance in criteria:
        improvement = direction * (new_value - old_value)
        if abs(improvement) > tolerance:
            (gains if improvement > 0 else losses).append(f"{name} from {old_value:.3g} to {new_value:.3g}")
    return gains, losses
