import numpy as np
import pytest

from emberwatch.adaptation.head_refit import append_correction_units, remove_last_units
from emberwatch.adaptation.reference import load_reference
from emberwatch.runtime.verifier import VerifierHead

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("accept", [False, True])
def test_correction_is_local_and_reversible(accept):
    reference = load_reference()
    head = reference.head
    replay, others = reference.replay_positives, reference.check_positives
    if accept:
        replay, others = reference.replay_negatives, reference.check_negatives
    rng = np.random.default_rng(0)
    jitter = 0.2 * others.std(axis=0) * rng.standard_normal((3, 8, others.shape[1]))
    groups, protected = others[:3, None] + jitter, others[3:50]
    corrected = append_correction_units(head, list(groups[:, :4]), accept, replay, protected, 16)
    stored = VerifierHead.from_dict(corrected.to_dict())
    assert ((stored.compute_logits(groups) >= head.threshold) == accept).all()  # half of them were not fitted
    for features in (replay.features, protected):
        assert stored.compute_logits(features) == pytest.approx(head.compute_logits(features), abs=0.3)
    assert ((stored.compute_logits(others[50:]) >= head.threshold) == accept).mean() < 0.02
    assert remove_last_units(stored, len(stored.hidden_bias) - len(head.hidden_bias)).to_dict() == head.to_dict()


def test_protected_crop_is_never_corrected():
    reference = load_reference()
    crop = reference.check_positives[:1]
    assert (
        append_correction_units(reference.head, [crop], False, reference.replay_positives, crop, 16) is reference.head
    )


def test_only_fires_look_like_fire():
    reference = load_reference()
    assert np.mean([reference.is_firelike(crop[None]) for crop in reference.check_positives[:40]]) > 0.6
    assert not any(reference.is_firelike(crop[None]) for crop in reference.check_negatives[:40])
