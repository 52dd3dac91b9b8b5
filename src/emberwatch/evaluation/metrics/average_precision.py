"""Average precision by the COCO protocol. Boxes are matched once; any resample of the images is then cheap to score."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from emberwatch import CLASSES
from emberwatch.boxes import FloatArray, IntArray, compute_iou
from emberwatch.runtime.detections import Detections
from emberwatch.sample import Sample

BoolArray = NDArray[np.bool_]
SCORING_CONF = 0.001
"""The minimum score of a box for scoring, low enough that a curve reaches its full recall."""
IOU_LEVELS = np.linspace(0.5, 0.95, 10)
RECALL_LEVELS = np.linspace(0, 1, 101)
MAX_DETECTIONS_PER_IMAGE = 100


@dataclass(frozen=True, eq=False)
class Matches:
    """The detections of one class in all images, in descending score order. Field names are keys of `outcomes.npz`."""

    scores: FloatArray
    images: IntArray
    """The image index of each detection."""
    hits: BoolArray
    """Whether each detection matches a labelled box, at each of `IOU_LEVELS`."""
    labelled: IntArray
    """The number of labelled boxes in each image."""

    def select_images(self, keep_mask: BoolArray) -> "Matches":
        """Return the matches of the images in `keep_mask`, renumbered."""
        rows, new_indices = keep_mask[self.images], keep_mask.cumsum() - 1
        return Matches(self.scores[rows], new_indices[self.images[rows]], self.hits[rows], self.labelled[keep_mask])

    def compute_average_precision(self, weights: IntArray | None = None, level: int = 0) -> FloatArray:
        """Return AP for each row of `weights` (resamples, images), and NaN for a row without labelled boxes."""
        weights = np.ones((1, len(self.labelled)), np.int32) if weights is None else weights
        label_counts = weights @ self.labelled
        result = np.where(label_counts > 0, 0.0, np.nan)
        hit_ranks = np.flatnonzero(self.hits[:, level])
        if not len(hit_ranks):
            return result
        for row in np.flatnonzero(label_counts):  # precision peaks at hits, so the curve is needed only there
            counts = weights[row].take(self.images[: hit_ranks[-1] + 1])
            hit_counts = counts[hit_ranks].cumsum()
            precision = hit_counts / np.maximum(counts.cumsum()[hit_ranks], 1)
            envelope = np.append(np.maximum.accumulate(precision[::-1])[::-1], 0)
            result[row] = envelope[np.searchsorted(hit_counts / label_counts[row], RECALL_LEVELS)].mean()
        return result

    def compute_precision_recall(self, thresholds: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return precision and recall at IoU 0.5 for each of `thresholds`. Precision is 1 without detections."""
        detection_counts = np.searchsorted(-self.scores, -thresholds.astype(self.scores.dtype), side="right")
        hit_counts = np.append(0, self.hits[:, 0].cumsum())[detection_counts]
        precision = np.where(detection_counts > 0, hit_counts / np.maximum(detection_counts, 1), 1.0)
        return precision, hit_counts / max(self.labelled.sum(), 1)


def match_detections(samples: Sequence[Sample], detections: Sequence[Detections]) -> dict[str, Matches]:
    """Match detections to labelled boxes, for each class. A class is ignored in samples that do not annotate it."""
    return {name: _match_class(samples, detections, label) for label, name in enumerate(CLASSES)}


def compute_mean_ap(matches: dict[str, Matches], weights: IntArray | None = None, level: int = 0) -> FloatArray:
    """Return, for each row of `weights`, the mean AP of the classes that have labelled boxes, or 0 if none has."""
    class_aps = np.array([item.compute_average_precision(weights, level) for item in matches.values()])
    return np.nansum(class_aps, axis=0) / np.maximum(np.isfinite(class_aps).sum(axis=0), 1)


def compute_map50(samples: Sequence[Sample], detections: Sequence[Detections]) -> float:
    return float(compute_mean_ap(match_detections(samples, detections))[0])


def compute_box_metrics(matches: dict[str, Matches]) -> dict[str, float]:
    """Return AP50 and AP50-95 of each class that has labelled boxes, and their means."""
    levels = range(len(IOU_LEVELS))
    means = [compute_mean_ap(matches, level=level)[0] for level in levels]
    metrics = {"map50": float(means[0]), "map50_95": float(np.mean(means))}
    for name, class_matches in matches.items():
        if class_matches.labelled.any():
            aps = [class_matches.compute_average_precision(level=level)[0] for level in levels]
            metrics |= {f"ap50_{name}": float(aps[0]), f"ap50_95_{name}": float(np.mean(aps))}
    return metrics


def compute_f_score(precision: FloatArray, recall: FloatArray, beta: float = 1) -> FloatArray:
    """Return the weighted harmonic mean, in which recall counts `beta` times as much as precision."""
    return (1 + beta**2) * precision * recall / np.maximum(beta**2 * precision + recall, 1e-12)


def _match_class(samples: Sequence[Sample], detections: Sequence[Detections], label: int) -> Matches:
    scores, hits = [np.empty(0, np.float32)], [np.empty((0, len(IOU_LEVELS)), bool)]
    detection_counts, label_counts = [], []
    for sample, image_detections in zip(samples, detections, strict=True):
        is_annotated = sample.annotated[label]
        indices = np.flatnonzero((image_detections.labels == label) & is_annotated)
        indices = indices[np.argsort(-image_detections.scores[indices], kind="stable")[:MAX_DETECTIONS_PER_IMAGE]]
        labelled_boxes = sample.boxes[(sample.labels == label) & is_annotated]
        scores.append(image_detections.scores[indices])
        hits.append(_match_boxes(image_detections.boxes[indices], labelled_boxes))
        detection_counts.append(len(indices))
        label_counts.append(len(labelled_boxes))
    image_indices = np.repeat(np.arange(len(samples)), detection_counts)
    all_scores = np.concatenate(scores)
    order = np.argsort(-all_scores, kind="stable")
    return Matches(
        all_scores[order], image_indices[order], np.concatenate(hits)[order], np.array(label_counts, np.int32)
    )


def _match_boxes(boxes: FloatArray, labelled_boxes: FloatArray) -> BoolArray:
    """Greedily match each box to the unmatched labelled box of highest IoU. Ties go to the last, as in pycocotools."""
    hits = np.zeros((len(boxes), len(IOU_LEVELS)), bool)
    if not len(boxes) or not len(labelled_boxes):
        return hits
    ious = compute_iou(boxes.astype(float), labelled_boxes[::-1].astype(float))
    is_unmatched = np.ones((len(IOU_LEVELS), len(labelled_boxes)), bool)
    for row in np.flatnonzero(ious.max(axis=1) >= IOU_LEVELS[0]):
        available_ious = ious[row] * is_unmatched
        hits[row] = available_ious.max(axis=1) >= IOU_LEVELS
        is_unmatched[hits[row], available_ious.argmax(axis=1)[hits[row]]] = False
    return hits
