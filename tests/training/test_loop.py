from dataclasses import replace

import numpy as np
import pytest
import torch

from emberwatch import EmberwatchError
from emberwatch.evaluation.metrics.average_precision import compute_map50
from emberwatch.models.serialization import load_network
from emberwatch.models.variants import resolve_variant
from emberwatch.training import loop
from emberwatch.training.initialization import initialize_network, interpolate_weights
from emberwatch.training.torch_engine import predict_samples
from emberwatch.training.trainer import Trainer
from tests.support.blobs import make_anchors, make_train_settings

pytestmark = pytest.mark.slow
SMALL = resolve_variant("ember-quarter")


def run_training(directory, samples, variant=SMALL, val=(), **changes):
    weights, settings = directory / "weights.safetensors", make_train_settings(**changes)
    history = loop.train_network(
        variant, make_anchors(variant), samples, val, settings, weights, directory / "checkpoint"
    )
    return history, weights


@pytest.fixture(scope="module")
def trained_weights(blobs, tmp_path_factory):
    return run_training(tmp_path_factory.mktemp("trained"), blobs, epochs=12, learning_rate=0.02)[1]


@pytest.mark.parametrize(("first_seed", "expected_step_count"), [(0, 3), (1, 6)])
def test_resumed_run_equals_uninterrupted_run(blobs, tmp_path, monkeypatch, first_seed, expected_step_count):
    options, train_step, steps = {"epochs": 3, "paste": 0.3, "hard_negatives": 0.3}, Trainer.train_step, []
    expected = load_network(run_training(tmp_path / "whole", blobs[:16], **options)[1]).state_dict()

    def interrupt_once(self, batch, step, progress):
        steps.append(step)
        if len(steps) == 4:
            raise KeyboardInterrupt
        return train_step(self, batch, step, progress)

    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_S", 0)
    monkeypatch.setattr(Trainer, "train_step", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        run_training(tmp_path, blobs[:16], seed=first_seed, **options)
    history, weights = run_training(tmp_path, blobs[:16], **options)
    assert len(steps[4:]) == expected_step_count
    assert [row["epoch"] for row in history] == [1, 2, 3]
    torch.testing.assert_close(load_network(weights).state_dict(), expected)
    assert not (tmp_path / "checkpoint").exists()


def test_time_budget_ends_the_run_at_the_first_step_past_it(blobs, tmp_path):
    history, _ = run_training(tmp_path, blobs[:8], val=blobs[:3], epochs=10**6, minutes=0.005)
    assert [row["seconds"] >= 0.3 for row in history] == [False] * (len(history) - 1) + [True]
    assert "val_map50" in history[-1]


def test_negatives_alone_can_be_trained_on(blobs, tmp_path):
    assert run_training(tmp_path, blobs[2::3], paste=0.3)[0][0]["box_loss"] == 0


def test_student_approaches_teacher_features(blobs, tmp_path, trained_weights):
    history, _ = run_training(tmp_path, blobs, resolve_variant("ember-half"), epochs=4, teacher=str(trained_weights))
    assert history[-1]["feature_loss"] < history[0]["feature_loss"]
    with pytest.raises(EmberwatchError, match="different strides"):
        run_training(tmp_path, blobs, replace(SMALL, heads=(16, 32)), teacher=str(trained_weights))


def test_distilling_from_the_start_limits_forgetting(blobs, tmp_path, trained_weights):
    no_boxes = {"boxes": np.empty((0, 4), np.float32), "labels": np.empty(0, int), "annotated": (True, False)}
    samples = blobs[::3] + [replace(sample, **no_boxes) for sample in blobs[1::3]]

    def compute_smoke_map50(distill_start):
        options = {
            "start_from": str(trained_weights),
            "learning_rate": 0.02,
            "epochs": 6,
            "distill_start": distill_start,
        }
        tuned = load_network(run_training(tmp_path, samples, **options)[1])
        return compute_map50(blobs[1::3], predict_samples(tuned, blobs[1::3]))

    assert compute_smoke_map50(True) > compute_smoke_map50(False) + 0.1


def test_frozen_stages_stay_unchanged(blobs, tmp_path, trained_weights):
    tuned = load_network(run_training(tmp_path, blobs, start_from=str(trained_weights), frozen_stages=2)[1])
    start = load_network(trained_weights)
    torch.testing.assert_close(tuned.backbone.stages[:2].state_dict(), start.backbone.stages[:2].state_dict())
    assert not torch.equal(next(tuned.backbone.stages[2].parameters()), next(start.backbone.stages[2].parameters()))


def test_frozen_norms_keep_their_statistics_while_the_kernels_learn(blobs, tmp_path, trained_weights):
    tuned = load_network(run_training(tmp_path, blobs, start_from=str(trained_weights), frozen_norms=True)[1])
    start = load_network(trained_weights)
    torch.testing.assert_close(dict(tuned.named_buffers()), dict(start.named_buffers()))
    assert not torch.equal(next(tuned.parameters()), next(start.parameters()))


def test_weights_start_their_pruned_variant_only(blobs, tmp_path):
    _, weights = run_training(tmp_path, blobs[:8], resolve_variant("yolov5s-quarter"))
    pruned, settings, whole = resolve_variant("yolov5s-pruned-quarter"), make_train_settings(), load_network(weights)
    network = initialize_network(pruned, make_anchors(pruned), blobs, settings, weights)
    torch.testing.assert_close(network.backbone.state_dict(), whole.backbone.state_dict())
    torch.testing.assert_close(network.head.locate.state_dict(), whole.head.locate[1:].state_dict())
    assert np.array_equal(network.anchors, whole.anchors[3:])
    with pytest.raises(EmberwatchError, match="too unlike"):
        initialize_network(SMALL, make_anchors(SMALL), blobs, settings, weights)


@pytest.mark.parametrize(("scale", "is_kept"), [(0.1, True), (1.2, True), (4, True), (20, False)])
def test_anchors_are_kept_until_boxes_outgrow_them(blobs, trained_weights, scale, is_kept):
    scaled = [replace(sample, boxes=sample.boxes * scale) for sample in blobs]
    network = initialize_network(SMALL, make_anchors(SMALL) * scale, scaled, make_train_settings(), trained_weights)
    assert np.allclose(network.anchors, make_anchors(SMALL) * (1 if is_kept else scale))


@pytest.mark.parametrize("label_shift", [0, 1])
def test_fine_tuning_keeps_the_better_of_its_result_and_the_mean(blobs, tmp_path, trained_weights, label_shift):
    samples = [replace(sample, labels=(sample.labels + label_shift) % 2) for sample in blobs]
    options = {"start_from": str(trained_weights), "learning_rate": 0.02, "epochs": 4}
    tuned = load_network(run_training(tmp_path / "tuned", samples, **options)[1])
    mean = interpolate_weights(tuned, trained_weights)
    start_weight = load_network(trained_weights).head.locate[0].weight
    torch.testing.assert_close(mean.head.locate[0].weight, start_weight.lerp(tuned.head.locate[0].weight, 0.5))
    expected = max(tuned, mean, key=lambda network: compute_map50(blobs[:12], predict_samples(network, blobs[:12])))
    selected = load_network(run_training(tmp_path, samples, val=blobs[:12], **options)[1])
    torch.testing.assert_close(selected.state_dict(), expected.state_dict())
