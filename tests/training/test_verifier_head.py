import numpy as np
import pytest

from emberwatch.runtime.verifier import VerifierHead
from emberwatch.training.verifier_head import calibrate_verifier_head, fit_verifier_head


@pytest.fixture(scope="module")
def dataset():
    features = np.random.default_rng(0).normal(3, 2, (600, 16)).astype(np.float32)
    return features, features[:, 0] > features[:, 1]


@pytest.fixture(scope="module")
def head(dataset):
    return fit_verifier_head(dataset[0][:400], dataset[1][:400], step_count=100, learning_rate=0.01)


def test_stored_head_classifies_unseen_features(dataset, head):
    logits = VerifierHead.from_dict(head.to_dict()).compute_logits(dataset[0][400:])
    assert np.mean((logits > 0) == dataset[1][400:]) > 0.9


def test_fitting_continues_from_the_starting_head(dataset, head):
    refitted = fit_verifier_head(*dataset, start=head, step_count=1, learning_rate=1e-9)
    np.testing.assert_allclose(refitted.compute_logits(dataset[0]), head.compute_logits(dataset[0]), atol=1e-3)


def test_threshold_gives_the_requested_recall(dataset, head):
    positives = dataset[0][dataset[1]]
    calibrated = calibrate_verifier_head(head, positives, 0.9)
    assert np.mean(calibrated.compute_logits(positives) >= calibrated.threshold) == pytest.approx(0.9, abs=0.01)
