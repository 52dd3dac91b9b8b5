"""Learning from operators' verdicts. Each refit replaces the units of the previous one, so errors cannot add up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from emberwatch.adaptation.candidates import collect_alarm_features, extract_alarm_box_features
from emberwatch.adaptation.features import FeatureCache, stack_features
from emberwatch.adaptation.head_refit import append_correction_units, remove_last_units
from emberwatch.adaptation.reference import load_reference
from emberwatch.adaptation.settings import VerifierSettings
from emberwatch.data.verdicts import Verdict
from emberwatch.runtime.detector import Detector
from emberwatch.runtime.verifier import VerifierHead

MAX_MARK_UNITS = 256
MIN_CROPS_PER_ALARM = 3
MAX_CROPS_PER_ALARM = 12
LENIENCY = 0.2
"""The reduction of the shipped threshold for a model without a head, in standard deviations of fires' logits."""


@dataclass(frozen=True, eq=False)
class SiteHead:
    """A verifier head whose last `mark_unit_count` units were fitted to the verdicts on `learned_alarms`."""

    head: VerifierHead
    mark_unit_count: int = 0
    learned_alarms: list[str] = field(default_factory=list)
    """The ids of the false alarms that were learned."""

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> "SiteHead":
        return cls(VerifierHead.from_dict(fields), fields.get("mark_unit_count", 0), fields.get("learned_alarms", []))

    def to_dict(self) -> dict[str, Any]:
        marks = {"mark_unit_count": self.mark_unit_count, "learned_alarms": self.learned_alarms}
        return self.head.to_dict() | (marks if self.mark_unit_count else {})

    def get_base_head(self) -> VerifierHead:
        return remove_last_units(self.head, self.mark_unit_count)


def list_base_heads(detector: Detector) -> list[VerifierHead]:
    """List the heads from which a refit of `detector` may start, in order of preference.

    That is its own head without the mark units. A model without a head may know more than the shipped head, so it
    gets that with a lenient threshold or, failing the gate, with one that accepts everything.
    """
    if detector.info.verifier:
        return [SiteHead.from_dict(detector.info.verifier).get_base_head()]
    reference = load_reference()
    head = reference.head
    lenient_threshold = head.threshold - LENIENCY * head.compute_logits(reference.replay_positives.features).std()
    lowest_logit = head.compute_logits(reference.replay_negatives.features).min()
    return [replace(head, threshold=float(threshold)) for threshold in (lenient_threshold, lowest_logit - 1)]


def learn_verdicts(
    head: VerifierHead, detector: Detector, verdicts: Sequence[Verdict], settings: VerifierSettings, cache: FeatureCache
) -> SiteHead:
    """Return `head`, corrected to reject the alarms that were marked false and to accept the confirmed fires."""
    if not verdicts:
        return SiteHead(head)
    reference = load_reference()
    marks = [item for item in reversed(verdicts) if item.kind == "false"]
    marks = marks[: settings.max_crops // MIN_CROPS_PER_ALARM]
    crop_count = min(MAX_CROPS_PER_ALARM, settings.max_crops // max(len(marks), 1))
    false_groups = {
        mark.id: collect_alarm_features(detector, mark, crop_count, cache)
        for mark in marks
        if settings.trust_marks or not is_firelike_mark(detector, mark, cache)
    }
    fire_groups = [extract_alarm_box_features(detector, item, cache) for item in verdicts if item.kind != "false"]
    # A skipped mark may be a real fire, so the units of other marks must not reject it either.
    skipped_groups = [
        extract_alarm_box_features(detector, item, cache) for item in marks if item.id not in false_groups
    ]
    protected = np.concatenate([stack_features([]), *fire_groups, *skipped_groups])
    false_crops = np.concatenate([stack_features([]), *false_groups.values()])
    corrected = append_correction_units(
        head, list(false_groups.values()), False, reference.replay_positives, protected, MAX_MARK_UNITS
    )
    corrected = append_correction_units(
        corrected, fire_groups, True, reference.replay_negatives, false_crops, MAX_MARK_UNITS
    )
    return SiteHead(corrected, len(corrected.hidden_bias) - len(head.hidden_bias), sorted(false_groups))


def is_firelike_mark(detector: Detector, verdict: Verdict, cache: FeatureCache) -> bool:
    """Return True if the marked box looks like a real fire, so that the mark may be a mistake."""
    return load_reference().is_firelike(extract_alarm_box_features(detector, verdict, cache))
