import pytest

from emberwatch import Detector
from emberwatch.adaptation.features import FeatureCache
from emberwatch.adaptation.verifier_stage import attach_verifier
from emberwatch.runtime.verifier import FeatureExtractor
from tests.support.scored import BOX, write_yolo_dataset
from tests.support.verdicts import make_verifier_settings, write_alarm, write_verified_model

pytestmark = pytest.mark.slow


def test_head_that_rejects_site_fires_is_corrected(tmp_path, color_model):
    samples, output = write_yolo_dataset(tmp_path / "scenes", 9), tmp_path / "output.onnx"
    start = write_verified_model(tmp_path / "start.onnx", logit=-3, thresholds={"fire": 0.4, "smoke": 0.6})
    lamp = write_alarm(tmp_path, "lamp", "false", striped=True)
    metrics = attach_verifier(
        color_model, output, start, samples[:6], samples[6:], [lamp], make_verifier_settings(max_crops=9)
    )
    detector = Detector(output)
    assert metrics["verifier_val_recall"] == 1
    assert detector.info.thresholds == {"fire": 0.4, "smoke": 0.6}  # three validation images cannot move them
    assert len(detector.detect(samples[7].image, verify=True)) == 1
    assert len(detector.detect(lamp.frames[-1].path, verify=True)) == 0


def test_disabled_verifier_writes_no_head(tmp_path):
    model, output = write_verified_model(tmp_path / "model.onnx"), tmp_path / "output.onnx"
    attach_verifier(model, output, None, [], [], [], make_verifier_settings(enabled=False))
    assert Detector(output).verifier is None


def test_cached_features_need_no_backbone(tmp_path, monkeypatch):
    image, path = write_yolo_dataset(tmp_path, 1)[0].image, tmp_path / "cache.sqlite"
    with FeatureCache(path) as cache:
        (expected,) = cache.iterate_features(image, [BOX])
    monkeypatch.delattr(FeatureExtractor, "extract_features")
    with FeatureCache(path) as cache:
        assert (next(cache.iterate_features(image, [BOX])) == expected).all()
