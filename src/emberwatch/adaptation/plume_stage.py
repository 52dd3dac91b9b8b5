"""The pipeline's `plumes` stage: fine-tune the plume network on a site's towers, and keep it if it is better."""

import base64
import logging
import shutil
from pathlib import Path
from typing import Any

import onnx

from emberwatch.errors import EmberwatchError
from emberwatch.export.metadata import write_metadata
from emberwatch.media.discovery import list_entries
from emberwatch.plumes.model import PlumeModel, load_plume_model
from emberwatch.plumes.sequences import list_sequences
from emberwatch.plumes.settings import PlumeSettings
from emberwatch.runtime.detector import Detector
from emberwatch.runtime.model_info import METADATA_KEY, ModelInfo
from emberwatch.runtime.verifier import Verifier

logger = logging.getLogger(__name__)


def attach_plume_network(
    model: Path, output: Path, start_model: Path | None, sequences_directory: Path, settings: PlumeSettings
) -> dict[str, float]:
    """Copy `model` to `output` with the better of `start_model`'s plume network and a new one. Return the metrics."""
    plumes = _read_plumes(start_model) if start_model else {}
    metrics: dict[str, float] = {}
    if sequences_directory.is_dir() and list_entries(sequences_directory):
        plumes, metrics = _select_network(plumes, sequences_directory, settings, Detector(model).verifier)
    if plumes:
        write_metadata(model, output, plumes=plumes)
    elif output != model:
        output.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(model, output)
    return metrics


def _select_network(
    plumes: dict[str, Any], directory: Path, settings: PlumeSettings, verifier: Verifier | None
) -> tuple[dict[str, Any], dict[str, float]]:
    # These import torch, which a site without towers does not need in this stage.
    from emberwatch.adaptation.plume_gate import compare_measurements, measure_plume_models
    from emberwatch.export.plume_export import export_plume_network
    from emberwatch.training.plumes.trainer import fine_tune_shipped_network

    train, test = list_sequences(directory / "train"), list_sequences(directory / "test")
    if not train or not test:
        raise EmberwatchError(f"{directory} needs at least one sequence in train/ and one in test/.")
    content = export_plume_network(fine_tune_shipped_network(train, settings))
    models = [load_plume_model(plumes.get("network")), PlumeModel(content)]
    present, candidate = measure_plume_models(models, test, verifier)
    gains, losses = compare_measurements(present, candidate)
    if losses or not gains:
        logger.warning("The new plume network is refused: %s.", ", ".join(losses) or "no gain on the test sequences")
        return plumes, present.to_metrics() | {"plume_network_replaced": 0.0}
    plumes = {"network": base64.b64encode(content).decode(), "gain": ", ".join(gains)}
    return plumes, candidate.to_metrics() | {"plume_network_replaced": 1.0}


def _read_plumes(model: Path) -> dict[str, Any]:
    metadata = {entry.key: entry.value for entry in onnx.load(model).metadata_props}
    return ModelInfo.from_json(metadata[METADATA_KEY]).plumes
