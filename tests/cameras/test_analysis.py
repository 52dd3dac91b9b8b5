import numpy as np
import pytest

from emberwatch import Detector
from emberwatch.cameras.analysis import FrameAnalyser
from emberwatch.cameras.settings import CameraSettings
from emberwatch.media.frames import ArrayFrame
from emberwatch.runtime.verifier import FEATURE_COUNT, VerifierHead
from tests.support.color_model import write_color_model
from tests.support.footage import MIDDLE, make_scene_image
from tests.support.scripted_detector import make_detections


def analyse_images(analyser, detector, images, interval_s=0.3):
    """Return the alarms that open."""
    return [
        alarm
        for index, image in enumerate(images)
        for alarm, _ in analyser.analyse_frame(detector, ArrayFrame(image, 320), index * interval_s).changes.opened
    ]


@pytest.mark.parametrize(("settings", "expected_count"), [({}, 0), ({"size": 1280}, 1)])
def test_camera_size_resolves_smaller_fire(detector, settings, expected_count):
    image = make_scene_image((0.5, 0.5, 0.525, 0.55), size=(1280, 640))
    assert len(analyse_images(FrameAnalyser(CameraSettings(**settings)), detector, [image] * 3)) == expected_count


@pytest.mark.parametrize(("tiles", "expected_count"), [(True, 1), (False, 0)])
def test_tiles_find_small_flame_in_large_frame(detector, tiles, expected_count):
    quiet, burning = (make_scene_image(*boxes, size=(2560, 1440)) for boxes in ([], [(0.5, 0.5, 0.52, 0.535)]))
    alarms = analyse_images(FrameAnalyser(CameraSettings(tiles=tiles)), detector, [quiet] * 2 + [burning] * 6)
    assert len(alarms) == expected_count


@pytest.mark.parametrize(("masks", "expected_count"), [([], 1), ([[0, 0, 1, 0.6]], 0)])
def test_growing_plume_is_one_alarm_unless_masked(detector, monkeypatch, masks, expected_count):
    def detect_plumes(detector, frame, time_s):
        return make_detections(((0.4, 0.45, 0.42 + max(0, time_s - 1500) / 5000, 0.5), "smoke", 0.7))

    analyser = FrameAnalyser(CameraSettings(masks=masks))
    monkeypatch.setattr(analyser.plume_detector, "detect_plumes", detect_plumes)
    assert len(analyse_images(analyser, detector, [make_scene_image()] * 40, interval_s=60)) == expected_count
    assert len(analyser.evaluator.tracker.alarms) == expected_count


def test_failing_plume_detector_stops_no_alarm(detector, monkeypatch):
    analyser = FrameAnalyser(CameraSettings())
    monkeypatch.setattr(analyser.plume_detector, "detect_plumes", lambda *_: 1 / 0)
    assert len(analyse_images(analyser, detector, [make_scene_image(MIDDLE)] * 3)) == 1
    assert "distant smoke failed" in analyser.error


@pytest.mark.slow
@pytest.mark.parametrize(("logit", "expected_count"), [(1.0, 1), (-1.0, 0)])
def test_head_in_model_file_decides_with_real_backbone(tmp_path, logit, expected_count):
    head = VerifierHead(np.zeros((FEATURE_COUNT, 1)), np.zeros(1), np.zeros(1), logit, 0.0)
    detector = Detector(write_color_model(tmp_path / "model.onnx", verifier=head.to_dict()), threads=1)
    images = [make_scene_image(MIDDLE)] * 3
    assert len(analyse_images(FrameAnalyser(CameraSettings()), detector, images)) == expected_count
