"""Logging of a trained model to MLflow: one run, and one version of the registered model."""

import json
import math
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param

from emberwatch.evaluation import match_storage
from emberwatch.evaluation.inference import detect_samples, measure_latency_ms
from emberwatch.evaluation.metrics.average_precision import BoolArray, match_detections
from emberwatch.evaluation.reports.writer import write_report
from emberwatch.evaluation.training_digests import find_held_out_samples, write_training_digests
from emberwatch.export.metadata import write_metadata
from emberwatch.registry.artifacts import (
    MODEL_ARTIFACT_DIRECTORY,
    MODEL_FILE_NAME,
    REPORT_ARTIFACT_DIRECTORY,
    START_ARTIFACT_DIRECTORY,
    WEIGHTS_SUFFIX,
    copy_weights,
)
from emberwatch.registry.champion import PARENT_RUN_TAG
from emberwatch.registry.client import ModelVersion, Registry, translate_errors
from emberwatch.registry.pyfunc import write_mlflow_model
from emberwatch.runtime.detections import Detections
from emberwatch.runtime.detector import Detector
from emberwatch.sample import Sample
from emberwatch.utils.files import hash_bytes, hash_file

TEST_METRIC_PREFIX = "test_"


@dataclass(frozen=True)
class Candidate:
    """An exported model and how it was made."""

    model: Path
    weights: Path | None
    started_from: Path | None
    """The weights that training began with; None for scratch."""
    params: Mapping[str, Any]
    metrics: Mapping[str, Any]
    history: Sequence[Mapping[str, float | None]]
    data_version: str
    artifacts: Sequence[Path] = ()
    commit: str = ""
    teacher: Path | None = None
    start_model: Path | None = None
    """The ONNX file of the starting model, which names the parent run."""
    started_at: float | None = None
    """The Unix time at which training began."""


@dataclass(frozen=True)
class RegistrationResult:
    """Field names are the keys of `build/registered/*.json`."""

    name: str
    version: str
    run_id: str
    file_version: str
    """The model's `Detector.version`."""
    map50: float | None
    image_count: int = 0
    """The number of held-out test images behind `map50`."""


@translate_errors()
def register_candidate(
    registry: Registry, candidate: Candidate, train: Sequence[Sample], test: Sequence[Sample]
) -> RegistrationResult:
    """Log and register `candidate`. The same file with the same data and test set is registered only once."""
    registry.ensure_experiment()
    test, test_set = identify_test_set(test)
    source = f"{hash_file(candidate.model)}-{candidate.data_version}-{test_set}"
    existing = (item for item in registry.list_versions() if item.tags.get("source") == source)
    version = next(existing, None) or _create_version(registry, candidate, train, test, test_set, source)
    metrics = registry.client.get_run(version.run_id).data.metrics
    map50, image_count = metrics.get(f"{TEST_METRIC_PREFIX}map50"), int(metrics.get(f"{TEST_METRIC_PREFIX}images", 0))
    file_version = version.tags["file_version"]
    return RegistrationResult(registry.name, version.version, version.run_id, file_version, map50, image_count)


@translate_errors()
def log_results(
    registry: Registry,
    name: str,
    detections: Mapping[Sample, Detections],
    thresholds: dict[str, float],
    metrics: Mapping[str, float],
) -> str:
    """Log a run without a model version, so that any detector can be compared, and return its id."""
    samples, test_set = identify_test_set(list(detections))
    with _start_run(registry, {"variant": name, "test_set": test_set}) as (run_id, directory):
        ordered_detections, mask = [detections[sample] for sample in samples], np.ones(len(samples), bool)
        scores = _write_test_report(samples, ordered_detections, mask, thresholds, directory)
        _log_values(registry, run_id, {}, scores | dict(metrics))
    return run_id


def identify_test_set(samples: Sequence[Sample]) -> tuple[list[Sample], str]:
    """Return `samples` in a fixed order, and a digest that is equal only for the same images with the same labels."""
    keys = {}
    for sample in samples:
        rows = np.column_stack([sample.labels, np.rint(sample.boxes)]).astype(int).tolist()
        keys[sample] = f"{hash_file(sample.image)}{sorted(rows)}{'' if all(sample.annotated) else sample.annotated}"
    return sorted(samples, key=keys.__getitem__), hash_bytes("".join(sorted(keys.values())).encode())


def _create_version(
    registry: Registry,
    candidate: Candidate,
    train: Sequence[Sample],
    test: Sequence[Sample],
    test_set: str,
    source: str,
) -> ModelVersion:
    variant = Detector(candidate.model, engine="onnxruntime").info.variant
    tags = {"variant": variant, "data_version": candidate.data_version, "commit": candidate.commit}
    if candidate.start_model:
        tags[PARENT_RUN_TAG] = Detector(candidate.start_model, engine="onnxruntime").info.run_id
    with _start_run(registry, tags | {"test_set": test_set}, candidate.started_at) as (run_id, directory):
        detector = Detector(_pack_model(candidate, train, run_id, directory / MODEL_ARTIFACT_DIRECTORY))
        _log_training(registry, run_id, candidate, directory)
        held_out = find_held_out_samples(test, detector.path)
        scores = _write_test_report(test, detect_samples(detector, test), held_out, detector.info.thresholds, directory)
        costs = {"latency_ms": measure_latency_ms(detector, test), "size_mb": detector.path.stat().st_size / 1e6}
        _log_values(registry, run_id, {}, scores | costs)
    tags |= {"source": source, "file_version": detector.version}
    location = f"{registry.client.get_run(run_id).info.artifact_uri}/{MODEL_ARTIFACT_DIRECTORY}"
    number = str(registry.client.create_model_version(registry.name, location, run_id, tags).version)
    registry.client.update_run(run_id, name=f"{variant} v{number}")
    return registry.get_version(number)


@contextmanager
def _start_run(registry: Registry, tags: dict[str, str], started_at: float | None = None) -> Iterator[tuple[str, Path]]:
    """Yield the id of a new run, and a directory whose content becomes its artifacts."""
    tags = tags | {"emberwatch": metadata.version("emberwatch")}
    if tags.get("commit"):
        tags["mlflow.source.git.commit"] = tags["commit"]
    start_time_ms = round(1000 * (started_at or time.time()))
    run_id = registry.client.create_run(registry.ensure_experiment(), start_time_ms, tags).info.run_id
    status = "FAILED"
    try:
        registry.client.update_run(run_id, name=f"{tags['variant']} {run_id[:6]}")
        _log_datasets(registry, run_id, tags)
        with tempfile.TemporaryDirectory() as directory:
            yield run_id, Path(directory)
            registry.client.log_artifacts(run_id, directory)
        status = "FINISHED"
    finally:
        registry.client.set_terminated(run_id, status)


def _log_datasets(registry: Registry, run_id: str, tags: Mapping[str, str]) -> None:
    digests = {("data", "training"): tags.get("data_version"), ("test", "evaluation"): tags["test_set"]}
    inputs = [
        DatasetInput(
            Dataset(name, digest[:36], "local", json.dumps({"uri": "data"})), [InputTag("mlflow.data.context", use)]
        )
        for (name, use), digest in digests.items()
        if digest
    ]
    registry.client.log_inputs(run_id, inputs)


def _pack_model(candidate: Candidate, train: Sequence[Sample], run_id: str, directory: Path) -> Path:
    """Write the MLflow model: the ONNX file with its lineage in the metadata, its weights and its training digests."""
    directory.mkdir()
    model = directory / MODEL_FILE_NAME
    write_metadata(candidate.model, model, run_id=run_id, commit=candidate.commit, data_version=candidate.data_version)
    if candidate.weights:
        shutil.copyfile(candidate.weights, model.with_suffix(WEIGHTS_SUFFIX))
    ancestors = (candidate.started_from, candidate.start_model, candidate.teacher)
    write_training_digests(model, [sample.image for sample in train], *ancestors)
    write_mlflow_model(model, run_id)
    return model


def _log_training(registry: Registry, run_id: str, candidate: Candidate, directory: Path) -> None:
    results = _flatten_mapping(candidate.metrics)
    numbers = {key: value for key, value in results.items() if isinstance(value, int | float)}
    strings = {key: value for key, value in results.items() if isinstance(value, str)}
    _log_values(registry, run_id, _flatten_mapping(candidate.params) | strings, numbers, candidate.history)
    for path in candidate.artifacts:
        if path.is_dir():
            registry.client.log_artifacts(run_id, str(path), f"pipeline/{path.name}")
        else:
            registry.client.log_artifact(run_id, str(path), "pipeline")
    if candidate.started_from:
        start_model = directory / START_ARTIFACT_DIRECTORY / MODEL_FILE_NAME
        copy_weights(candidate.started_from, start_model)
        if candidate.start_model:
            shutil.copyfile(candidate.start_model, start_model)
    packages = sorted({f"{package.name}=={package.version}\n" for package in metadata.distributions()})
    (directory / "packages.txt").write_text("".join(packages))


def _write_test_report(
    samples: Sequence[Sample],
    detections: Sequence[Detections],
    held_out: BoolArray,
    thresholds: dict[str, float],
    directory: Path,
) -> dict[str, float]:
    """Store the matches of all `samples`, and return the metrics of the report on those in the mask `held_out`."""
    report_directory = directory / REPORT_ARTIFACT_DIRECTORY
    report_directory.mkdir()
    match_storage.write_matches(match_detections(samples, detections), report_directory / match_storage.FILE_NAME)
    metrics = {"trained_on": float((~held_out).sum())} | {f"threshold_{k}": v for k, v in thresholds.items()}
    if held_out.any():
        selected_samples, selected_detections = list(compress(samples, held_out)), list(compress(detections, held_out))
        metrics |= write_report(selected_samples, selected_detections, thresholds, report_directory)
    return {TEST_METRIC_PREFIX + name: value for name, value in metrics.items()}


def _log_values(
    registry: Registry,
    run_id: str,
    params: Mapping[str, Any],
    metrics: Mapping[str, float],
    history: Sequence[Mapping[str, float | None]] = (),
) -> None:
    points = [(name, value, 0) for name, value in metrics.items()]
    for step, row in enumerate(history, start=1):
        points += [(f"epoch_{key}", value, step) for key, value in row.items() if key != "epoch" and value is not None]
    timestamp_ms = round(time.time() * 1000)
    batch = [Metric(name, float(value), timestamp_ms, step) for name, value, step in points if math.isfinite(value)]
    registry.client.log_batch(run_id, batch, [Param(name, str(value)) for name, value in params.items()])


def _flatten_mapping(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        flat |= _flatten_mapping(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat
