"""The median image, and the model's summary of its training images."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from emberwatch.drift.image_statistics import HEIGHT, WIDTH, compute_median_image, make_thumbnail
from emberwatch.drift.novelty import FeatureReference, build_reference


@given(arrays(np.uint8, st.tuples(st.integers(1, 12), st.just(2), st.just(3))))
def test_median_image_equals_numpy(images):
    assert np.array_equal(compute_median_image(list(images)), np.sort(images, axis=0)[len(images) // 2])


@given(st.integers(1, 900), st.integers(1, 900))
def test_thumbnail_has_fixed_size_and_rgb_order(width, height):
    thumbnail = make_thumbnail(np.full((height, width, 3), (1, 2, 3), np.uint8), "bgr")
    assert thumbnail.shape == (HEIGHT, WIDTH, 3)
    assert (thumbnail == (3, 2, 1)).all()


@pytest.mark.parametrize(("width", "scale"), [(16, 1), (256, 1e-4), (1024, 1e6)])
def test_reference_is_small_and_covers_held_out_images(width, scale):
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(4, width))
    features = scale * (centers[rng.integers(4, size=900)] + 0.3 * rng.normal(size=(900, width)))
    network = SimpleNamespace(detect=lambda index: SimpleNamespace(features=features[index]))
    text = json.dumps(build_reference(network, range(600)))
    reference = FeatureReference.from_detector(SimpleNamespace(info=SimpleNamespace(reference=json.loads(text))))
    assert len(text) < 30_000
    assert 0.88 < np.mean([reference.compute_novelty(row) <= 1 for row in features[600:]]) < 1
    assert reference.compute_novelty(scale * rng.normal(size=width)) > 1


def test_too_few_images_give_no_reference(detector):
    assert build_reference(detector, []) == {}
