"""Image-level metrics. An image is positive if it has a labelled box, and flagged if a detection is reported."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emberwatch.boxes import FloatArray
from emberwatch.evaluation.metrics.average_precision import BoolArray, Matches, match_detections
from emberwatch.runtime.detections import Detections
from emberwatch.sample import Sample

TARGET_RECALL = 0.95


@dataclass(frozen=True)
class Confusion:
    """Image counts. Field names are metric names."""

    tp: int
    tn: int
    fp: int
    fn: int

    @classmethod
    def from_masks(cls, positive: BoolArray, flagged: BoolArray) -> "Confusion":
        cells = (positive & flagged, ~positive & ~flagged, ~positive & flagged, positive & ~flagged)
        return cls(*(int(cell.sum()) for cell in cells))

    def compute_metrics(self) -> dict[str, float]:
        """Return the counts, and each rate whose denominator is not zero."""
        rates = {
            "image_precision": (self.tp, self.tp + self.fp),
            "image_recall": (self.tp, self.tp + self.fn),
            "image_f1": (2 * self.tp, 2 * self.tp + self.fp + self.fn),
            "image_accuracy": (self.tp + self.tn, self.tp + self.tn + self.fp + self.fn),
            "false_alarm_rate": (self.fp, self.fp + self.tn),
        }
        counts = {f"image_{name}": count for name, count in vars(self).items()}
        return counts | {name: count / total for name, (count, total) in rates.items() if total}


def drop_unannotated(sample: Sample, detections: Detections) -> Detections:
    """Return the `detections` of the classes that `sample` annotates."""
    return detections.select(np.array(sample.annotated)[detections.labels])


def find_positive_images(matches: dict[str, Matches]) -> BoolArray:
    return np.any([class_matches.labelled > 0 for class_matches in matches.values()], axis=0)


def find_flagged_images(matches: dict[str, Matches], thresholds: dict[str, float]) -> BoolArray:
    flagged = np.zeros_like(find_positive_images(matches))
    for name, class_matches in matches.items():
        flagged[class_matches.images[class_matches.scores >= np.float32(thresholds[name])]] = True
    return flagged


def compute_image_scores(matches: dict[str, Matches]) -> FloatArray:
    """Return the highest detection score in each image, and 0 for an image without detections."""
    scores = np.zeros(len(find_positive_images(matches)))
    for class_matches in matches.values():
        np.maximum.at(scores, class_matches.images, class_matches.scores)
    return scores


def compute_image_metrics(
    samples: Sequence[Sample], detections: Sequence[Detections], thresholds: dict[str, float]
) -> dict[str, float]:
    return summarize_images(match_detections(samples, detections), thresholds)


def summarize_images(matches: dict[str, Matches], thresholds: dict[str, float]) -> dict[str, float]:
    """Return the confusion at `thresholds`, and the false-alarm rate at the single threshold of `TARGET_RECALL`."""
    positive, scores = find_positive_images(matches), compute_image_scores(matches)
    metrics = Confusion.from_masks(positive, find_flagged_images(matches, thresholds)).compute_metrics()
    if positive.any() and not positive.all():
        required_count = math.ceil(round(TARGET_RECALL * positive.sum(), 9))
        threshold = np.sort(scores[positive])[-required_count]
        metrics["false_alarm_rate_at_95_recall"] = float((scores[~positive] >= threshold).mean())
    return metrics
