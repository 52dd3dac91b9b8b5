"""Train a variant. After a kill it resumes from its checkpoint."""

import numpy as np

from emberwatch.data.settings import VERDICTS_SOURCE
from emberwatch.pipeline.distributed.torchrun import relaunch_with_torchrun
from emberwatch.pipeline.stage_entrypoint import WORKSPACE, stage_entrypoint
from emberwatch.training.loop import train_network
from emberwatch.training.oversampling import oversample_source
from emberwatch.utils.files import hash_bytes, read_json, write_json
from emberwatch.workspace import layout
from emberwatch.workspace.config import Config
from emberwatch.workspace.data_splits import load_samples


@stage_entrypoint
def main(config: Config, variant_name: str) -> str:
    relaunch_with_torchrun(config.scale)
    model_directory = layout.MODELS / variant_name
    start_weights = layout.find_model_file(variant_name, layout.START_WEIGHTS)
    teacher_weights = layout.find_model_file(variant_name, layout.TEACHER_WEIGHTS)
    weights_settings = {
        "start_from": str(start_weights or "scratch"),
        "teacher": str(teacher_weights) if teacher_weights else None,
    }
    samples = load_samples(WORKSPACE, "train")
    for source_name in sorted({config.emphasis.source, VERDICTS_SOURCE}):
        source_directory = layout.DATA / source_name
        samples = oversample_source(samples, source_directory, config.emphasis.share, config.emphasis.max_repeats)
    split_files = [layout.SPLITS / "train.jsonl", layout.SPLITS / "val.jsonl"]
    history = train_network(
        config.get_variant(variant_name),
        np.array(read_json(layout.ANCHORS / f"{variant_name}.json")["anchors"], np.float32),
        samples,
        load_samples(WORKSPACE, "val"),
        config.train.model_copy(update=weights_settings),
        weights=model_directory / "weights.safetensors",
        checkpoint=model_directory / "checkpoint.safetensors",
        fingerprint=hash_bytes(b"".join(path.read_bytes() for path in split_files)),
    )
    if not history:
        return ""
    # DVC plots only rows that all have the same keys, and not every epoch is validated.
    rows = [dict.fromkeys(history[-1]) | row for row in history]
    write_json(layout.MODEL_REPORTS / variant_name / "history.json", rows)
    return f"ended in epoch {len(history)}, with a loss of {history[-1]['loss']:.3f}"
