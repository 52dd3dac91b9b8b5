"""Fit the verifier's head for a variant's exported model, and store it in a copy of the ONNX file."""

from emberwatch.adaptation.features import FEATURE_CACHE_FILE
from emberwatch.adaptation.verifier_stage import attach_verifier
from emberwatch.data.verdicts import read_verdicts
from emberwatch.pipeline.stage_entrypoint import WORKSPACE, stage_entrypoint
from emberwatch.utils.files import write_json
from emberwatch.workspace.config import Config
from emberwatch.workspace.data_splits import load_samples
from emberwatch.workspace.layout import DATA, MODEL_REPORTS, MODELS, START_MODEL, VERIFIED_MODEL, find_model_file


@stage_entrypoint
def main(config: Config, variant_name: str) -> str:
    model_directory = MODELS / variant_name
    train_samples = load_samples(WORKSPACE, "train")
    scratch_head = None
    if config.verifier.scratch_candidates:
        from emberwatch.adaptation.scratch_head import train_scratch_head

        weights = model_directory / "weights.safetensors"
        scratch_head = train_scratch_head(weights, train_samples, config.train, config.verifier)
    metrics = attach_verifier(
        model_directory / "model.onnx",
        model_directory / VERIFIED_MODEL,
        find_model_file(variant_name, START_MODEL),
        train_samples,
        load_samples(WORKSPACE, "val"),
        read_verdicts(DATA),
        config.verifier,
        FEATURE_CACHE_FILE,
        scratch_head,
    )
    write_json(MODEL_REPORTS / variant_name / "verifier.json", metrics)
    return str(model_directory / VERIFIED_MODEL)
