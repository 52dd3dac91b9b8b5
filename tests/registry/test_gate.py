from dataclasses import replace

import numpy as np
import onnx
import pytest

from emberwatch.adaptation.head_refit import append_correction_units
from emberwatch.adaptation.reference import load_reference
from emberwatch.evaluation.metrics.average_precision import match_detections
from emberwatch.evaluation.metrics.image_level import find_flagged_images
from emberwatch.evaluation.training_digests import write_training_digests
from emberwatch.images import decode_image
from emberwatch.registry.checks import compare_estimates, estimate_metrics, estimate_rates
from emberwatch.registry.gate import GateEvidence, evaluate_challenger
from tests.support.color_model import write_color_model
from tests.support.scored import BOX, OTHER_BOX, make_detections, make_sample, write_yolo_dataset
from tests.support.verdicts import write_alarm, write_verified_model

pytestmark = pytest.mark.slow
THRESHOLDS = {"fire": 0.5, "smoke": 0.5}


def list_failed_checks(result):
    return [f"{check.measure} {check.scope}".strip() for check in result.checks if not check.passed]


def train_color_model(path, images, labels):
    """Fit the color model's weights by logistic regression on its cells, with `labels` as the boxes of `images`."""
    cells = (
        np.concatenate([decode_image(sample.image).pixels[16::32, 16::32].reshape(-1, 3) for sample in images]) / 255
    )
    targets = np.zeros((len(images), 10, 10, 2))
    for target, sample in zip(targets, labels, strict=True):
        target[sample.boxes[:, 1].astype(int) // 32, sample.boxes[:, 0].astype(int) // 32, sample.labels] = 1
    inputs, weights = np.column_stack([cells, np.ones(len(cells))]), np.zeros((4, 2))
    for _ in range(400):
        errors = 1 / (1 + np.exp(-inputs @ weights)) - targets.reshape(-1, 2)
        weights -= 8 * inputs.T @ errors / len(inputs)
    model = onnx.load(write_color_model(path))
    for constant in model.graph.initializer:
        if (value := {"weight": weights[:3] / 255, "bias": weights[3]}.get(constant.name)) is not None:
            constant.CopyFrom(onnx.numpy_helper.from_array(value.astype(np.float32), constant.name))
    onnx.save(model, path)
    return path


def test_challenger_trained_on_shuffled_labels_is_refused(tmp_path, color_model, scenes, gate):
    train = write_yolo_dataset(tmp_path / "train", 24, seed=2)
    shuffled = [train[index] for index in np.random.default_rng(0).permutation(len(train))]
    for labels, expected in ((train, []), (shuffled, ["map50", "recall"])):
        challenger = train_color_model(tmp_path / "new.onnx", train, labels)
        assert list_failed_checks(evaluate_challenger(challenger, color_model, GateEvidence(scenes), gate)) == expected


@pytest.mark.parametrize(("threshold", "metric"), [(0.99, "recall"), (0.0001, "false_alarms")])
def test_same_boxes_with_bad_thresholds_are_refused(tmp_path, color_model, scenes, gate, threshold, metric):
    challenger = write_color_model(tmp_path / "new.onnx", thresholds=dict.fromkeys(THRESHOLDS, threshold))
    assert list_failed_checks(evaluate_challenger(challenger, color_model, GateEvidence(scenes), gate)) == [metric]


def test_latency_budget_applies_without_champion(color_model, gate):
    settings = gate.model_copy(update={"max_latency_ms": 1e-6})
    (reason,) = evaluate_challenger(color_model, None, GateEvidence(), settings).reasons
    assert "gate.max_latency_ms allows 1e-06" in reason


def test_training_images_of_either_model_do_not_count(tmp_path, scenes, gate):
    old = write_color_model(tmp_path / "old.onnx", anchors=[[[64, 64]]])
    new = write_color_model(tmp_path / "new.onnx")
    write_training_digests(old, [sample.image for sample in scenes[:3]])
    assert evaluate_challenger(new, old, GateEvidence(scenes), gate).reasons == []
    write_training_digests(new, [sample.image for sample in scenes[3:6]])
    result = evaluate_challenger(new, old, GateEvidence(scenes), gate)
    assert "19 held-out images show neither fire nor smoke, and gate.min_negatives asks for 20" in result.reasons[0]
    assert "6 more were left out" in " ".join(result.notes)


def test_gain_on_one_source_does_not_hide_loss_on_another(tmp_path, scenes, gate):
    smoke_only = [replace(sample, annotated=(False, True), source="smoke") for sample in scenes[2::3]]
    test = [*smoke_only, *(replace(sample, source="fire") for sample in scenes[1::3] + scenes[::3])]
    old = write_color_model(tmp_path / "old.onnx", thresholds={"fire": 0.999, "smoke": 0.5})
    new = write_color_model(tmp_path / "new.onnx", thresholds={"fire": 0.5, "smoke": 0.999})
    assert list_failed_checks(evaluate_challenger(new, old, GateEvidence(test), gate)) == ["recall on smoke"]


def test_loss_against_best_former_champion_is_refused(tmp_path, color_model, scenes, gate):
    old = write_color_model(tmp_path / "old.onnx", anchors=[[[64, 64]]], thresholds={"fire": 0.999, "smoke": 0.5})
    new = write_color_model(tmp_path / "new.onnx", anchors=[[[64, 64]]])
    result = evaluate_challenger(new, old, GateEvidence(scenes), gate, {"version 1": color_model})
    assert result.has_gain
    assert list_failed_checks(result) == ["map50 against version 1"]


def test_verifier_is_judged_with_its_detector(tmp_path, color_model, scenes, gate):
    challenger = write_verified_model(tmp_path / "new.onnx", logit=-1)
    evidence = GateEvidence(scenes[:6], [write_alarm(tmp_path, "a1", "real", striped=False)])
    result = evaluate_challenger(challenger, color_model, evidence, gate)
    assert list_failed_checks(result) == ["recall", "recall on the check set"]
    assert "It misses the confirmed fire a1 (yard)." in result.reasons


def test_head_trained_to_reject_real_fires_fails_check_set(tmp_path, gate):
    reference = load_reference()
    fires = reference.replay_positives.features
    poisoned = append_correction_units(reference.head, [fires], False, reference.replay_negatives, fires[:0], 1)
    old = write_color_model(tmp_path / "old.onnx", verifier=reference.head.to_dict())
    new = write_color_model(tmp_path / "new.onnx", verifier=poisoned.to_dict())
    assert list_failed_checks(evaluate_challenger(new, old, GateEvidence(), gate)) == ["recall on the check set"]


@pytest.mark.parametrize(
    ("image_count", "lost", "gained", "verdict"),
    [
        (500, 20, 0, "really worse"),
        (500, 6, 0, "slightly worse"),
        (500, 45, 35, "no difference beyond chance"),
        (50, 9, 5, "worse by over 5 points"),
        (30, 2, 0, "no difference beyond chance"),
        (11, 2, 0, "cannot tell"),
        (500, 0, 20, "really better"),
    ],
)
def test_significant_or_large_loss_is_refused(gate, image_count, lost, gained, verdict):
    counts = [image_count - lost - gained, lost, gained]
    old, new = (estimate_rates(np.repeat(flags, counts), []) for flags in ([True, True, False], [True, False, True]))
    assert compare_estimates(old, new, gate)[0].verdict.startswith(verdict)


def test_equal_models_rarely_fail_checks_and_worse_models_do(gate):
    rng = np.random.default_rng(0)
    samples, image_logits = [make_sample((0, BOX))] * 400 + [make_sample()] * 80, rng.normal(0, 1.5, (480, 2))

    def simulate_model(true_logit):
        scores = 1 / (1 + np.exp(-(image_logits + np.array([true_logit, -1]) + rng.normal(0, 0.4, (480, 2)))))
        matches = match_detections(samples, [make_detections((0, BOX, a), (0, OTHER_BOX, b)) for a, b in scores])
        return estimate_metrics(matches, find_flagged_images(matches, THRESHOLDS))

    def passes_checks(true_logit):
        return all(check.passed for check in compare_estimates(simulate_model(1.5), simulate_model(true_logit), gate))

    assert sum(passes_checks(1.5) for _ in range(8)) >= 7
    assert not any(passes_checks(0.9) for _ in range(3))
