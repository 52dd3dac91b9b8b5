"""Oversampling of a small source.

Eighty frames from a new camera are under 2% of five thousand images, too few for a short retraining to learn from.
"""

from dataclasses import replace
from pathlib import Path

from emberwatch.sample import Sample


def oversample_source(samples: list[Sample], source: Path, fraction: float, max_repeats: int) -> list[Sample]:
    """Raise the weights of the images under `source` to `fraction` of the total, by at most `max_repeats` times."""
    source_weight = sum(sample.weight for sample in samples if sample.image.is_relative_to(source))
    if not source_weight:
        return samples
    other_weight = sum(sample.weight for sample in samples) - source_weight
    factor = min(max(1, fraction / (1 - fraction) * other_weight / source_weight), max_repeats)
    return [
        replace(sample, weight=sample.weight * factor) if sample.image.is_relative_to(source) else sample
        for sample in samples
    ]
