"""The promotion gate. A challenger needs a gain somewhere, and no significant or large loss anywhere."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from emberwatch.adaptation.alarm_outcomes import AlarmOutcome, describe_alarm_outcome
from emberwatch.adaptation.alarm_replay import replay_verdicts
from emberwatch.adaptation.features import FeatureCache
from emberwatch.adaptation.reference import load_reference
from emberwatch.boxes import FloatArray
from emberwatch.cameras.settings import CamerasConfig
from emberwatch.data.verdicts import Verdict
from emberwatch.evaluation.inference import detect_samples, measure_latency_ms
from emberwatch.evaluation.metrics.average_precision import BoolArray, Matches, compute_mean_ap, match_detections
from emberwatch.evaluation.metrics.image_level import drop_unannotated
from emberwatch.evaluation.training_digests import find_held_out_samples
from emberwatch.registry.checks import GAIN_VERDICT, MetricCheck, compare_estimates, estimate_metrics, estimate_rates
from emberwatch.registry.sample_size import describe_test_shortfall
from emberwatch.registry.settings import GateSettings, MetricTolerance
from emberwatch.runtime.detector import Detector
from emberwatch.sample import Sample

MAX_LATENCY_RATIO, MIN_LATENCY_GAIN_MS = 0.7, 0.5
"""Another network counts as faster only by these margins, which exceed timing noise."""
CHECK_SET_RECALL_TOLERANCE = MetricTolerance(tolerated=0.005, limit=0.01)


@dataclass(frozen=True)
class GateEvidence:
    """The site's data on which models are judged."""

    test: Sequence[Sample] = ()
    verdicts: Sequence[Verdict] = ()
    cameras: CamerasConfig = field(default_factory=CamerasConfig)
    cache_path: Path | None = None


@dataclass
class GateResult:
    reasons: list[str] = field(default_factory=list)
    """Each is enough to refuse the challenger."""
    notes: list[str] = field(default_factory=list)
    checks: list[MetricCheck] = field(default_factory=list)
    alarms: dict[str, AlarmOutcome] = field(default_factory=dict)
    has_gain: bool = False

    def add_checks(self, checks: Sequence[MetricCheck], counts_as_gain: bool = True) -> None:
        for check in checks:
            self.checks.append(check)
            (self.notes if check.passed else self.reasons).append(str(check))
            self.has_gain |= counts_as_gain and check.verdict == GAIN_VERDICT


@dataclass(frozen=True)
class PromotionDecision:
    """Field names are the keys of `decision.json`."""

    name: str
    version: str
    promoted: bool
    champion: str
    """A description of the model that the challenger was compared with."""
    champion_file: str
    """That model's `Detector.version`; empty if there was none."""
    reasons: list[str]
    """The reasons against the challenger, even if it was forced."""
    notes: list[str]
    checks: list[dict[str, Any]]
    forced: bool = False
    awaiting_approval: bool = False
    alarms: dict[str, AlarmOutcome] = field(default_factory=dict)

    def explain(self) -> str:
        subject = f"Version {self.version} of {self.name}"
        command = f"emberwatch promote {self.version}{' --demo' if self.name.endswith('-demo') else ''}"
        if self.promoted:
            first_line, last_line = f"{subject} is the champion{', by force' if self.forced else ''}.", ""
        elif self.awaiting_approval:
            first_line, last_line = f"{subject} passed the gate and awaits approval.", f"To approve it: {command}"
        else:
            first_line = f"{subject} was not promoted; {self.champion} stays."
            last_line = f"To promote it anyway: {command} --force"
        details = [f"Against it: {reason}" for reason in self.reasons] + self.notes
        details += [describe_alarm_outcome(alarm_id, outcome) for alarm_id, outcome in self.alarms.items()]
        return "\n".join([first_line, *(f"  {line}" for line in details), last_line]).rstrip()


@dataclass(frozen=True, eq=False)
class _Scores:
    """A model's results on the held-out images: its detector's matches, and its flags after verification."""

    matches: dict[str, Matches]
    flags: BoolArray

    def select_images(self, mask: BoolArray) -> "_Scores":
        return _Scores({name: item.select_images(mask) for name, item in self.matches.items()}, self.flags[mask])


def evaluate_challenger(
    challenger_path: Path,
    champion_path: Path | None,
    evidence: GateEvidence,
    settings: GateSettings,
    former_champions: Mapping[str, Path] | None = None,
) -> GateResult:
    """Compare two exported models, each with its own thresholds and verifier head.

    `former_champions` maps descriptions to the earlier models, of which the challenger also faces the best.
    """
    result, challenger = GateResult(), Detector(challenger_path)
    latency_ms = measure_latency_ms(challenger, evidence.test)
    if settings.max_latency_ms is not None and latency_ms > settings.max_latency_ms:
        budget = f"gate.max_latency_ms allows {settings.max_latency_ms:g}"
        result.reasons.append(f"It takes {latency_ms:.1f} ms a frame, and {budget}.")
    if champion_path is None:
        result.notes.append("There was no champion to compare it with.")
        return result
    champion = Detector(champion_path)
    if _has_same_detector(champion, challenger):
        result.notes.append("The detector is the champion's, so its mAP50 is unchanged.")
    else:
        if shortfall := describe_test_shortfall(evidence.test, settings, challenger_path, champion_path):
            result.reasons.append(shortfall)
        _check_latency_gain(result, measure_latency_ms(champion, evidence.test), latency_ms)
    with FeatureCache(evidence.cache_path) as cache:
        _check_test_split(result, champion, challenger, former_champions or {}, evidence.test, settings, cache)
        result.alarms = replay_verdicts(champion, challenger, evidence.verdicts, evidence.cameras, cache)
    _check_verifier(result, champion, challenger, settings)
    _check_alarms(result, _get_learned_alarms(challenger) - _get_learned_alarms(champion))
    if (plumes := challenger.info.plumes).get("gain") and plumes.get("network") != champion.info.plumes.get("network"):
        result.notes.append(plumes["gain"])  # the plume stage measured it on held-out sequences
        result.has_gain = True
    _check_withdrawn_marks(result, champion, challenger, evidence.verdicts)
    if not result.reasons and not result.has_gain:
        result.reasons.append("It shows no gain: no metric is really better, and it cures no marked false alarm.")
    return result


def _has_same_detector(first: Detector, second: Detector) -> bool:
    for name in ("size", "anchors", "thresholds"):
        if getattr(first.info, name) != getattr(second.info, name):
            return False
    return bool(onnx.load(first.path).graph == onnx.load(second.path).graph)


def _check_latency_gain(result: GateResult, champion_ms: float, challenger_ms: float) -> None:
    if challenger_ms <= min(MAX_LATENCY_RATIO * champion_ms, champion_ms - MIN_LATENCY_GAIN_MS):
        result.notes.append(f"It is faster: {challenger_ms:.1f} ms a frame against {champion_ms:.1f}.")
        result.has_gain = True


def _check_test_split(
    result: GateResult,
    champion: Detector,
    challenger: Detector,
    former_champions: Mapping[str, Path],
    test: Sequence[Sample],
    settings: GateSettings,
    cache: FeatureCache,
) -> None:
    """Compare with the champion on all held-out images and on each source, then with the best former champion."""
    held_out = list(compress(test, find_held_out_samples(test, challenger.path, champion.path)))
    excluded = f"; {len(test) - len(held_out)} more were left out, as one of the models trained on them"
    result.notes.append(f"{len(held_out)} test images are held out{excluded if len(held_out) < len(test) else ''}.")
    if not held_out:
        return

    def compare_scores(old: _Scores, mask: BoolArray, scope: str, comparison_count: int = 1) -> list[MetricCheck]:
        selections = (old.select_images(mask), challenger_scores.select_images(mask))
        old_estimates, new_estimates = (estimate_metrics(item.matches, item.flags) for item in selections)
        return compare_estimates(old_estimates, new_estimates, settings, scope, comparison_count)

    champion_scores, challenger_scores = (_score_model(item, held_out, cache) for item in (champion, challenger))
    result.add_checks(compare_scores(champion_scores, np.ones(len(held_out), bool), ""))
    sources = np.array([sample.source for sample in held_out])
    if (source_count := len(set(sources))) > 1:
        for source in np.unique(sources):
            result.add_checks(compare_scores(champion_scores, sources == source, f"on {source}", source_count))
    if best := _find_best_former_champion(former_champions, held_out, champion_scores, cache):
        description, scores, mask = best
        result.add_checks(compare_scores(scores, mask, f"against {description}"), counts_as_gain=False)


def _score_model(detector: Detector, samples: Sequence[Sample], cache: FeatureCache) -> _Scores:
    detections = detect_samples(detector, samples)
    head = detector.verifier.head if detector.verifier else None
    flags = []
    for sample, image_detections in zip(samples, detections, strict=True):
        reported = drop_unannotated(sample, image_detections).filter_by_thresholds(detector.info.thresholds)
        flags.append(cache.accepts_any_box(head, sample.image, reported.boxes))
    return _Scores(match_detections(samples, detections), np.array(flags, bool))


def _find_best_former_champion(
    former_champions: Mapping[str, Path], samples: Sequence[Sample], champion_scores: _Scores, cache: FeatureCache
) -> tuple[str, _Scores, BoolArray] | None:
    """Return the one that leads the champion most, in mAP50 and then in recall, with its scores and held-out mask."""
    positive = np.array([bool(len(sample.labels)) for sample in samples])
    best, best_lead = None, (0.0, 0)
    for description, path in former_champions.items():
        mask = find_held_out_samples(samples, path)
        scores = _score_model(Detector(path), samples, cache)
        map50, champion_map50 = (compute_mean_ap(item.matches, mask[None] * 1)[0] for item in (scores, champion_scores))
        recall_lead = int(scores.flags[mask & positive].sum()) - int(champion_scores.flags[mask & positive].sum())
        if (lead := (float(map50 - champion_map50), recall_lead)) > best_lead:
            best, best_lead = (description, scores, mask), lead
    return best


def _check_verifier(result: GateResult, champion: Detector, challenger: Detector, settings: GateSettings) -> None:
    """Compare the verifier heads on the shipped check set, which measures recall for a site without fire images."""
    if not challenger.verifier or challenger.info.verifier == champion.info.verifier:
        return

    def compute_flags(detector: Detector, features: FloatArray) -> BoolArray:
        if not detector.verifier:
            return np.ones(len(features), bool)
        return detector.verifier.head.compute_logits(features) >= detector.verifier.head.threshold

    reference = load_reference()
    old, new = (
        estimate_rates(compute_flags(item, reference.check_positives), compute_flags(item, reference.check_negatives))
        for item in (champion, challenger)
    )
    strict_settings = settings.model_copy(update={"recall": CHECK_SET_RECALL_TOLERANCE})
    result.add_checks(compare_estimates(old, new, strict_settings, "on the check set"), counts_as_gain=False)


def _get_learned_alarms(detector: Detector) -> set[str]:
    return set(detector.info.verifier.get("learned_alarms", ()))


def _check_alarms(result: GateResult, newly_learned: set[str]) -> None:
    changes: Counter[str] = Counter()
    for alarm_id, outcome in result.alarms.items():
        subject = f"{alarm_id} ({outcome['camera']})"
        is_suppressed = outcome["raised_before"] and not outcome["still_raised"]
        if outcome["firelike"] and (is_suppressed or alarm_id in newly_learned):
            result.reasons.append(f"It suppresses alarm {subject}, which is marked false but looks like a real fire.")
        elif outcome["raised_before"] == outcome["still_raised"]:
            continue
        elif outcome["verdict"] != "false":
            result.has_gain |= outcome["still_raised"]
            if is_suppressed:
                result.reasons.append(f"It misses the confirmed fire {subject}.")
        else:
            changes["regressed" if outcome["still_raised"] else "cured"] += 1
    summary = f"It cures {changes['cured']} marked false alarms and brings back {changes['regressed']}."
    if changes["regressed"] > changes["cured"]:
        result.reasons.append(summary)
    elif changes:
        result.notes.append(summary)
        result.has_gain |= changes["cured"] > changes["regressed"]


def _check_withdrawn_marks(
    result: GateResult, champion: Detector, challenger: Detector, verdicts: Sequence[Verdict]
) -> None:
    """Count it as a gain that the challenger drops a mark that the champion learned and an operator has undone."""
    marked = {verdict.id for verdict in verdicts if verdict.kind == "false"}
    if withdrawn := _get_learned_alarms(champion) - _get_learned_alarms(challenger) - marked:
        result.notes.append(f"It no longer learns from the withdrawn marks on {', '.join(sorted(withdrawn))}.")
        result.has_gain = True
