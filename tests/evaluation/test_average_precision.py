from dataclasses import replace
from itertools import compress

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from emberwatch import CLASSES
from emberwatch.evaluation.metrics.average_precision import (
    compute_box_metrics,
    compute_map50,
    compute_mean_ap,
    match_detections,
)
from tests.support.scored import BOX, OTHER_BOX, make_detections, make_sample

# A coarse grid makes ties in overlap and in score, and overlaps that lie exactly on a level.
boxes = st.builds(
    lambda x, y, w, h: (x, y, x + w, y + h),
    st.integers(0, 3),
    st.integers(0, 3),
    st.integers(4, 10),
    st.integers(8, 10),
)
labels = st.integers(0, 1)
truths = st.lists(st.tuples(labels, boxes), max_size=5)
predictions = st.lists(st.tuples(labels, boxes, st.integers(1, 8).map(lambda n: n / 8)), max_size=8)
scenes = st.lists(st.tuples(truths, predictions), min_size=1, max_size=6)


def compute_coco_precision(scene):
    def iterate_rows(side):
        for image, pair in enumerate(scene):
            for label, (x1, y1, x2, y2), *score in pair[side]:
                box = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1), "iscrowd": 0}
                yield {"image_id": image, "category_id": label, "score": sum(score), **box}

    truth = COCO()
    truth.dataset = {
        "images": [{"id": index} for index in range(len(scene))],
        "categories": [{"id": 0}, {"id": 1}],
        "annotations": [{"id": index + 1, **row} for index, row in enumerate(iterate_rows(0))],
    }
    truth.createIndex()
    scorer = COCOeval(truth, truth.loadRes(list(iterate_rows(1))), "bbox")
    scorer.evaluate()
    scorer.accumulate()
    return scorer.eval["precision"][:, :, :, 0, -1]


def unpack_scene(scene):
    return [make_sample(*truth) for truth, _ in scene], [make_detections(*prediction) for _, prediction in scene]


def assert_equals_pycocotools(scene):
    precision = compute_coco_precision(scene)
    expected = {"map50": precision[0][precision[0] >= 0].mean(), "map50_95": precision[precision >= 0].mean()}
    for label, name in enumerate(CLASSES):
        if precision[0, 0, label] >= 0:
            expected[f"ap50_{name}"] = precision[0, :, label].mean()
            expected[f"ap50_95_{name}"] = precision[:, :, label].mean()
    assert compute_box_metrics(match_detections(*unpack_scene(scene))) == pytest.approx(expected, abs=1e-9)


@settings(max_examples=100)
@given(scenes)
def test_ap_equals_pycocotools(scene):
    assume(any(truth for truth, _ in scene) and any(prediction for _, prediction in scene))
    assert_equals_pycocotools(scene)


def test_only_top_100_detections_per_class_count():
    assert_equals_pycocotools([([(0, BOX)], [(0, OTHER_BOX, 0.9)] * 100 + [(0, BOX, 0.5)])])


@given(scenes, st.randoms(use_true_random=False))
def test_weighting_an_image_equals_repeating_it(scene, random):
    scores = iter(np.random.default_rng(0).permutation(100) / 100)
    scene = [(truth, [(label, box, next(scores)) for label, box, _ in prediction]) for truth, prediction in scene]
    counts = [random.randrange(3) for _ in scene]
    repeated = [pair for pair, count in zip(scene, counts, strict=True) for _ in range(count)]
    assert compute_mean_ap(match_detections(*unpack_scene(scene)), np.array([counts]))[0] == pytest.approx(
        compute_map50(*unpack_scene(repeated))
    )


@pytest.mark.parametrize("scene", [[], [([], [])], [([(0, BOX)], [])], [([], [(0, BOX, 0.9)])]])
def test_map50_is_zero_without_matches(scene):
    assert compute_map50(*unpack_scene(scene)) == 0


def test_unannotated_class_is_ignored():
    samples = [make_sample((1, BOX)), replace(make_sample((0, BOX)), annotated=(True, False))]
    detections = [make_detections((1, BOX, 0.5)), make_detections((0, BOX, 0.9), (1, OTHER_BOX, 0.9))]
    assert compute_map50(samples, detections) == 1
    assert compute_map50([samples[0], make_sample((0, BOX))], detections) == 0.75


@given(scenes, st.randoms(use_true_random=False))
def test_selecting_images_equals_matching_them_alone(scene, random):
    mask = np.array([random.random() < 0.5 for _ in scene])
    selected = {name: item.select_images(mask) for name, item in match_detections(*unpack_scene(scene)).items()}
    assert compute_mean_ap(selected)[0] == compute_map50(*unpack_scene(list(compress(scene, mask))))
