"""The pipeline stage that gives an exported detector its verifier head and final thresholds."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from emberwatch.adaptation.candidates import collect_labelled_features
from emberwatch.adaptation.features import FeatureCache
from emberwatch.adaptation.head_refit import append_correction_units
from emberwatch.adaptation.marks import SiteHead, learn_verdicts
from emberwatch.adaptation.reference import load_reference
from emberwatch.adaptation.settings import VerifierSettings
from emberwatch.data.settings import VERDICTS_SOURCE
from emberwatch.data.verdicts import Verdict
from emberwatch.evaluation.calibration import calibrate_thresholds
from emberwatch.evaluation.inference import detect_samples
from emberwatch.export.metadata import write_metadata
from emberwatch.runtime.detector import Detector
from emberwatch.runtime.verifier import VerifierHead
from emberwatch.sample import Sample

MAX_LABELLED_UNITS = 32
THRESHOLD_SLACK = 0.1
"""Keeps the crop that sets the threshold accepted after the head is rounded to float16."""


def attach_verifier(
    model: Path,
    output: Path,
    start_model: Path | None,
    train: Sequence[Sample],
    val: Sequence[Sample],
    alarms: Sequence[Verdict],
    settings: VerifierSettings,
    cache_path: Path | None = None,
    scratch_head: VerifierHead | None = None,
) -> dict[str, float]:
    """Copy `model` to `output` with a head that is refitted on the site's crops, and return metrics.

    The head starts from `scratch_head`, else that of `start_model`, else the shipped one. The thresholds move from
    those of `start_model` only as far as `val` supports.
    """
    detector = Detector(model)
    start = Detector(start_model, engine="onnxruntime") if start_model else None
    thresholds = detector.info.thresholds
    if start:
        thresholds = calibrate_thresholds(val, detect_samples(detector, val), start.info.thresholds)
    write_metadata(model, output, thresholds=thresholds, verifier={})
    metrics = {f"threshold_{name}": value for name, value in thresholds.items()}
    if not settings.enabled:
        return metrics
    detector = Detector(output)
    head = scratch_head or (_get_start_head(start))
    with FeatureCache(cache_path) as cache:
        if not scratch_head:
            labelled = [sample for sample in train if sample.source != VERDICTS_SOURCE]
            head = _learn_labels(head, detector, labelled, settings.max_crops // 3, cache)
        val_positives = collect_labelled_features(detector, val, True, settings.max_crops // 3, cache)
        if len(val_positives):
            limit = np.quantile(head.compute_logits(val_positives), 1 - settings.recall, method="lower")
            head = replace(head, threshold=min(head.threshold, float(limit) - THRESHOLD_SLACK))
        site_head = learn_verdicts(head, detector, alarms, settings, cache)
    write_metadata(output, output, verifier=site_head.to_dict())
    metrics |= {"verifier_threshold": head.threshold, "verifier_units": len(site_head.head.hidden_bias)}
    if len(val_positives):
        metrics["verifier_val_recall"] = float(np.mean(site_head.head.compute_logits(val_positives) >= head.threshold))
    return metrics


def _get_start_head(start: Detector | None) -> VerifierHead:
    if start and start.info.verifier:
        return SiteHead.from_dict(start.info.verifier).get_base_head()
    return load_reference().head


def _learn_labels(
    head: VerifierHead, detector: Detector, samples: Sequence[Sample], crop_count: int, cache: FeatureCache
) -> VerifierHead:
    """Correct `head` on up to `crop_count` true and `crop_count` false boxes in `samples`."""
    reference = load_reference()
    positives = collect_labelled_features(detector, samples, True, crop_count, cache)
    negatives = collect_labelled_features(detector, samples, False, crop_count, cache)
    head = append_correction_units(head, [positives], True, reference.replay_negatives, negatives, MAX_LABELLED_UNITS)
    return append_correction_units(head, [negatives], False, reference.replay_positives, positives, MAX_LABELLED_UNITS)
