from dataclasses import replace

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from emberwatch.training.augmentation import clip_to_tile, crop_object, warp_into_region
from tests.support.blobs import make_batch, make_train_settings


@given(st.integers(0, 10**6), st.floats(0.5, 2), st.booleans())
def test_box_stays_on_its_object(seed, zoom, is_cropped):
    image, boxes, rng = np.zeros((90, 160, 3), np.uint8), np.array([[30.0, 20, 100, 70]]), np.random.default_rng(seed)
    image[20:70, 30:100] = 255
    if is_cropped:
        image, boxes = crop_object(image, boxes, rng)
    tile, (left, top, right, bottom), boxes = warp_into_region(image, boxes, (40, 30, 192, 160), zoom, rng)
    assert 40 <= left < right <= 192
    assert 30 <= top < bottom <= 160
    (box,), (is_visible,) = clip_to_tile(boxes, tile)
    if is_visible:
        rows, columns = np.nonzero(tile[..., 1] > 127)
        assert np.abs(box - [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]).max() <= 1.5


def test_pasted_boxes_cover_their_objects(blobs):
    batch = make_batch(blobs, make_train_settings(size=256, batch=32, mosaic=0, paste=1))
    assert len(batch.boxes) > 30
    centers = ((batch.boxes[:, :2] + batch.boxes[:, 2:]) / 2).long()
    brightness = batch.images[batch.batch_indices, centers[:, 1], centers[:, 0]].amax(1).float()
    assert (brightness > batch.images.float().median()).float().mean() > 0.95
    assert batch.positive_cells[batch.batch_indices, centers[:, 1] // 8, centers[:, 0] // 8].all()


def test_only_cells_of_partially_annotated_images_are_masked(blobs):
    samples = [replace(sample, annotated=(True, False)) for sample in blobs[::3]] + blobs[2::3]
    batch = make_batch(samples, make_train_settings(size=128, batch=16, mosaic=0.4, paste=0.3))
    assert batch.annotated_cells[..., 0].all()
    assert torch.equal(batch.annotated_cells[..., 1], ~batch.positive_cells)
    assert 0 < batch.positive_cells.float().mean() < 1


def test_images_from_disk_equal_cached_images(blobs, monkeypatch):
    cached = make_batch(blobs, make_train_settings(paste=0.3))
    monkeypatch.setattr("emberwatch.training.dataset.CACHE_MEMORY_FRACTION", 0)
    torch.testing.assert_close(make_batch(blobs, make_train_settings(paste=0.3)), cached)
