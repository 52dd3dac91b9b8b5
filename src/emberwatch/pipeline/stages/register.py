"""Score a variant's exported file on the test images, log its run to MLflow, and register it."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from emberwatch.pipeline.stage_entrypoint import WORKSPACE, stage_entrypoint
from emberwatch.registry.client import Registry
from emberwatch.registry.run_logging import Candidate, register_candidate
from emberwatch.utils.files import read_json, write_json
from emberwatch.workspace import layout
from emberwatch.workspace.config import Config
from emberwatch.workspace.data_splits import load_samples
from emberwatch.workspace.data_versioning import read_data_version
from emberwatch.workspace.git import DVC_RECORDS, commit_snapshot


@stage_entrypoint
def main(config: Config, variant_name: str) -> str:
    model_directory, report_directory = layout.MODELS / variant_name, layout.MODEL_REPORTS / variant_name
    history = read_json(report_directory / "history.json")
    candidate = Candidate(
        model=model_directory / layout.FINAL_MODEL,
        weights=model_directory / "weights.safetensors",
        started_from=layout.find_model_file(variant_name, layout.START_WEIGHTS),
        start_model=layout.find_model_file(variant_name, layout.START_MODEL),
        teacher=layout.find_model_file(variant_name, layout.TEACHER_WEIGHTS),
        started_at=time.time() - history[-1]["seconds"],  # training may have run earlier, or on a worker
        params=config.dump_sections("split", "train", "emphasis", "export", "verifier", "plumes"),
        metrics=_collect_metrics(config, variant_name),
        history=history,
        data_version=read_data_version(WORKSPACE),
        artifacts=[report_directory / "val", layout.DATA_REPORTS, *map(Path, (layout.PARAMS, *DVC_RECORDS))],
        commit=commit_snapshot(WORKSPACE),
    )
    registry = Registry(config.registry, WORKSPACE, layout.is_demo(WORKSPACE))
    result = register_candidate(registry, candidate, load_samples(WORKSPACE, "train"), load_samples(WORKSPACE, "test"))
    write_json(layout.REGISTERED / f"{variant_name}.json", asdict(result))
    if result.map50 is None:
        return f"{result.name} version {result.version}; no test image is held out"
    return f"{result.name} version {result.version}, mAP50 {result.map50:.3f} on {result.image_count} held-out images"


def _collect_metrics(config: Config, variant_name: str) -> dict[str, Any]:
    method = "stock" if config.get_variant(variant_name).anchors == "stock" else "kmeans_pp"
    anchor_metrics = read_json(layout.ANCHORS / f"{variant_name}.json")[method]
    metrics = {f"anchors_{key}": value for key, value in anchor_metrics.items()}
    for stage in ("fuse", "export", "verifier", "plumes"):  # a later stage's values replace an earlier one's
        metrics |= read_json(layout.MODEL_REPORTS / variant_name / f"{stage}.json")
    return metrics
