import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emberwatch import Detections
from emberwatch.runtime.verifier import CROP_SIZE, GRID_SIZE, FeatureExtractor, Verifier, VerifierHead, crop_box


@given(st.integers(1, 700), st.integers(1, 700), st.lists(st.floats(0, 1), min_size=4, max_size=4))
def test_mask_covers_the_box_in_the_crop(width, height, corners):
    left, top, right, bottom = box = (np.sort(np.reshape(corners, (2, 2)), 0) * [width, height]).astype(int).ravel()
    image = np.zeros((height, width, 3), np.uint8)
    image[top:bottom, left:right] = 255
    crop, mask = crop_box(image, box)
    assert crop.shape == (CROP_SIZE, CROP_SIZE, 3)
    assert mask.any()
    is_object_cell = crop[..., 0].reshape(GRID_SIZE, 16, GRID_SIZE, 16).mean((1, 3)) > 127
    assert mask[is_object_cell.ravel()].all()


@pytest.mark.slow
def test_filter_keeps_the_accepted_boxes_of_a_downscaled_image():
    image = np.zeros((200, 400, 3), np.uint8)
    image[:, :200] = np.random.default_rng(0).integers(256, size=(200, 200, 3))
    boxes = np.array([[60, 60, 120, 120], [280, 60, 340, 120]], np.float32)
    noise, black = (FeatureExtractor().extract_features(image, box) for box in boxes)
    direction = noise - black
    head = VerifierHead(direction[:, None], -(direction @ black)[None], np.ones(1), 0, direction @ direction / 2)
    detections = Detections(2 * boxes[::-1], np.array([0.9, 0.8]), np.array([0, 1]), 800, 400)
    assert Verifier(head).filter_detections(image, detections).labels.tolist() == [1]
