from dataclasses import replace

import pytest

from emberwatch.evaluation.metrics.image_level import Confusion, compute_image_metrics
from tests.support.scored import BOX, make_detections, make_sample

THRESHOLDS = {"fire": 0.5, "smoke": 0.5}


def test_table_5_of_the_dynamic_convolution_paper():
    metrics = Confusion(tp=5100, tn=2873, fp=257, fn=50).compute_metrics()
    percent = [round(100 * metrics[f"image_{name}"], 1) for name in ("precision", "recall", "accuracy", "f1")]
    assert percent == [95.2, 99.0, 96.3, 97.1]


def test_each_image_falls_into_one_cell():
    samples = [make_sample((0, BOX))] * 3 + [make_sample()] * 7
    detections = (
        [make_detections((1, BOX, 0.5)), make_detections((0, BOX, 0.4)), make_detections()]
        + [make_detections((0, BOX, 0.9))] * 3
        + [make_detections()] * 4
    )
    metrics = compute_image_metrics(samples, detections, THRESHOLDS)
    assert [metrics[f"image_{cell}"] for cell in ("tp", "fn", "fp", "tn")] == [1, 2, 3, 4]
    assert metrics["false_alarm_rate"] == pytest.approx(3 / 7)
    assert metrics["false_alarm_rate_at_95_recall"] == 1  # a positive without any box is reached only by flagging all


def test_false_alarms_at_95_percent_recall_give_up_one_positive_in_twenty():
    scores = [0.1, 0.3] + [0.9] * 18 + [0.05, 0.2, 0.3, 0.8]
    samples = [make_sample((0, BOX))] * 20 + [make_sample()] * 4
    metrics = compute_image_metrics(
        samples, [make_detections((0, BOX, score), (1, BOX, 0.01)) for score in scores], THRESHOLDS
    )
    assert metrics["false_alarm_rate_at_95_recall"] == 0.5


def test_rates_without_negatives_are_left_out():
    assert not [
        name
        for name in compute_image_metrics([make_sample((0, BOX))], [make_detections()], THRESHOLDS)
        if "false_alarm" in name
    ]


def test_detection_of_unannotated_class_is_no_false_alarm():
    samples = [replace(make_sample(), annotated=(True, False))] * 2
    detections = [make_detections((1, BOX, 0.9)), make_detections((0, BOX, 0.9))]
    assert compute_image_metrics(samples, detections, THRESHOLDS)["false_alarm_rate"] == 0.5
