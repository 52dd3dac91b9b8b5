"""The number of held-out images that the gate needs to judge a new detector."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path

from emberwatch.evaluation.training_digests import find_held_out_samples
from emberwatch.registry.settings import GateSettings
from emberwatch.sample import Sample


def describe_test_shortfall(test: Sequence[Sample], gate: GateSettings, *models: Path | None) -> str | None:
    """Return what the `test` images that none of `models` trained on lack, or None if they are enough."""
    held_out = list(compress(test, find_held_out_samples(test, *models)))
    positive_count = sum(bool(len(sample.labels)) for sample in held_out)
    requirements = (
        (positive_count, "fire or smoke", "min_images", gate.min_images),
        (len(held_out) - positive_count, "neither fire nor smoke", "min_negatives", gate.min_negatives),
    )
    shortfalls = [
        f"{count} held-out images show {content}, and gate.{key} asks for {minimum} ({minimum - count} more)"
        for count, content, key, minimum in requirements
        if count < minimum
    ]
    if not shortfalls:
        return None
    return (
        f"The test split is too small, so the gate cannot tell if a new detector is worse: {'; '.join(shortfalls)}."
        " Add images with `emberwatch data add PATH --split test`, and --negatives for those without fire."
    )
