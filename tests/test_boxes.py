import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from emberwatch import boxes
from emberwatch.training.losses.box_ops import compute_paired_iou

whole_boxes = st.tuples(st.integers(0, 20), st.integers(0, 20), st.integers(1, 20), st.integers(1, 20)).map(
    lambda xywh: boxes.xywh_to_xyxy(np.array([xywh], float))
)


@given(whole_boxes, whole_boxes)
def test_iou_equals_a_count_of_pixels(first, second):
    masks = np.zeros((2, 40, 40), bool)
    for mask, (left, top, right, bottom) in zip(masks, np.vstack([first, second]).astype(int), strict=True):
        mask[top:bottom, left:right] = True
    counted = pytest.approx(masks.all(0).sum() / masks.any(0).sum())
    assert boxes.compute_iou(first, second).item() == counted
    assert compute_paired_iou(torch.tensor(first), torch.tensor(second)).item() == counted


@given(whole_boxes)
def test_clipping_keeps_the_part_inside_the_image(box):
    assert boxes.compute_areas(boxes.clip_boxes(box, 15, 25)) == boxes.compute_intersection(
        box, np.array([[0, 0, 15, 25.0]])
    )
