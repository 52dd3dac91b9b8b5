import numpy as np
import pytest

from emberwatch.media.frames import ArrayFrame
from emberwatch.runtime.detections import Detections
from emberwatch.runtime.detector import Detector
from emberwatch.runtime.tile_scheduler import CHANGE_TILES_PER_S, SWEEP_TILES_PER_S, TileScheduler
from emberwatch.runtime.tiling import MAX_STILL_TILES, add_tile_detections, get_logit_margin, list_tiles, merge_flames
from tests.support.color_model import FIRE, SMOKE

WIDTH, HEIGHT, INTERVAL_S = 2560, 1440, 0.3125


class RecordingFrame(ArrayFrame):
    def __init__(self, rgb, regions):
        super().__init__(rgb, 320)
        self.regions = regions

    def decode_region(self, region):
        self.regions.append(region)
        return super().decode_region(region)


@pytest.fixture(scope="module")
def detector(color_model):
    return Detector(color_model, threads=1)


def make_image(color=None, left=1500, top=900):
    image = np.full((HEIGHT, WIDTH, 3), 90, np.uint8)
    if color:
        image[top : top + 64, left : left + 64] = color
    return image


def make_detections(*rows):
    values = np.array(rows, np.float32).reshape(-1, 5)
    return Detections(values[:, :4], values[:, 4], np.zeros(len(values), int), WIDTH, HEIGHT)


def run_scheduler(detector, images, **options):
    scheduler, regions = TileScheduler(), []
    results = [
        scheduler.add_tile_detections(detector, RecordingFrame(image, regions), make_detections(), time_s, **options)
        for image, time_s in zip(images, np.arange(len(images)) * INTERVAL_S, strict=True)
    ]
    return results, regions


@pytest.mark.parametrize("seed", range(10))
def test_tiles_cover_every_pixel(seed):
    width, height, side = np.random.default_rng(seed).integers(20, 900, 3)
    is_covered = np.zeros((height, width), bool)
    for left, top, right, bottom in list_tiles(width, height, side):
        assert (right - left, bottom - top) == (min(side, width), min(side, height))
        is_covered[top:bottom, left:right] = True
    assert is_covered.all()


@pytest.mark.parametrize(("color", "expected"), [(FIRE, True), (SMOKE, False)])
def test_tiles_of_a_still_report_fire_only(detector, color, expected):
    image = make_image(color)
    detections = add_tile_detections(lambda tile: detector.detect(tile, "rgb"), image, make_detections(), 320)
    assert bool(detections) == expected
    assert ((detections.boxes >= [1480, 880] * 2) & (detections.boxes <= [1584, 984] * 2)).all()


def test_tile_count_of_a_still_is_bounded(detector):
    shapes = []

    def detect_tile(tile):
        shapes.append(tile.shape)
        return make_detections()

    add_tile_detections(detect_tile, make_image(), make_detections(), 64)
    assert MAX_STILL_TILES / 2 < len(shapes) <= MAX_STILL_TILES


def test_fragments_join_and_a_flame_of_the_whole_frame_is_not_repeated():
    flames = np.array([[0, 0, 30, 40, 0.6], [15, 0, 50, 40, 0.7], [510, 510, 530, 530, 0.9]], np.float32)
    merged = merge_flames(make_detections([500, 500, 700, 700, 0.5]), flames)
    assert merged.boxes.tolist() == [[0, 0, 50, 40], [500, 500, 700, 700]]


def test_weak_box_of_the_whole_frame_does_not_hide_a_flame():
    merged = merge_flames(make_detections([0, 0, 44, 44, 0.1]), np.array([[2, 2, 42, 42, 0.75]], np.float32))
    assert merged.scores.tolist() == [0.75]


def test_new_flame_is_tiled_at_once_and_followed(detector):
    results, _ = run_scheduler(detector, [make_image()] * 2 + [make_image(FIRE)] * 4)
    assert [bool(result) for result in results] == [False] * 2 + [True] * 4


def test_focus_box_is_tiled_on_every_frame(detector):
    box = np.array([1500, 900, 1564, 964]) / ([WIDTH, HEIGHT] * 2)
    assert all(run_scheduler(detector, [make_image(FIRE)] * 6, focus_boxes=[box])[0])


def test_zones_direct_changes_and_the_sweep(detector):
    zone = [(0.0, 0.0), (0.1, 0.0), (0.1, 0.1), (0.0, 0.1)]
    two_flames = make_image(FIRE)
    two_flames[40:104, 100:164] = FIRE
    images = [make_image(FIRE, 100, 40)] * 2 + [two_flames] * 6
    results, regions = run_scheduler(detector, images, zones=[zone])
    assert any(results)
    assert max(region[0] for region in regions) < 0.11 * WIDTH


def test_tile_rate_is_bounded_when_everything_changes(detector):
    images = [make_image(), make_image() + 90] * 8
    _, regions = run_scheduler(detector, images)
    duration_s = (len(images) - 1) * INTERVAL_S
    assert SWEEP_TILES_PER_S * duration_s < len(regions) <= (CHANGE_TILES_PER_S + SWEEP_TILES_PER_S) * duration_s


def test_small_frame_is_not_tiled(detector):
    whole = detector.detect(make_image()[:1080, :1920], "rgb")
    assert TileScheduler().add_tile_detections(detector, ArrayFrame(make_image(), 320), whole, 0.0) is whole


def test_only_a_small_box_in_a_tiled_image_has_a_logit_margin():
    small, large = np.array([0, 0, 24, 24]), np.array([0, 0, 300, 300])
    assert get_logit_margin(small, 3840, 2160) > 0
    assert get_logit_margin(large, 3840, 2160) == get_logit_margin(small, 1280, 720) == 0
