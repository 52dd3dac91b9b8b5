"""Training of a new verifier head, as for the shipped model. It needs torch, and in practice a GPU."""

from collections.abc import Sequence
from pathlib import Path

from emberwatch.adaptation.settings import VerifierSettings
from emberwatch.models.serialization import load_network
from emberwatch.runtime.verifier import VerifierHead
from emberwatch.sample import Sample
from emberwatch.training.devices import select_device
from emberwatch.training.settings import TrainSettings
from emberwatch.training.verifier_candidates import collect_candidate_features
from emberwatch.training.verifier_head import fit_verifier_head


def train_scratch_head(
    weights: Path, train: Sequence[Sample], train_settings: TrainSettings, settings: VerifierSettings
) -> VerifierHead:
    """Fit a head on `settings.scratch_candidates` crops around the boxes of the detector in `weights`."""
    network = load_network(weights)
    features, targets = collect_candidate_features(network, train, train_settings, settings.scratch_candidates)
    return fit_verifier_head(features, targets, device=select_device(train_settings.device), seed=train_settings.seed)
