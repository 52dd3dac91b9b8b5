"""Correction of a verifier head by appended hidden units. Its existing weights never change.

Each unit is a linear discriminant between a group of misjudged crops and the replay crops of the opposite class. Its
bias keeps it inactive on every protected crop, so the head changes only near the corrected crops, and removing the
unit restores the head exactly.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from emberwatch.boxes import FloatArray
from emberwatch.runtime.verifier import VerifierHead

SHRINKAGE = 1.0
"""The multiple of the identity that is added to the replay crops' correlation matrix."""
MIN_SIMILARITY = 0.25
"""The similarity from which a unit is active. It is 0 at the replay crops' mean and 1 at the group's mean."""
MAX_PROTECTED_SIMILARITY = 0.9
"""A group is not corrected if a protected crop is this similar to it."""
TARGET_MARGIN = 4.0
"""The distance in logits beyond the threshold at which a unit puts its group, so that similar crops follow."""
MIN_MARGIN = 1.0
"""A crop that is closer than this to the threshold counts as misjudged."""


@dataclass(frozen=True, eq=False)
class ReplaySet:
    """The features of public crops of one class."""

    features: FloatArray

    @cached_property
    def mean(self) -> FloatArray:
        return self.features.mean(axis=0)

    @cached_property
    def precision(self) -> FloatArray:
        """The regularized inverse covariance."""
        std = self.features.std(axis=0) + np.float32(1e-3)
        standardized = (self.features - self.mean) / std
        correlation = standardized.T @ standardized / len(standardized)
        return np.linalg.inv(correlation + SHRINKAGE * np.eye(len(std), dtype=np.float32)) / np.outer(std, std)


def append_correction_units(
    head: VerifierHead,
    groups: Sequence[FloatArray],
    accept: bool,
    replay: ReplaySet,
    protected: FloatArray,
    max_unit_count: int,
) -> VerifierHead:
    """Return `head` with units that make it accept, or reject, the crops of `groups`, earlier groups first.

    Each group holds the features of related crops. `replay` and `protected` hold those of crops of the opposite
    class, from public data and from the site; their logits do not change.
    """
    sign = 1 if accept else -1
    max_hidden_size = len(head.hidden_bias) + max_unit_count

    def compute_margins(features: FloatArray) -> FloatArray:
        return sign * (head.compute_logits(features) - head.threshold)

    if all((compute_margins(group) >= MIN_MARGIN).all() for group in groups):
        return head
    protected_offsets = np.concatenate([replay.features, protected]) - replay.mean
    single_crops = [crop[None] for group in groups if len(group) > 1 for crop in group]
    for group in (*groups, *single_crops):  # a single crop gets a unit only if that of its group was not enough
        margins = compute_margins(group)
        if not (margins < MIN_MARGIN).any() or len(head.hidden_bias) >= max_hidden_size:
            continue
        offset = group[margins < TARGET_MARGIN].mean(axis=0) - replay.mean
        direction = replay.precision @ offset
        direction /= direction @ offset
        min_similarity = max(MIN_SIMILARITY, float((protected_offsets @ direction).max()))
        if min_similarity < MAX_PROTECTED_SIMILARITY:
            gain = (TARGET_MARGIN - margins.min()) / (1 - min_similarity)
            head = _append_unit(head, direction, -(direction @ replay.mean + min_similarity), sign * gain)
    return head


def remove_last_units(head: VerifierHead, unit_count: int) -> VerifierHead:
    size = len(head.hidden_bias) - unit_count
    return replace(
        head,
        hidden_weight=head.hidden_weight[:, :size],
        hidden_bias=head.hidden_bias[:size],
        output_weight=head.output_weight[:size],
    )


def _append_unit(head: VerifierHead, weight: FloatArray, bias: float, output_weight: float) -> VerifierHead:
    scale = abs(output_weight)  # the head is stored in float16, in which unscaled weights would be subnormal
    return replace(
        head,
        hidden_weight=np.column_stack([head.hidden_weight, weight * scale]).astype(np.float32),
        hidden_bias=np.append(head.hidden_bias, bias * scale).astype(np.float32),
        output_weight=np.append(head.output_weight, np.sign(output_weight)).astype(np.float32),
    )
