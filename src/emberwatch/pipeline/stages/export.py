"""Export a variant to ONNX, as INT8 where that costs little, with its thresholds calibrated."""

from emberwatch.export.exporter import export_model
from emberwatch.pipeline.stage_entrypoint import WORKSPACE, stage_entrypoint
from emberwatch.utils.files import write_json
from emberwatch.workspace.config import Config
from emberwatch.workspace.data_splits import load_samples
from emberwatch.workspace.layout import MODEL_REPORTS, MODELS


@stage_entrypoint
def main(config: Config, variant_name: str) -> str:
    train, val = load_samples(WORKSPACE, "train"), load_samples(WORKSPACE, "val")
    # The data version is stamped at registration, so that a new test image exports nothing again.
    metrics = export_model(
        MODELS / variant_name / "fused.safetensors", MODELS / variant_name / "model.onnx", train, val, config.export, ""
    )
    write_json(MODEL_REPORTS / variant_name / "export.json", metrics)
    return "{precision}, {size_mb:.1f} MB, {latency_ms:.1f} ms a frame".format(**metrics)
