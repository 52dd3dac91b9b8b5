import numpy as np

from emberwatch.plumes.model import CELL_SIZE
from emberwatch.plumes.scene_prior import compute_logit_penalties, estimate_horizon
from tests.support.towers import HORIZON, render_landscape, render_tower_frame


def test_high_sky_and_the_housing_are_penalized_but_not_the_horizon():
    image = render_tower_frame(render_landscape(), 0)
    image[:, :40] = 20
    assert np.abs(estimate_horizon(image)[100:] - HORIZON).max() <= 3
    penalties = compute_logit_penalties(image)
    assert penalties[:4].all()
    assert penalties[:, :3].all()
    assert not penalties[HORIZON // CELL_SIZE - 2 :, 8:].any()
