"""Score a variant's checkpoint on the validation images."""

from emberwatch.evaluation.calibration import calibrate_thresholds
from emberwatch.evaluation.reports.writer import write_report
from emberwatch.models.serialization import load_network
from emberwatch.pipeline.stage_entrypoint import WORKSPACE, stage_entrypoint
from emberwatch.training.torch_engine import predict_samples
from emberwatch.workspace.config import Config
from emberwatch.workspace.data_splits import load_samples
from emberwatch.workspace.layout import MODEL_REPORTS, MODELS


@stage_entrypoint
def main(_: Config, variant_name: str) -> str:
    samples = load_samples(WORKSPACE, "val")
    detections = predict_samples(load_network(MODELS / variant_name / "weights.safetensors"), samples)
    metrics = write_report(
        samples, detections, calibrate_thresholds(samples, detections), MODEL_REPORTS / variant_name / "val"
    )
    return f"mAP50 {metrics.get('map50', 0):.3f} on {len(samples)} validation images"
