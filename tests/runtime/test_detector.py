from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from emberwatch import Detector, EmberwatchError
from emberwatch.runtime.engines import list_available_engines
from emberwatch.runtime.postprocessing import postprocess_outputs
from emberwatch.runtime.verifier import FEATURE_COUNT, VerifierHead
from tests.support.color_model import FIRE, write_color_model


def make_image(left=128):
    rgb = np.full((384, 640, 3), 90, np.uint8)
    rgb[64:128, left : left + 64] = FIRE
    return rgb


@pytest.fixture(params=list_available_engines())
def detector(request, color_model):
    return Detector(color_model, engine=request.param)


def test_every_kind_of_input_gives_the_same_box(detector, tmp_path):
    path = tmp_path / "feu é.png"
    Image.fromarray(make_image()).save(path)
    results = [
        detector.detect(source) for source in (path, str(path), path.read_bytes(), Image.fromarray(make_image()))
    ]
    results += [detector.detect(make_image(), channels="rgb"), detector.detect(make_image()[..., ::-1], channels="bgr")]
    expected = [{"label": "fire", "score": 0.9608, "box": [128, 64, 192, 128]}]
    assert [result.to_dict() for result in results] == [{"width": 640, "height": 384, "detections": expected}] * 6


def test_conf_replaces_the_calibrated_thresholds(detector):
    assert len(detector.detect(make_image(), "rgb", conf=0.99)) == 0
    assert len(detector.detect(np.full((64, 64, 3), 90, np.uint8), "rgb", conf=0.0001)) > 0


def test_fire_in_a_later_frame_of_an_animation_is_found(detector, tmp_path):
    first_frame = Image.new("RGB", (640, 384), (90, 90, 90))
    first_frame.save(tmp_path / "clip.png", save_all=True, append_images=[Image.fromarray(make_image())])
    assert detector.detect(tmp_path / "clip.png").boxes.tolist() == [[128, 64, 192, 128]]


def test_unknown_engine_is_named(color_model):
    with pytest.raises(EmberwatchError, match=r"engine must be .*got 'tensorrt'"):
        Detector(color_model, engine="tensorrt")


@pytest.mark.slow
@pytest.mark.parametrize(("output_bias", "expected_count"), [(1, 1), (-1, 0), (None, 1)])
def test_verify_applies_the_head_in_the_model_file(tmp_path, output_bias, expected_count):
    head = VerifierHead(np.zeros((FEATURE_COUNT, 1)), np.zeros(1), np.zeros(1), output_bias or 0, 0)
    detector = Detector(write_color_model(tmp_path / "model.onnx", verifier=head.to_dict() if output_bias else {}))
    assert len(detector.detect(make_image(), "rgb")) == 1
    assert len(detector.detect(make_image()[..., ::-1], "bgr", verify=True)) == expected_count


def test_concurrent_calls_do_not_mix_results(detector):
    lefts = list(range(0, 576, 64)) * 10
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda left: detector.detect(make_image(left), "rgb").boxes[0, 0], lefts)) == lefts


@pytest.mark.parametrize(
    ("array", "channels", "reason"),
    [
        (make_image(), None, "name its order"),
        (make_image() / 255, "rgb", "uint8"),
        (make_image()[..., 0], "rgb", "shape"),
    ],
)
def test_ambiguous_array_is_refused(detector, array, channels, reason):
    with pytest.raises(EmberwatchError, match=reason):
        detector.detect(array, channels)


@pytest.mark.parametrize("engine", list_available_engines())
def test_bad_model_file_is_refused_with_its_reason(engine, tmp_path):
    (tmp_path / "text.onnx").write_text("not a model")
    write_color_model(tmp_path / "future.onnx", format_version=99)
    for name, reason in {"absent": "No such file", "text": "not a complete ONNX", "future": "newer"}.items():
        with pytest.raises(EmberwatchError, match=reason):
            Detector(tmp_path / f"{name}.onnx", engine=engine)


def test_suppression_works_within_a_class_only():
    priors = np.array([[50, 50, 40, 40, 8], [54, 50, 40, 40, 8]], np.float32)
    scores = np.array([[0.9, 0.1], [0.8, 0.7]], np.float32)
    boxes, kept_scores, labels = postprocess_outputs(scores, np.zeros((2, 4), np.float32), priors, np.array([0.5, 0.5]))
    assert boxes.tolist() == [[30, 30, 70, 70], [34, 30, 74, 70]]
    assert labels.tolist() == [0, 1]
    assert kept_scores == pytest.approx([0.9, 0.7])


def test_replacement_is_compiled_before_its_first_call(color_model, monkeypatch):
    if "openvino" not in list_available_engines():
        pytest.skip("only OpenVINO compiles for each shape")
    previous, replacement = Detector(color_model), Detector(color_model)
    expected = previous.detect(make_image(), "rgb").to_dict()
    replacement.prepare_to_replace(previous)
    monkeypatch.setattr(replacement._engine, "_core", None)
    assert replacement.detect(make_image(), "rgb").to_dict() == expected
