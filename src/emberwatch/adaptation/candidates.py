"""The crops that a verifier head learns from: a detector's boxes in labelled images and reviewed alarms."""

from collections.abc import Sequence

import numpy as np

from emberwatch.adaptation.features import FeatureCache, stack_features
from emberwatch.boxes import FloatArray, compute_iou
from emberwatch.data.verdicts import Verdict
from emberwatch.evaluation.metrics.image_level import drop_unannotated
from emberwatch.runtime.detections import Detections
from emberwatch.runtime.detector import Detector
from emberwatch.sample import Sample
from emberwatch.utils.sampling import sample_evenly

MIN_TRUE_IOU = 0.3
MAX_IMAGES_PER_CROP = 10
"""Bounds the detector's work in a search for false boxes, which few images have."""
MAX_BOXES_PER_FRAME = 2


def collect_labelled_features(
    detector: Detector, samples: Sequence[Sample], positive: bool, max_count: int, cache: FeatureCache
) -> FloatArray:
    """Return the features of the best true box of positive `samples`, or of the best box of negative ones."""
    rows: list[FloatArray] = []
    selected = [sample for sample in samples if bool(len(sample.labels)) == positive]
    for index in np.random.default_rng(0).permutation(len(selected))[: max_count * MAX_IMAGES_PER_CROP]:
        if len(rows) >= max_count:
            break
        sample = selected[index]
        boxes = drop_unannotated(sample, detector.detect(sample.image)).boxes
        if positive:
            boxes = boxes[compute_iou(boxes, sample.boxes).max(axis=1) >= MIN_TRUE_IOU]
        rows += cache.iterate_features(sample.image, boxes[:1])
    return stack_features(rows)


def collect_alarm_features(detector: Detector, verdict: Verdict, max_count: int, cache: FeatureCache) -> FloatArray:
    """Return the features of the alarm's own box, then of the detections in its negative frames, newest first."""
    rows = list(extract_alarm_box_features(detector, verdict, cache))
    negative_frames = [frame for frame in reversed(verdict.frames) if frame.is_negative]
    for frame in sample_evenly(negative_frames, max_count):
        rows += cache.iterate_features(frame.path, detector.detect(frame.path).boxes[:MAX_BOXES_PER_FRAME])
        if len(rows) >= max_count:
            break
    return stack_features(rows[:max_count])


def extract_alarm_box_features(detector: Detector, verdict: Verdict, cache: FeatureCache) -> FloatArray:
    """Return the features of the alarm's box in its own frame: one row, or none if either is absent."""
    if verdict.box is None or not verdict.frames:
        return stack_features([])
    path = verdict.frames[-1].path
    return stack_features(cache.iterate_features(path, scale_alarm_box(verdict, detector.detect(path))))


def scale_alarm_box(verdict: Verdict, detections: Detections) -> FloatArray:
    """Return the alarm's box, of shape (1, 4), in pixels of the image of `detections`."""
    scale = np.tile([detections.width / verdict.width, detections.height / verdict.height], 2)
    return np.array([verdict.box]) * scale
