"""Export of fused weights to a model file: parity checks, scoring, calibration and metadata."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from emberwatch.drift.novelty import build_reference
from emberwatch.evaluation.calibration import calibrate_thresholds
from emberwatch.evaluation.inference import detect_samples, measure_latency_ms
from emberwatch.evaluation.metrics.average_precision import compute_map50
from emberwatch.export.gptq import apply_gptq_rounding
from emberwatch.export.metadata import write_metadata, write_model
from emberwatch.export.onnx_export import export_onnx
from emberwatch.export.parity import check_parity, generate_padded_images, measure_max_errors
from emberwatch.export.quantization import quantize_detector
from emberwatch.export.settings import ExportSettings
from emberwatch.models.serialization import load_network
from emberwatch.runtime.detector import Detector
from emberwatch.runtime.engines import ENGINES, list_available_engines
from emberwatch.sample import Sample
from emberwatch.training.torch_engine import TorchEngine

INT8_TOLERANCE = 0.35
"""Rounding moves single scores by a tenth or two. More means a broken graph, which a small validation set can hide."""


def export_model(
    fused: Path,
    model: Path,
    train: Sequence[Sample],
    val: Sequence[Sample],
    settings: ExportSettings,
    data_version: str,
) -> dict[str, Any]:
    """Write `model` in INT8, or in float where INT8 costs too much, and return the figures behind that choice."""
    network = load_network(fused).fuse()
    val, info = val or train, replace(network.get_model_info(), data_version=data_version)
    graphs = {"float": export_onnx(network)}
    if settings.int8:
        padded_images = list(generate_padded_images(train, info, settings.calibration_images))
        graphs["int8"] = quantize_detector(export_onnx(apply_gptq_rounding(network, padded_images)), padded_images)
    with tempfile.TemporaryDirectory() as directory:
        files = {precision: Path(directory, f"{precision}.onnx") for precision in graphs}
        report: dict[str, Any] = {}
        detections = {}
        for precision, path in files.items():
            write_model(graphs[precision], replace(info, precision="int8" if precision == "int8" else "float32"), path)
            detections[precision] = detect_samples(Detector(path), val)
            report[f"val_map50_{precision}"] = compute_map50(val, detections[precision])
            report[f"max_error_{precision}"] = _measure_error(precision, path, TorchEngine(network), val)
        precision = "int8" if settings.int8 and _is_int8_acceptable(report, settings) else "float"
        reference = build_reference(Detector(files[precision]), [sample.image for sample in train])
        write_metadata(
            files[precision], model, thresholds=calibrate_thresholds(val, detections[precision]), reference=reference
        )
    detector = Detector(model, threads=1)
    return {
        "precision": detector.info.precision,
        "val_map50": report[f"val_map50_{precision}"],
        "size_mb": model.stat().st_size / 1e6,
        "latency_ms": measure_latency_ms(detector, val),
        **{f"threshold_{name}": value for name, value in detector.info.thresholds.items()},
        **report,
    }


def _measure_error(precision: str, path: Path, torch_engine: TorchEngine, samples: Sequence[Sample]) -> float:
    """Return the largest difference from torch in any engine. A float file that differs stops the export."""
    errors = []
    for name in list_available_engines():
        engine, padded_images = (
            ENGINES[name](path.read_bytes(), None),
            generate_padded_images(samples, torch_engine.network.get_model_info()),
        )
        if precision == "float":
            errors.append(check_parity(f"Export to {name}", torch_engine, engine, padded_images))
        else:
            errors.append(measure_max_errors(torch_engine, engine, padded_images)[0])
    return max(errors)


def _is_int8_acceptable(report: dict[str, Any], settings: ExportSettings) -> bool:
    loss = report["val_map50_float"] - report["val_map50_int8"]
    return bool(loss <= settings.max_int8_loss and report["max_error_int8"] <= INT8_TOLERANCE)
