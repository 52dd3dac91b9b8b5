import numpy as np
import pytest

from emberwatch.plumes.history import BACKGROUND, PRESENT, FrameHistory
from tests.support.towers import FIRE_POSITION, render_landscape, render_tower_frame

LANDSCAPE = render_landscape()


def build_history(sample_count):
    history = FrameHistory()
    for minute in range(sample_count):
        history.add_sample(render_tower_frame(LANDSCAPE, minute), 60.0 * minute)
    return history


def compute_difference(history):
    stack = history.build_stack(history.select_background()).astype(float)
    return np.abs(stack[..., PRESENT] - stack[..., BACKGROUND]).mean(axis=2)


@pytest.mark.parametrize(("shift", "gain"), [((0, 0), 1.0), ((4, -2), 1.0), ((0, 0), 0.7), ((-2, 4), 1.1)])
def test_sway_and_exposure_cancel_but_a_plume_remains(shift, gain):
    history = build_history(5)
    history.add_sample(render_tower_frame(LANDSCAPE, 5, plume_age=2, shift=shift, gain=gain), 300.0)
    difference = compute_difference(history)
    x, y = np.add(FIRE_POSITION, shift)
    assert difference[20:-20, 20:200].mean() < 2
    assert difference[y - 4, x + 2] > 15


@pytest.mark.parametrize(
    ("image", "time_s"),
    [
        (render_tower_frame(LANDSCAPE, 5, shift=(60, 0)), 300.0),
        (render_tower_frame(LANDSCAPE, 5)[:200], 300.0),
        (np.zeros((256, 384, 3), np.uint8), 300.0),
        (render_tower_frame(LANDSCAPE, 5), 3600.0),
        (render_tower_frame(LANDSCAPE, 5), 0.0),
    ],
    ids=["panned", "resized", "black", "gap", "clock reset"],
)
def test_incomparable_frame_discards_the_history(image, time_s):
    history = build_history(5)
    assert history.is_ready
    history.add_sample(image, time_s)
    assert len(history.samples) == 1


def test_history_keeps_only_the_samples_of_its_background():
    history = build_history(20)
    assert len(history.samples) == 13
    assert [19 - sample.time_s / 60 for sample in history.select_background()] == [5, 8, 12]
