import numpy as np
import pytest

from emberwatch.evaluation.calibration import DEFAULT_THRESHOLD, calibrate_thresholds
from tests.support.scored import BOX, OTHER_BOX, make_detections, make_sample

FIRE = make_sample((0, BOX))


def test_threshold_separates_true_from_false_boxes_without_negatives():
    assert (
        0.4
        < calibrate_thresholds([FIRE] * 200, [make_detections((0, BOX, 0.55), (0, OTHER_BOX, 0.4))] * 200)["fire"]
        < 0.55
    )


def test_recall_outweighs_precision():
    faint = make_detections((0, BOX, 0.2), (0, OTHER_BOX, 0.2), (0, OTHER_BOX, 0.2), (0, OTHER_BOX, 0.2))
    assert (
        calibrate_thresholds([FIRE] * 100, [make_detections((0, BOX, 0.9)), faint] * 50)["fire"] <= 0.2
    )  # F1 would give up the faint half


def test_one_easy_image_cannot_raise_the_threshold_far():
    assert calibrate_thresholds([FIRE], [make_detections((0, BOX, 0.99), (0, OTHER_BOX, 0.55))])["fire"] < 0.3


def test_one_low_scoring_fire_lowers_threshold():
    assert calibrate_thresholds([FIRE], [make_detections((0, BOX, 0.12))])["fire"] <= 0.12


def test_class_without_boxes_gets_default_threshold():
    assert calibrate_thresholds([FIRE], [make_detections((1, BOX, 0.9))])["smoke"] == DEFAULT_THRESHOLD
    assert calibrate_thresholds([], []) == {"fire": DEFAULT_THRESHOLD, "smoke": DEFAULT_THRESHOLD}


def test_threshold_rises_while_image_recall_holds():
    two_fires = make_sample((0, BOX), (0, OTHER_BOX))
    false = [(0, [left, 200, left + 10, 210], 0.1) for left in range(0, 80, 20)]
    assert (
        calibrate_thresholds([two_fires] * 100, [make_detections((0, BOX, 0.9), (0, OTHER_BOX, 0.1), *false)] * 100)[
            "fire"
        ]
        > 0.1
    )


def calibrate_from(start, image_count, seed):
    """Calibrate on a detector whose true boxes score about 0.5 and whose false boxes score about 0.2."""
    scores = np.random.default_rng(seed).normal((0.5, 0.2), 0.12, (image_count, 2)).clip(0.01, 1)
    detections = [make_detections((0, BOX, true), (0, OTHER_BOX, false)) for true, false in scores]
    return calibrate_thresholds([FIRE] * image_count, detections, {"fire": start, "smoke": 0.138})


@pytest.mark.parametrize("seed", range(3))
def test_small_validation_set_keeps_start_thresholds(seed):
    assert calibrate_from(0.138, 16, seed) == {"fire": 0.138, "smoke": 0.138}
    assert calibrate_from(0.28, 36, seed)["fire"] == pytest.approx(0.28, abs=0.03)


def test_thresholds_move_further_with_more_evidence():
    assert 0.25 < calibrate_from(0.6, 1000, 0)["fire"] < calibrate_from(0.6, 40, 0)["fire"] < 0.6
