import pytest

from emberwatch.alarms.regions import RegionFilter
from emberwatch.cameras.settings import CameraSettings


def make_filter(**fields):
    settings = CameraSettings(**fields)
    return RegionFilter(settings.masks, settings.zones)


@pytest.mark.parametrize(
    ("masks", "box", "expected"),
    [
        ([[0, 0, 0.3, 0.3]], (0.1, 0.1, 0.2, 0.2), False),
        ([[0, 0, 0.3, 0.3]], (0.1, 0.1, 0.6, 0.6), True),
        ([[0, 0, 0.3, 0.3], [0, 0, 0.4, 0.4]], (0.1, 0.1, 0.2, 0.2), False),
        ([[[0, 0], [1, 0], [0, 1]]], (0.1, 0.1, 0.2, 0.2), False),
        ([[[0, 0], [1, 0], [0, 1]]], (0.8, 0.8, 1, 1), True),
        ([[0.9, 0.9, 1, 1]], (0.999, 0.999, 1, 1), False),
    ],
)
def test_mask_hides_box_that_is_mostly_inside(masks, box, expected):
    assert make_filter(masks=masks).is_watched(box, "fire") is expected


def test_mask_with_label_hides_only_that_class():
    regions = make_filter(masks=[{"area": [0, 0, 0.5, 0.5], "label": "smoke"}])
    assert not regions.is_watched((0.1, 0.1, 0.2, 0.2), "smoke")
    assert regions.is_watched((0.1, 0.1, 0.2, 0.2), "fire")


@pytest.mark.parametrize(
    ("box", "zone"),
    [((0.1, 0.1, 0.2, 0.2), "bay"), ((0.5, 0.5, 1, 1), "bin"), ((0.5, 0.1, 0.6, 0.2), None)],
    ids=["inside", "engulfing", "outside"],
)
def test_only_boxes_in_zones_are_watched(box, zone):
    regions = make_filter(zones={"bay": [0, 0, 0.4, 1], "bin": [0.8, 0.8, 0.85, 0.85]})
    assert regions.find_zone(box) == zone
    assert regions.is_watched(box, "fire") == (zone is not None)
