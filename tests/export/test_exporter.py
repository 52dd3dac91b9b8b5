from dataclasses import replace

import pytest
import torch

from emberwatch import Detector, EmberwatchError
from emberwatch.export.exporter import export_model
from emberwatch.export.fusion import fuse_file
from emberwatch.export.metadata import write_metadata
from emberwatch.export.settings import ExportSettings
from emberwatch.models.layers.repvgg import RepVGG
from emberwatch.models.variants import resolve_variant
from emberwatch.training.loop import train_network
from tests.support.blobs import make_anchors, make_train_settings

pytestmark = pytest.mark.slow


def train_weights(name, blobs, directory, epochs, **changes):
    variant, weights = replace(resolve_variant(name), **changes), directory / "weights.safetensors"
    train_network(
        variant,
        make_anchors(variant),
        blobs,
        [],
        make_train_settings(size=128, epochs=epochs, learning_rate=0.02),
        weights,
        directory / "ck",
    )
    return weights


def export_weights(weights, blobs, directory, max_int8_loss):
    fusion = fuse_file(weights, directory / "fused", blobs)
    assert fusion["params_after"] < fusion["params_before"]
    settings = ExportSettings(int8=True, max_int8_loss=max_int8_loss, calibration_images=16)
    return export_model(directory / "fused", directory / "model.onnx", blobs, blobs, settings, "data-1")


@pytest.fixture(scope="module")
def ember(blobs, tmp_path_factory):
    return train_weights("ember-half", blobs, tmp_path_factory.mktemp("ember"), 30)


def test_accuracy_survives_fusion_and_int8(ember, blobs, tmp_path):
    report = export_weights(ember, blobs, tmp_path, 0.1)
    assert report["precision"] == "int8"
    assert report["val_map50"] > 0.7
    write_metadata(tmp_path / "model.onnx", tmp_path / "stamped.onnx", run_id="run-1")
    detector = Detector(tmp_path / "stamped.onnx")
    assert (detector.info.run_id, detector.info.data_version) == ("run-1", "data-1")
    assert detector.detect(blobs[0].image).labels[0] == 0
    assert b"site-packages" not in detector.path.read_bytes()


def test_float_ships_when_int8_loses_too_much(blobs, tmp_path):
    report = export_weights(
        train_weights("yolov5s-rbc-strided-quarter", blobs[:8], tmp_path, 1, depth=0.1), blobs[:6], tmp_path, -1
    )
    assert report["precision"] == "float32"
    assert report["max_error_float"] < 1e-4
    assert report["max_error_int8"] < 0.05


def test_wrong_fusion_is_caught(ember, blobs, tmp_path, monkeypatch):
    fuse = RepVGG.fuse

    def fuse_without_identity(block):
        block.same = None
        with torch.no_grad():
            fuse(block)

    monkeypatch.setattr(RepVGG, "fuse", fuse_without_identity)
    with pytest.raises(EmberwatchError, match="Fusion changed"):
        fuse_file(ember, tmp_path / "fused", blobs)
    assert not (tmp_path / "fused").exists()
