import threading

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from emberwatch.cameras.scheduling.load_controller import LoadController, Need, RateState
from emberwatch.cameras.scheduling.scene_change import SceneChangeDetector
from emberwatch.cameras.scheduling.worker_pool import WorkerPool
from tests.support.footage import MIDDLE, make_scene_image

FULL_RATE_CORES, REDUCED_RATE_CORES = 0.07, 0.01


def create_controller(camera_count):
    controller, states = LoadController(2), [RateState() for _ in range(camera_count)]
    controller.set_cameras(states)
    return controller, states


def simulate_load(controller, states, duration_s):
    for _ in range(duration_s):
        controller.record_task(
            sum(FULL_RATE_CORES if state.is_full_rate else REDUCED_RATE_CORES for state in states), 0, 2
        )
        load = controller.update_load(1)
    return load


@given(st.integers(1, 160))
def test_quota_uses_spare_cpu_without_saturating_it(camera_count):
    load = simulate_load(*create_controller(camera_count), 60)
    assert load.utilization < 0.95
    assert load.reduced_camera_count == 0 if camera_count <= 20 else load.utilization > 0.6
    assert not load.is_overloaded


def test_new_candidates_get_the_full_rate_at_once_on_a_saturated_machine():
    controller, states = create_controller(190)
    assert simulate_load(controller, states, 20).reduced_camera_count == 190
    for state in states[:10]:
        controller.set_need(state, Need.WEAK_DETECTION)
    assert [state.is_full_rate for state in states[:11]] == [True] * 10 + [False]


def test_constant_weak_detections_do_not_displace_a_new_candidate():
    controller, states = create_controller(190)
    for state in states[:40]:
        controller.set_need(state, Need.WEAK_DETECTION)
    simulate_load(controller, states, 15)
    controller.set_need(states[-1], Need.WEAK_DETECTION)
    assert [state for state in states if state.is_full_rate] == [states[-1]]


def test_camera_with_exhausted_weak_credit_is_urgent_again_for_a_pending_track():
    controller, states = create_controller(190)
    for _ in range(6):  # each weak detection ends before the next update
        controller.set_need(states[0], Need.WEAK_DETECTION)
        controller.set_need(states[0], Need.NONE)
        simulate_load(controller, states, 1)
    controller.set_need(states[0], Need.WEAK_DETECTION)
    assert not states[0].is_full_rate
    controller.set_need(states[0], Need.PENDING_TRACK)
    assert states[0].is_full_rate


def test_alarms_and_scene_changes_take_the_quota_before_quiet_cameras():
    controller, states = create_controller(40)
    controller.set_need(states[-1], Need.ALARM)
    controller.set_need(states[-2], Need.SCENE_CHANGE)
    assert states[-1].is_full_rate
    assert states[-2].is_full_rate
    assert sum(state.is_full_rate for state in states) == 16


def test_overload_spans_sustained_waits_after_startup():
    controller, _ = create_controller(1)
    is_overloaded = [controller.update_load(1, wait_s).is_overloaded for wait_s in [4] * 16 + [2] * 10]
    assert is_overloaded == [False] * 14 + [True] * 11 + [False]


def test_pool_runs_the_earliest_deadline_first_and_survives_errors():
    pool, order, is_done = WorkerPool(1), [], threading.Event()
    pool.submit_task(is_done.set, 100)
    pool.submit_task(lambda: order.append("normal"), 50)
    pool.submit_task(lambda: 1 / 0, 20)
    pool.submit_task(lambda: order.append("urgent"), 0)
    pool.start_workers()
    assert is_done.wait(30)
    pool.stop_workers(30)
    assert order == ["urgent", "normal"]


def test_scene_change_ignores_noise_and_steady_motion():
    detector = SceneChangeDetector()
    assert not any(detector.detect_change(make_scene_image(seed=seed)) for seed in range(3))
    changes = [
        detector.detect_change(make_scene_image(*[MIDDLE] * (step % 2), color=(255, 255, 255))) for step in range(1, 6)
    ]
    assert changes == [True, False, False, False, False]
    assert detector.detect_change(np.zeros((192, 320, 3), np.uint8))
