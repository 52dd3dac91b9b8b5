from dataclasses import replace

import pytest
import torch

from emberwatch.evaluation.metrics.average_precision import compute_map50
from emberwatch.models.network import NetworkOutputs
from emberwatch.models.serialization import load_network
from emberwatch.models.variants import resolve_variant
from emberwatch.runtime.postprocessing import make_priors
from emberwatch.training.batch import Batch, gather_cells
from emberwatch.training.loop import train_network
from emberwatch.training.losses import box_ops, task_aligned, yolov5
from emberwatch.training.torch_engine import predict_samples
from tests.support.blobs import make_anchors, make_batch, make_train_settings

PRIORS = torch.from_numpy(make_priors(64, 64, [8], [[[10, 10], [50, 50]]]))


def test_yolov5_assigns_three_cells_with_fitting_anchors():
    (positives,) = yolov5.assign_targets(torch.tensor([[13.0, 25, 23, 35]]), PRIORS)
    assert PRIORS[positives, :3].tolist() == [[12, 28, 10], [20, 28, 10], [20, 36, 10]]


def test_task_aligned_assignment_prefers_the_best_prediction():
    batch = Batch(None, torch.tensor([[15.0, 23, 25, 33]]), torch.tensor([0]), torch.tensor([0]), None, None, None)
    boxes = box_ops.decode_xyxy(torch.zeros(1, len(PRIORS), 4), PRIORS)
    (indices,), (weights,) = task_aligned.assign_targets(torch.zeros(1, len(PRIORS), 2), boxes, PRIORS, batch)
    assert PRIORS[indices[0], :3].tolist() == [20, 28, 10]
    assert weights[0] == pytest.approx(1)
    assert weights[1:].max() < 0.01


def test_unannotated_class_gets_no_gradient(blobs):
    batch = make_batch([replace(sample, annotated=(True, False)) for sample in blobs[::3]], make_train_settings())
    logits, scene = torch.zeros(8, len(PRIORS), 2, requires_grad=True), torch.zeros(8, 2, requires_grad=True)
    outputs = NetworkOutputs(logits, torch.zeros(8, len(PRIORS), 4), None, scene, [])
    sum(task_aligned.compute_task_aligned_losses(outputs, PRIORS, batch).values()).backward()
    assert logits.grad[..., 0].all()
    assert not logits.grad[..., 1][gather_cells(batch.positive_cells, PRIORS)].any()
    assert not scene.grad[:, 1].any()


@pytest.mark.slow
def test_network_learns_from_yolov5_loss(blobs, tmp_path):
    variant = resolve_variant("own", {"own": {"base": "ember-quarter", "loss": "yolov5", "scene": False}})
    settings = make_train_settings(epochs=30, learning_rate=0.02, mosaic=0)
    train_network(variant, make_anchors(variant), blobs, [], settings, tmp_path / "weights", tmp_path / "checkpoint")
    assert compute_map50(blobs, predict_samples(load_network(tmp_path / "weights"), blobs)) > 0.7
