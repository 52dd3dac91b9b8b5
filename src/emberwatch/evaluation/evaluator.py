"""The result of `emberwatch evaluate` for one detector, as a JSON-serializable record."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from emberwatch.evaluation.corruptions import evaluate_weather
from emberwatch.evaluation.inference import measure_latency_ms
from emberwatch.evaluation.metrics.average_precision import match_detections
from emberwatch.evaluation.metrics.bootstrap import compute_confidence_interval, resample_map50
from emberwatch.evaluation.metrics.slices import SliceResult, evaluate_slices
from emberwatch.evaluation.metrics.summary import summarize_matches
from emberwatch.runtime.detections import Detections
from emberwatch.runtime.detector import Detector
from emberwatch.sample import Sample


@dataclass(frozen=True)
class EvaluationResult:
    metrics: dict[str, float]
    map50_interval: tuple[float, float]
    slices: list[SliceResult]
    costs: dict[str, float] = field(default_factory=dict)
    """`latency_ms` and `size_mb`. Empty for a predictions file."""

    def to_dict(self) -> dict[str, object]:
        return {**self.metrics, "map50_interval": self.map50_interval, "parts": self.slices, **self.costs}


def evaluate_detections(
    samples: Sequence[Sample],
    detections: Sequence[Detections],
    thresholds: dict[str, float],
    detector: Detector | None = None,
    weather: bool = False,
) -> EvaluationResult:
    """Score `detections`. A `detector` is also timed and, with `weather`, run under each simulated condition."""
    matches = match_detections(samples, detections)
    slices = evaluate_slices(samples, matches, thresholds)
    if detector and weather:
        slices += evaluate_weather(detector, samples, thresholds)
    interval = compute_confidence_interval(resample_map50(matches))
    costs = measure_costs(detector, samples) if detector else {}
    return EvaluationResult(summarize_matches(matches, thresholds), interval, slices, costs)


def measure_costs(detector: Detector, samples: Sequence[Sample]) -> dict[str, float]:
    return {"latency_ms": measure_latency_ms(detector, samples), "size_mb": detector.path.stat().st_size / 1e6}
