"""Collect the weights that a variant's training starts from, so that it is repeated only when they change."""

import shutil
from dataclasses import asdict
from pathlib import Path

from emberwatch.errors import EmberwatchError
from emberwatch.evaluation.training_digests import write_training_digests
from emberwatch.models.variants import resolve_variant
from emberwatch.paths import SHIPPED_WEIGHTS
from emberwatch.pipeline.stage_entrypoint import stage_entrypoint
from emberwatch.runtime.detector import Detector
from emberwatch.utils.files import write_json
from emberwatch.workspace.config import Config
from emberwatch.workspace.layout import MODELS, START_MODEL, START_WEIGHTS, TEACHER_WEIGHTS


@stage_entrypoint
def main(config: Config, variant_name: str) -> str:
    model_directory = MODELS / variant_name
    variant = resolve_variant(variant_name, config.custom_variants)
    write_json(model_directory / START_WEIGHTS.with_name("variant.json"), asdict(variant))
    if config.train.teacher:
        _copy_weights(Path(config.train.teacher), model_directory / TEACHER_WEIGHTS)
    description, weights_path = resolve_start_weights(config.train.start_from, variant_name)
    if weights_path:
        _copy_weights(weights_path, model_directory / START_WEIGHTS)
        model_path = weights_path.with_suffix(START_MODEL.suffix)  # it has the thresholds and the verifier's head
        if model_path.is_file():
            shutil.copyfile(model_path, model_directory / START_MODEL)
    return f"from {description}"


def resolve_start_weights(start_from: str, variant_name: str) -> tuple[str, Path | None]:
    """Return a description of `train.start_from` and its weights file, which is None for `scratch`.

    A registered or shipped model initializes only its own variant. Others fall back to `shipped`, then to `scratch`.
    """
    if start_from.startswith(("models:/", "runs:/")):
        from emberwatch.workspace.registry_access import download_model

        model_path = download_model(start_from)
        if Detector(model_path, engine="onnxruntime").info.variant == variant_name:
            return start_from, model_path.with_suffix(START_WEIGHTS.suffix)
        start_from = "shipped"
    shipped_weights = SHIPPED_WEIGHTS.with_stem(variant_name)
    if start_from == "shipped" and shipped_weights.exists():
        return "the shipped weights", shipped_weights
    if start_from in ("shipped", "scratch"):
        return "scratch", None
    return start_from, Path(start_from)


def _copy_weights(source: Path, target: Path) -> None:
    """Copy the weights and the digests of their training images, which the gate excludes from its test set."""
    if not source.is_file():
        raise EmberwatchError(f"The weights file {source} does not exist. Check train.start_from and train.teacher.")
    shutil.copyfile(source, target)
    write_training_digests(target, [], source)
