from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from emberwatch.drift.labelling_queue import LabellingQueue
from tests.support.camera_faults import (
    add_noise,
    darken_frame,
    make_scene,
)


def count_frames(queue):
    return Counter((frame.camera, frame.reason) for frame in queue.list_pending())


def test_near_copy_is_rejected_but_new_object_is_queued(tmp_path):
    queue, view = LabellingQueue(tmp_path), make_scene(0)
    assert queue.add_frame(view, None, "gate", "drift")
    assert not queue.add_frame(
        add_noise(darken_frame(view, 0.1), 5, np.random.default_rng(0)), None, "gate", "uncertain"
    )
    lamp = view.copy()
    lamp[60:75, 100:118] = (255, 220, 0)
    assert queue.add_frame(lamp, None, "gate", "uncertain")


def test_false_alarm_is_queued_once_beside_a_similar_frame(tmp_path):
    queue = LabellingQueue(tmp_path)
    reasons = ["drift", "false_alarm", "false_alarm"]
    assert [bool(queue.add_frame(make_scene(0), None, "gate", reason)) for reason in reasons] == [True, True, False]


def test_eviction_spares_other_cameras_and_false_alarms(tmp_path):
    queue = LabellingQueue(tmp_path, capacity=6)
    sources = [("gate", "false_alarm")] * 3 + [("yard", "uncertain")] + [("roof", "drift")] * 10
    for seed, source in enumerate(sources):
        assert queue.add_frame(make_scene(seed), None, *source)
    assert count_frames(queue) == {("gate", "false_alarm"): 3, ("yard", "uncertain"): 1, ("roof", "drift"): 2}
    assert len(list(queue.directory.glob("*.jpg"))) == 6


def test_queue_of_false_alarms_rejects_other_reasons(tmp_path):
    queue = LabellingQueue(tmp_path, capacity=1)
    queue.add_frame(make_scene(0), None, "gate", "false_alarm")
    assert not queue.add_frame(make_scene(1), None, "gate", "drift")


def test_metadata_of_sent_frames_is_bounded(tmp_path):
    queue = LabellingQueue(tmp_path, capacity=2)
    for seed in range(5):
        queue.add_frame(make_scene(seed), None, "gate", "drift")
        queue.mark_sent(queue.list_pending())
    assert Counter(path.suffix for path in queue.directory.glob("*.*")) == {".json": 2}


def test_concurrent_writers_keep_the_capacity(tmp_path):
    with ThreadPoolExecutor(4) as threads:
        assert all(
            threads.map(
                lambda seed: LabellingQueue(tmp_path, 5).add_frame(make_scene(seed), None, "gate", "drift"), range(16)
            )
        )
    assert len(LabellingQueue(tmp_path)) == len(list(tmp_path.glob("pool/*.jpg"))) == 5
