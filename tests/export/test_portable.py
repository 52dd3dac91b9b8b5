import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from typer.testing import CliRunner

from emberwatch import CLASSES, Detector
from emberwatch.boxes import clip_boxes, xywh_to_xyxy
from emberwatch.cli.export import app
from emberwatch.data.synthetic import write_demo_dataset
from emberwatch.export.metadata import write_model
from emberwatch.export.onnx_export import export_onnx
from emberwatch.models.serialization import load_network
from emberwatch.paths import SHIPPED_MODEL, SHIPPED_WEIGHTS

pytestmark = pytest.mark.slow
EXAMPLE = Path(__file__).parents[2] / "examples" / "detect_with_onnxruntime.py"


def export_shipped_model(path, *arguments):
    result = CliRunner().invoke(
        app, ["--out", str(path), "--model", str(SHIPPED_MODEL), *arguments], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return path


def run_model(path, images):
    return onnxruntime.InferenceSession(path).run(None, {"images": images})[0]


@pytest.fixture(scope="module")
def default_export(tmp_path_factory):
    return export_shipped_model(tmp_path_factory.mktemp("portable") / "model.onnx")


@pytest.fixture(scope="module")
def fire_path(tmp_path_factory):
    """The generated scene with the highest fire score, at the model's size."""
    directory, detector = tmp_path_factory.mktemp("scenes"), Detector(SHIPPED_MODEL)
    write_demo_dataset(directory / "demo", 16)
    images = [cv2.resize(cv2.imread(str(path)), (416, 416)) for path in sorted(directory.rglob("images/**/*.*"))]
    cv2.imwrite(str(directory / "fire.png"), max(images, key=lambda image: detector.detect(image, "bgr").scores.sum()))
    return directory / "fire.png"


@pytest.fixture(scope="module")
def blob(fire_path):
    return cv2.dnn.blobFromImage(cv2.imread(str(fire_path)), 1 / 255, swapRB=True)


def test_example_gives_the_boxes_of_detector(default_export, fire_path, tmp_path):
    output = subprocess.check_output([sys.executable, EXAMPLE, default_export, fire_path], text=True)
    rows = sorted((line.split() for line in output.splitlines()), key=lambda row: -float(row[1]))
    shipped = Detector(SHIPPED_MODEL)
    write_model(export_onnx(load_network(SHIPPED_WEIGHTS).fuse()), shipped.info, tmp_path / "float.onnx")
    expected = Detector(tmp_path / "float.onnx").detect(fire_path)
    assert [row[0] for row in rows] == [CLASSES[label] for label in expected.labels] != []
    values = np.array([row[1:] for row in rows], float)
    np.testing.assert_allclose(values[:, 0], expected.scores, atol=1e-3)
    np.testing.assert_allclose(clip_boxes(xywh_to_xyxy(values[:, 1:]), 416, 416), expected.boxes, atol=0.1)
    assert values[0, 0] == pytest.approx(shipped.detect(fire_path).scores[0], abs=0.05)


def test_opencv_dnn_matches_onnxruntime(default_export, blob):
    network = cv2.dnn.readNetFromONNX(str(default_export))
    network.setInput(blob)
    expected = run_model(default_export, blob)
    assert expected.shape[:2] == (1, 4 + len(CLASSES))
    np.testing.assert_allclose(network.forward(), expected, rtol=1e-3, atol=1e-2)


def test_dynamic_int8_export_with_remapped_scores(default_export, blob, fire_path, tmp_path):
    arguments = "--dynamic-size", "--dynamic-batch", "--threshold-at", "0.5", "--int8", "--calibration"
    path = export_shipped_model(tmp_path / "int8.onnx", *arguments, str(fire_path.parent))
    zero_points = [tensor for tensor in onnx.load(path).graph.initializer if "zero_point" in tensor.name]
    assert {(tensor.data_type, onnx.numpy_helper.to_array(tensor).any()) for tensor in zero_points} == {
        (onnx.TensorProto.INT8, False)
    }
    assert run_model(path, blob[:, :, :64, :96].repeat(3, 0)).shape == (3, 6, 2 * (96 + 24 + 6))
    expected, actual = run_model(default_export, blob)[0], run_model(path, blob)[0]
    label, index = np.unravel_index(expected[4:].argmax(), expected[4:].shape)
    exponent = np.log(0.5) / np.log(Detector(SHIPPED_MODEL).info.thresholds[CLASSES[label]])
    assert actual[4 + label, index] == pytest.approx(expected[4 + label, index] ** exponent, abs=0.08)
    np.testing.assert_allclose(actual[:4, index], expected[:4, index], rtol=0.1, atol=3)
