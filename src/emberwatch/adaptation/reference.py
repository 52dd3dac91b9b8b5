"""The shipped verifier head and features of public crops, which stand in for training images that a site lacks."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from emberwatch.adaptation.head_refit import ReplaySet
from emberwatch.boxes import FloatArray
from emberwatch.paths import SHIPPED_MODEL, VERIFIER_REPLAY
from emberwatch.runtime.detector import Detector
from emberwatch.runtime.verifier import VerifierHead

FIRELIKE_QUANTILE = 0.15
"""A crop looks like fire if the shipped head scores it above this fraction of the check set's fires."""


@dataclass(frozen=True, eq=False)
class VerifierReference:
    """Refits use only the replay rows. The gate uses only the check rows, on which no head was trained."""

    head: VerifierHead
    replay_positives: ReplaySet
    replay_negatives: ReplaySet
    check_positives: FloatArray
    check_negatives: FloatArray

    def is_firelike(self, features: FloatArray) -> bool:
        """Return True if the median logit of `features`, the crops of one alarm, is typical of real fires."""
        if not len(features):
            return False
        limit = np.quantile(self.head.compute_logits(self.check_positives), FIRELIKE_QUANTILE)
        return bool(np.median(self.head.compute_logits(features)) >= limit)


@cache
def load_reference() -> VerifierReference:
    with np.load(VERIFIER_REPLAY) as arrays:
        features = arrays["features"].astype(np.float32) * arrays["scales"]
        is_positive, is_check = arrays["accepted"], arrays["is_check"]
    return VerifierReference(
        VerifierHead.from_dict(Detector(SHIPPED_MODEL, engine="onnxruntime").info.verifier),
        replay_positives=ReplaySet(features[is_positive & ~is_check]),
        replay_negatives=ReplaySet(features[~is_positive & ~is_check]),
        check_positives=features[is_positive & is_check],
        check_negatives=features[~is_positive & is_check],
    )
