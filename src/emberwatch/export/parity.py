"""Checks that two forms of a network give the same outputs on real images of several shapes."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from emberwatch.errors import EmberwatchError
from emberwatch.images import ImageArray, decode_image, letterbox_image
from emberwatch.runtime.engines import Engine
from emberwatch.runtime.model_info import ModelInfo
from emberwatch.sample import Sample
from emberwatch.utils.sampling import sample_evenly

SHAPES = ((1, 1), (1, 9 / 16), (3 / 4, 1), (1.5, 1.5 * 3 / 4))
"""Widths and heights, as multiples of the model's size."""
FLOAT_TOLERANCE = 2e-3


def generate_padded_images(samples: Sequence[Sample], info: ModelInfo, count: int = 8) -> Iterator[ImageArray]:
    """Yield up to `count` images from all over `samples`, stretched to each of `SHAPES` in turn."""
    repeated_samples = [sample for sample in samples for _ in SHAPES]
    for sample, (width, height) in zip(sample_evenly(repeated_samples, count), itertools.cycle(SHAPES)):
        resized_size = round(width * info.size), round(height * info.size)
        yield letterbox_image(decode_image(sample.image, max(resized_size)).pixels, resized_size, info.multiple)


def measure_max_errors(first: Engine, second: Engine, padded_images: Iterable[ImageArray]) -> tuple[float, float]:
    """Return the largest difference in any score, and in any offset after the decoder's tanh."""
    errors = []
    for image in padded_images:
        (scores, offsets, _), (other_scores, other_offsets, _) = first.run(image), second.run(image)
        errors.append([np.abs(scores - other_scores).max(), np.abs(np.tanh(offsets) - np.tanh(other_offsets)).max()])
    score_error, offset_error = np.max(errors, axis=0).tolist()
    return score_error, offset_error


def check_parity(step_name: str, first: Engine, second: Engine, padded_images: Iterable[ImageArray]) -> float:
    """Return the largest error, or raise `EmberwatchError` if it exceeds `FLOAT_TOLERANCE`."""
    error = float(np.max(measure_max_errors(first, second, padded_images)))
    if not error <= FLOAT_TOLERANCE:
        raise EmberwatchError(f"{step_name} changed the outputs by {error:.2g}, over {FLOAT_TOLERANCE}. Train again.")
    return error
