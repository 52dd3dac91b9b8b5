"""Paired comparisons of one metric between two models."""

from dataclasses import dataclass

from emberwatch.boxes import FloatArray
from emberwatch.evaluation.metrics.average_precision import BoolArray, Matches, compute_mean_ap
from emberwatch.evaluation.metrics.bootstrap import compute_confidence_interval, resample_map50, resample_sums
from emberwatch.evaluation.metrics.image_level import find_positive_images
from emberwatch.registry.settings import GateSettings, MetricTolerance

TITLES = {"map50": "mAP50", "recall": "Recall per image", "false_alarms": "The false-alarm rate"}
GAIN_VERDICT = "really better"
NEGLIGIBLE_IMAGE_COUNT = 2
"""A change in so few images never exceeds `limit`, whatever fraction of a small set they are."""


@dataclass(frozen=True)
class MetricCheck:
    """Field names are keys of `decision.json`. `low` and `high` bound `loss`, which is negative for a gain."""

    measure: str
    champion: float
    challenger: float
    loss: float
    low: float
    high: float
    verdict: str
    passed: bool
    images: int = 0
    scope: str = ""
    """The source or the earlier model that the check is about. Empty for the champion on all held-out images."""

    def __str__(self) -> str:
        title = " ".join(filter(None, (TITLES[self.measure], self.scope)))
        return f"{title} goes from {self.champion:.3f} to {self.challenger:.3f}: {self.verdict}."


@dataclass(frozen=True, eq=False)
class BootstrapEstimate:
    value: float
    resampled: FloatArray
    image_count: int
    """The number of images that carry evidence: the negatives for false alarms, else the positives."""


def estimate_rates(positive_flags: BoolArray, negative_flags: BoolArray) -> dict[str, BootstrapEstimate]:
    """Estimate recall and the false-alarm rate from the flags of the positive and the negative images."""
    return {
        name: BootstrapEstimate(float(flags.mean()), resample_sums(flags) / len(flags), len(flags))
        for name, flags in (("recall", positive_flags), ("false_alarms", negative_flags))
        if len(flags)
    }


def estimate_metrics(matches: dict[str, Matches], flags: BoolArray) -> dict[str, BootstrapEstimate]:
    """Estimate each metric that the images define. `flags` marks the images that the model reports."""
    positive = find_positive_images(matches)
    estimates = {}
    if positive.any():
        map50 = float(compute_mean_ap(matches)[0])
        estimates["map50"] = BootstrapEstimate(map50, resample_map50(matches), int(positive.sum()))
    return estimates | estimate_rates(flags[positive], flags[~positive])


def compare_estimates(
    champion: dict[str, BootstrapEstimate],
    challenger: dict[str, BootstrapEstimate],
    settings: GateSettings,
    scope: str = "",
    comparison_count: int = 1,
) -> list[MetricCheck]:
    """Check each metric. The significance level is divided by `comparison_count` (Bonferroni's correction)."""
    checks = []
    for name, old in champion.items():
        new, sign = challenger[name], -1 if name == "false_alarms" else 1
        loss = sign * (old.value - new.value)
        tail = (1 - settings.confidence) / comparison_count
        low, high = compute_confidence_interval(sign * (old.resampled - new.resampled), tail)
        min_count = settings.min_negatives if name == "false_alarms" else settings.min_images
        verdict, passed = _select_verdict(loss, low, high, getattr(settings, name), old.image_count, min_count)
        checks.append(MetricCheck(name, old.value, new.value, loss, low, high, verdict, passed, old.image_count, scope))
    return checks


def _select_verdict(
    loss: float, low: float, high: float, tolerance: MetricTolerance, image_count: int, min_count: int
) -> tuple[str, bool]:
    is_large = round(loss - NEGLIGIBLE_IMAGE_COUNT / image_count, 9) > 0
    if low > tolerance.tolerated and (is_large or image_count >= min_count):
        return f"really worse, by {100 * low:.1f} points or more, where {100 * tolerance.tolerated:g} may pass", False
    if is_large and round(loss - tolerance.limit, 9) > 0:
        return f"worse by over {100 * tolerance.limit:g} points, too much to put down to chance", False
    if image_count < min_count:
        return f"cannot tell from {image_count} images", True
    if low > 0:
        return "slightly worse, within what the gate tolerates", True
    return (GAIN_VERDICT if high < 0 else "no difference beyond chance"), True
