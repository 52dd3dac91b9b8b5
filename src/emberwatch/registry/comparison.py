"""Comparison of runs on the same held-out images: accuracy with its uncertainty, and cost."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from mlflow.entities import Run

from emberwatch import CLASSES
from emberwatch.boxes import FloatArray
from emberwatch.errors import EmberwatchError
from emberwatch.evaluation import match_storage
from emberwatch.evaluation.evaluator import measure_costs
from emberwatch.evaluation.inference import detect_samples
from emberwatch.evaluation.metrics.average_precision import Matches, match_detections
from emberwatch.evaluation.metrics.bootstrap import compute_confidence_interval, resample_map50
from emberwatch.evaluation.metrics.summary import summarize_matches
from emberwatch.evaluation.training_digests import find_held_out_samples
from emberwatch.paths import SHIPPED_MODEL
from emberwatch.registry.artifacts import REPORT_ARTIFACT_DIRECTORY, download_artifacts, get_champion_file
from emberwatch.registry.client import Registry, translate_errors
from emberwatch.registry.run_logging import TEST_METRIC_PREFIX, identify_test_set
from emberwatch.runtime.detector import Detector
from emberwatch.sample import Sample
from emberwatch.utils.files import hash_file

SHIPPED_NAME = "shipped"
SCORES = ("images", "map50", "map50_95", "image_recall", "false_alarm_rate", "false_alarm_rate_at_95_recall")
COSTS = ("params", "gflops", "size_mb", "latency_ms")


@dataclass(frozen=True)
class RunComparison:
    rows: list[dict[str, Any]]
    """The lines of `compare --json`, best first."""
    excluded_names: list[str]
    """The runs without a model that were scored on other images or labels."""
    trained_image_count: int
    """The number of test images that were left out because a compared model trained on them."""


@dataclass(frozen=True, eq=False)
class _Entry:
    name: str
    variant: str
    thresholds: dict[str, float]
    costs: dict[str, float] = field(default_factory=dict)
    version: str | None = None
    run_id: str | None = None
    test_set: str | None = None
    model: Path | None = None


@translate_errors()
def compare_runs(registry: Registry, requested: Sequence[str] = (), test: Sequence[Sample] = ()) -> RunComparison:
    """Compare the runs with the `requested` variants or version numbers, by default all and the shipped model.

    Models are rescored on `test` where needed. Without `test`, or if the newest run has no model and was scored on
    other images, only the runs that share the newest one's test set are compared.
    """
    entries = _select_entries(registry, requested)
    samples, test_set = identify_test_set(test)
    if not samples or (not entries[0].model and entries[0].test_set != test_set):
        samples, test_set = [], entries[0].test_set or ""
    if samples and not registry.demo and (not requested or SHIPPED_NAME in requested):
        shipped = Detector(SHIPPED_MODEL)
        costs = measure_costs(shipped, samples)
        entries.append(_Entry(SHIPPED_NAME, shipped.info.variant, shipped.info.thresholds, costs, model=SHIPPED_MODEL))
    comparable = [entry for entry in entries if entry.test_set == test_set or (samples and entry.model)]
    matches = {entry: _load_matches(registry, entry, samples, test_set) for entry in comparable}
    held_out = np.ones(len(matches[comparable[0]][CLASSES[0]].labelled), bool)
    if samples:
        held_out = find_held_out_samples(samples, *(entry.model for entry in comparable))
    if not held_out.any():
        raise EmberwatchError("No test image is held out from all of these runs. Name fewer runs, or add test images.")
    for entry, entry_matches in matches.items():
        matches[entry] = {name: item.select_images(held_out) for name, item in entry_matches.items()}
    excluded_names = [entry.name for entry in entries if entry not in comparable]
    return RunComparison(_build_rows(registry, matches), excluded_names, int((~held_out).sum()))


def _select_entries(registry: Registry, requested: Sequence[str]) -> list[_Entry]:
    """Return the finished runs that `requested` names, newest first."""
    numbers = {version.run_id: version.version for version in registry.list_versions()}
    runs = [run for run in registry.list_finished_runs() if "test_set" in run.data.tags]
    keys = {run: {run.data.tags["variant"], numbers.get(run.info.run_id)} for run in runs}
    if not keys:
        raise EmberwatchError("There are no runs to compare yet. Make some with `emberwatch run`.")
    selected = [run for run in runs if not requested or keys[run].intersection(requested)]
    unknown = set(requested).difference([SHIPPED_NAME] if selected else [], *keys.values())
    if unknown:
        variants = ", ".join(sorted({run.data.tags["variant"] for run in runs}))
        raise EmberwatchError(
            f"No run is called {', '.join(sorted(unknown))}. Name a version number, or one of {variants}."
        )
    return [_read_entry(registry, run, numbers.get(run.info.run_id)) for run in selected]


def _read_entry(registry: Registry, run: Run, number: str | None) -> _Entry:
    run_id, tags, metrics = run.info.run_id, run.data.tags, run.data.metrics
    return _Entry(
        name=f"{tags['variant']} {f'v{number}' if number else run_id[:6]}",
        variant=tags["variant"],
        thresholds={name: metrics[f"{TEST_METRIC_PREFIX}threshold_{name}"] for name in CLASSES},
        costs=metrics,
        version=number,
        run_id=run_id,
        test_set=tags["test_set"],
        model=download_artifacts(registry, run_id) if number else None,
    )


def _load_matches(registry: Registry, entry: _Entry, samples: Sequence[Sample], test_set: str) -> dict[str, Matches]:
    if entry.model and entry.test_set != test_set:
        return match_detections(samples, detect_samples(Detector(entry.model), samples))
    with tempfile.TemporaryDirectory() as directory:
        artifact = f"{REPORT_ARTIFACT_DIRECTORY}/{match_storage.FILE_NAME}"
        return match_storage.read_matches(
            Path(registry.client.download_artifacts(entry.run_id or "", artifact, directory))
        )


def _build_rows(registry: Registry, matches: dict[_Entry, dict[str, Matches]]) -> list[dict[str, Any]]:
    if not len(next(iter(matches.values()))[CLASSES[0]].labelled):
        raise EmberwatchError("There are no test images to compare on. Add some with `emberwatch data add`.")
    champion = get_champion_file(registry)
    champion_digest = hash_file(champion) if champion else None
    resampled = {entry.name: resample_map50(entry_matches) for entry, entry_matches in matches.items()}
    rows = []
    for entry, entry_matches in matches.items():
        scores = summarize_matches(entry_matches, entry.thresholds)
        row: dict[str, Any] = {"name": entry.name, "variant": entry.variant, "version": entry.version}
        row |= {"run_id": entry.run_id, "champion": bool(entry.model and hash_file(entry.model) == champion_digest)}
        row |= {key: scores.get(key) for key in SCORES} | {key: entry.costs.get(key) for key in COSTS}
        rows.append(row | _compute_uncertainty(entry.name, resampled))
    return sorted(rows, key=lambda row: -row["map50"])


def _compute_uncertainty(name: str, resampled: dict[str, FloatArray]) -> dict[str, object]:
    """Return the intervals of the run `name`. Two runs differ if the interval of their difference excludes zero."""
    differences = {
        other: compute_confidence_interval(resampled[name] - resampled[other]) for other in resampled if other != name
    }
    return {
        "map50_interval": compute_confidence_interval(resampled[name]),
        "map50_differences": differences,
        "cannot_be_told_from": [other for other, (low, high) in differences.items() if low <= 0 <= high],
    }
