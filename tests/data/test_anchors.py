from pathlib import Path

import numpy as np
import pytest

from emberwatch import EmberwatchError
from emberwatch.data.anchors import compare_anchors, compute_oversized_fraction, fit_anchors
from emberwatch.sample import Sample


def make_sample(shapes):
    boxes = np.pad(np.array(shapes, np.float32).reshape(-1, 2), ((0, 0), (2, 0)))
    return Sample(Path("a.jpg"), 800, 400, boxes, np.zeros(len(boxes), int))


def test_clusters_are_fitted_at_the_network_size():
    centers = np.array([(20, 30), (200, 40), (300, 380)])
    samples = [make_sample(centers * noise) for noise in np.random.default_rng(0).uniform(0.95, 1.05, (50, 3, 2))]
    np.testing.assert_allclose(fit_anchors(samples, 3, 400, seed=0), centers / 2, rtol=0.02)
    report = compare_anchors(samples, 3, 400, seed=0)
    assert report["anchors"] == fit_anchors(samples, 3, 400, seed=0).tolist()
    assert report["kmeans_pp"]["mean_iou"] > 0.9 > report["stock"]["mean_iou"]


def test_oversized_fraction_counts_boxes_covered_under_half():
    assert (
        compute_oversized_fraction([make_sample([(55, 55), (58, 58), (81, 10), (1, 1)])], np.array([(10, 10)]), 800)
        == 0.5
    )


def test_fitting_needs_at_least_one_box():
    assert fit_anchors([make_sample([(40, 20)]), make_sample([])], 9, 800, seed=0).tolist() == [[40, 20]] * 9
    with pytest.raises(EmberwatchError, match="No training image has a fire or smoke box"):
        fit_anchors([make_sample([])], 9, 800, seed=0)
