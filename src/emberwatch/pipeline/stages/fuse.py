"""Fold RepVGG branches and batch norms into plain convolutions, and check that the outputs are unchanged."""

from emberwatch.export.fusion import fuse_file
from emberwatch.models.complexity import compute_complexity
from emberwatch.pipeline.stage_entrypoint import WORKSPACE, stage_entrypoint
from emberwatch.utils.files import write_json
from emberwatch.workspace.config import Config
from emberwatch.workspace.data_splits import load_samples
from emberwatch.workspace.layout import MODEL_REPORTS, MODELS


@stage_entrypoint
def main(config: Config, variant_name: str) -> str:
    model_directory = MODELS / variant_name
    metrics = fuse_file(
        model_directory / "weights.safetensors", model_directory / "fused.safetensors", load_samples(WORKSPACE, "val")
    )
    write_json(
        MODEL_REPORTS / variant_name / "fuse.json", metrics | compute_complexity(config.get_variant(variant_name))
    )
    return "outputs unchanged"
