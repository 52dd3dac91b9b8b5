"""Prometheus metrics. Requests are counted as they pass; the rest is read from the site's status at each scrape."""

from collections import Counter as Tally
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from emberwatch import CLASSES
from emberwatch.drift.status import CHANGES
from emberwatch.events.types import EVENT_TYPES
from emberwatch.service.site_status import PROBLEM_KINDS, SiteStatus

DURATION_BUCKETS_S = (0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.25, 0.5, 1, 2.5, 10)
MODEL_LABELS = ("version", "variant", "run_id", "commit", "data_version")

Samples = Iterable[tuple[dict[str, str], float]]


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("emberwatch_requests", "Responses.", ["endpoint", "status"], registry=registry)
        self.duration = Histogram(
            "emberwatch_detect_seconds",
            "Duration of detection requests.",
            buckets=DURATION_BUCKETS_S,
            registry=registry,
        )
        self.detections = Counter("emberwatch_detections", "Boxes in responses.", ["label"], registry=registry)
        for label in CLASSES:
            self.detections.labels(label)

    def render_text(self, status: SiteStatus, event_counts: Mapping[str, int], pending_count: int) -> bytes:
        events = CounterMetricFamily("emberwatch_events", "Events of all cameras.", labels=["event"])
        for event_type in EVENT_TYPES:
            events.add_metric([event_type], event_counts.get(event_type, 0))
        families = [
            events,
            _create_scalar("requests_pending", "Images queued or being analysed.", pending_count),
            *_collect_site_gauges(status),
            *_collect_receiver_gauges(status),
            *_collect_camera_gauges(status["cameras"]),
        ]
        return generate_latest(self._registry) + generate_latest(_StaticCollector(families))


@dataclass
class _StaticCollector:
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


def _create_gauge(name: str, description: str, samples: Samples) -> Metric:
    family = GaugeMetricFamily(f"emberwatch_{name}", description)
    for labels, value in samples:
        family.add_sample(family.name, labels, value)
    return family


def _create_scalar(name: str, description: str, value: float) -> Metric:
    return _create_gauge(name, description, [({}, value)])


def _collect_site_gauges(status: SiteStatus) -> Iterator[Metric]:
    model, load = status["model"], status["load"]
    yield _create_gauge("model_info", "The model in use.", [({name: model[name] for name in MODEL_LABELS}, 1)])
    yield _create_scalar("model_load_failed", "1 while the model's file cannot be used.", model["error"] is not None)
    yield _create_scalar("frames_to_label", "Frames queued for `emberwatch label push`.", status["frames_to_label"])
    yield _create_scalar("overloaded", "1 while cameras wait too long between analyses.", load["is_overloaded"])
    yield _create_scalar("analysis_utilization", "Busy fraction of the analysis threads.", load["utilization"])
    yield _create_scalar("analysis_wait_seconds", "Longest wait of a camera between analyses.", load["max_wait_s"])
    yield _create_scalar("cameras_reduced", "Quiet cameras analysed at a reduced rate.", load["reduced_camera_count"])
    unacknowledged_count = sum(not alarm["acknowledged_at"] for alarm in status["alarms"])
    unacknowledged_count += status["omitted_alarms"]
    yield _create_scalar("alarms_unacknowledged", "Alarms that nobody has acknowledged.", unacknowledged_count)
    problem_counts = Tally(problem["kind"] for problem in status["problems"])
    problems = [({"kind": kind}, problem_counts[kind]) for kind in PROBLEM_KINDS]
    yield _create_gauge("problems", "Current conditions that can cost an alarm.", problems)


def _collect_receiver_gauges(status: SiteStatus) -> Iterator[Metric]:
    """Label by key as well as by name, since two receivers can have the same name."""
    receivers = [({"receiver": row["name"], "id": row["receiver"]}, row) for row in status["receivers"]]
    yield _create_scalar("receivers", "Configured receivers.", len(receivers))
    yield _create_gauge("receiver_up", "0 while delivery fails.", ((labels, row["ok"]) for labels, row in receivers))
    pending_counts = ((labels, row["pending"]) for labels, row in receivers)
    yield _create_gauge("receiver_pending_events", "Events not yet delivered.", pending_counts)


def _collect_camera_gauges(cameras: list[dict[str, Any]]) -> Iterator[Metric]:
    gauges = {
        "alarm": "1 while an alarm is open and not marked false, also when the camera is offline.",
        "offline": "1 while the camera is unreachable or frozen.",
        "snoozed": "1 while the camera is snoozed.",
        "last_frame_timestamp_seconds": "Time of the last stored frame.",
        "drift": "1 while the view differs from its baseline.",
        "unfamiliar": "1 while the view is unlike the training images.",
        "drift_strength": "The size of each kind of drift: 1 is the threshold, 0 is absent.",
    }
    families = {name: _create_gauge(f"camera_{name}", description, []) for name, description in gauges.items()}
    for camera in cameras:
        for name, labels, value in _iterate_camera_samples(camera):
            families[name].add_sample(families[name].name, {"camera": camera["camera"], **labels}, value)
    yield from families.values()


def _iterate_camera_samples(camera: dict[str, Any]) -> Iterator[tuple[str, dict[str, str], float]]:
    yield "alarm", {}, camera["open_alarms"] > 0
    yield "offline", {}, camera["state"] == "offline"
    yield "snoozed", {}, camera["snoozed_until"] is not None
    if camera["seen_at"]:
        yield "last_frame_timestamp_seconds", {}, datetime.fromisoformat(camera["seen_at"]).timestamp()
    if drift := camera["drift"]:
        yield "drift", {}, drift["drift"]
        yield "unfamiliar", {}, bool(drift["unfamiliar"])
        for kind in CHANGES:
            yield "drift_strength", {"kind": kind}, drift["changes"].get(kind, 0)
