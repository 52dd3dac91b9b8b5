from pathlib import Path

import pytest

from emberwatch.sample import Sample
from emberwatch.training.oversampling import oversample_source


@pytest.mark.parametrize(
    ("old_count", "new_count", "fraction", "expected_weight"),
    [
        (300, 10, 0.25, 10),
        (3000, 10, 0.25, 20),
        (30, 50, 0.25, 1),
        (300, 10, 0, 1),
        (0, 10, 0.25, 1),
        (300, 0, 0.25, 1),
    ],
)
def test_small_source_is_weighted_up_to_its_fraction(old_count, new_count, fraction, expected_weight):
    directories = ["site-archive"] * old_count + ["site"] * new_count
    samples = [Sample(Path(directory, f"{index}.jpg"), 1, 1, None, None) for index, directory in enumerate(directories)]
    weights = [sample.weight for sample in oversample_source(samples, Path("site"), fraction, max_repeats=20)]
    assert weights == pytest.approx([1] * old_count + [expected_weight] * new_count)
