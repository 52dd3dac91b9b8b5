import pytest

from emberwatch import Detector
from emberwatch.adaptation.plume_gate import PlumeMeasurement, compare_measurements
from emberwatch.adaptation.plume_stage import attach_plume_network
from emberwatch.errors import EmberwatchError
from emberwatch.evaluation.plume_sequences import PlumeScore
from emberwatch.plumes.settings import PlumeSettings
from emberwatch.registry import plume_refit
from emberwatch.registry.promotion import apply_promotion
from tests.support.color_model import write_color_model
from tests.support.towers import encode_blind_plume_network, write_tower_sequence

SETTINGS = PlumeSettings(steps=2, learning_rate=1e-5)


@pytest.mark.slow
def test_better_plume_network_is_registered_and_promoted(registry, shipped, gate, tmp_path, monkeypatch):
    write_color_model(shipped, plumes={"network": encode_blind_plume_network()})
    monkeypatch.setattr(plume_refit, "SHIPPED_MODEL", shipped)
    write_tower_sequence(tmp_path / "towers/train/ridge", 5, seed=1)
    write_tower_sequence(tmp_path / "towers/test/valley", 12, ignition_minute=5)
    decision = plume_refit.refit_plume_network(registry, tmp_path / "towers", [], [], SETTINGS, gate, "da7a")
    assert apply_promotion(registry, decision).promoted, decision.explain()
    assert "detected plumes from 0 to 1" in decision.explain()
    assert Detector().info.plumes["network"] != encode_blind_plume_network()


def test_without_towers_the_start_models_network_is_kept(tmp_path):
    plumes = {"network": encode_blind_plume_network()}
    model, start = write_color_model(tmp_path / "new.onnx"), write_color_model(tmp_path / "start.onnx", plumes=plumes)
    assert attach_plume_network(model, tmp_path / "final.onnx", start, tmp_path / "towers", SETTINGS) == {}
    assert Detector(tmp_path / "final.onnx", engine="onnxruntime").info.plumes == plumes


@pytest.mark.slow
@pytest.mark.parametrize(("splits", "message"), [(["train"], "one in test/"), (["train", "test"], "fewer than 4")])
def test_unusable_towers_are_refused(tmp_path, color_model, splits, message):
    for split in splits:
        write_tower_sequence(tmp_path / "towers" / split / "ridge", 2)
    with pytest.raises(EmberwatchError, match=message):
        attach_plume_network(color_model, tmp_path / "final.onnx", None, tmp_path / "towers", SETTINGS)


def test_fewer_false_alarms_do_not_hide_a_loss_of_recall():
    present = PlumeMeasurement(PlumeScore(false_alarm_count=3), composite_recall=0.8)
    gains, losses = compare_measurements(present, PlumeMeasurement(PlumeScore(), composite_recall=0.5))
    assert (gains, losses) == (["false plume alarms from 3 to 0"], ["recall of composited plumes from 0.8 to 0.5"])
    assert compare_measurements(present, present) == ([], [])
