from types import SimpleNamespace

import numpy as np

from emberwatch.plumes.appearance import MAX_BOX_COUNT, AppearanceCheck
from emberwatch.plumes.tracker import PLUME_TIMEOUT_S, PlumeTracker, Region, find_regions


def make_region(left, logit=9.0, width=0.02):
    return Region(np.array([left, 0.5, left + width, 0.52], np.float32), logit)


def count_plumes(samples):
    tracker, counts = PlumeTracker(), []
    for minute, regions in enumerate(samples):
        tracker.update_tracks(regions, 60.0 * minute)
        counts.append(len(tracker.list_plumes()))
    return counts


def test_two_samples_confirm_nothing_and_three_strong_ones_confirm():
    assert count_plumes([[make_region(0.3)], [make_region(0.3)], [], []]) == [0, 0, 0, 0]
    assert count_plumes([[make_region(0.3, width=width)] for width in (0.02, 0.03, 0.05)]) == [0, 0, 1]


def test_region_that_leaves_its_origin_is_not_confirmed():
    assert not any(count_plumes([[make_region(0.1 + 0.03 * minute)] for minute in range(12)]))


def test_regions_of_several_scales_are_one_plume():
    assert count_plumes([[make_region(0.3), make_region(0.29, 5, width=0.1)]] * 4) == [0, 0, 1, 1]


def test_plume_lasts_while_a_mature_region_covers_it_and_then_times_out():
    tracker = PlumeTracker()
    for minute in range(60):
        tracker.update_tracks(
            [make_region(0.3)] if minute < 3 else [], 60.0 * minute, [make_region(0.3, 0.0, width=0.2)]
        )
    (plume,) = tracker.list_plumes()
    assert plume.box[2] == np.float32(0.5)
    tracker.update_tracks([], plume.seen_at_s + PLUME_TIMEOUT_S + 1)
    assert not tracker.list_plumes()


def test_clutter_raises_the_logit_that_counts():
    clutter = [[make_region(0.01 + 0.04 * minute, 3.0), make_region(0.55 + 0.04 * minute, 3.0)] for minute in range(10)]
    weak_plume = [[make_region(0.5, 3.0)]] * 5
    assert count_plumes(weak_plume)[-1] == 1
    assert not any(count_plumes(clutter + weak_plume))
    assert count_plumes(clutter + [[make_region(0.5)]] * 3)[-1] == 1


def test_regions_are_connected_cells_with_their_best_logit():
    logits = np.full((10, 20), -8, np.float32)
    logits[2:4, 5:8], logits[3, 6], logits[8, 19] = 1, 4, 0
    first, second = find_regions(logits, np.array([0.05, 0.1], np.float32))
    np.testing.assert_allclose(first.box, [0.25, 0.2, 0.4, 0.4], atol=1e-6)
    assert (first.logit, second.logit) == (4, 0)


class BrightnessVerifier:
    """Its logit is a tenth of the image's brightness. It fails on a black image."""

    call_count = 0

    def verify_box(self, image, box):
        self.call_count += 1
        return SimpleNamespace(logit=1 / (10 / int(image.max())))


def find_confirmation_minute(logit, present_level, past_level=100):
    tracker, images = PlumeTracker(), [np.full((9, 16, 3), level, np.uint8) for level in (present_level, past_level)]
    for minute in range(12):
        check = AppearanceCheck(BrightnessVerifier(), *images)
        tracker.update_tracks([make_region(0.3, logit)], 60.0 * minute, check_appearance=check.compute_evidence)
        if tracker.list_plumes():
            return minute
    return None


def test_faint_region_is_confirmed_only_if_it_has_come_to_look_like_smoke():
    assert find_confirmation_minute(2.2, present_level=160) == 2
    assert find_confirmation_minute(2.2, present_level=100) is None


def test_verifier_cannot_hide_a_distinct_plume():
    assert find_confirmation_minute(7.0, present_level=10) == 2


def test_failed_verifier_changes_nothing():
    assert find_confirmation_minute(3.0, present_level=0) == count_plumes([[make_region(0.3, 3.0)]] * 9).index(1)


def test_verifications_of_one_sample_are_bounded():
    verifier, image = BrightnessVerifier(), np.ones((9, 16, 3), np.uint8)
    regions = [make_region(0.1 * index) for index in range(9)]
    PlumeTracker().update_tracks(
        regions, 0.0, check_appearance=AppearanceCheck(verifier, image, image).compute_evidence
    )
    assert verifier.call_count == 2 * MAX_BOX_COUNT
