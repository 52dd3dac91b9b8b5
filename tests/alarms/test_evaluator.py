import threading

import numpy as np
import pytest

from emberwatch.alarms import verification
from emberwatch.alarms.evaluator import AlarmEvaluator
from emberwatch.alarms.settings import RuleSettings
from emberwatch.alarms.verification import VerifierPool
from tests.support.footage import MIDDLE, make_scene_image
from tests.support.scripted_detector import ScriptedVerifier, make_detections, make_detector
from tests.support.waiting import wait_until

LAMP, BESIDE_LAMP = (0.1, 0.1, 0.2, 0.2), (0.2, 0.1, 0.3, 0.2)
BACKGROUND, PATCH = make_scene_image(), make_scene_image(MIDDLE)
NOISE = np.random.default_rng(0).integers(0, 5, (7, *PATCH.shape), np.uint8) * np.uint8([0, 1, 1])


def draw_repeated(time_s):
    return PATCH


def draw_still(time_s):
    return PATCH + NOISE[round(time_s * 10) % len(NOISE)]


def draw_dimming(time_s):
    return (PATCH * (1 - time_s % 1 / 2)).astype(np.uint8)


def draw_passer_by(time_s):
    left = 0.4 + time_s % 1 / 5
    return np.minimum(PATCH, make_scene_image((left, 0, left + 0.015, 1), color=(0, 0, 0)))


def draw_flickering(time_s):
    return make_scene_image((0.4, 0.33 + 0.13 * (round(time_s * 10) % 3), 0.6, 0.67), color=(255, 200, 0))


def draw_rare_snapshots(time_s):
    return draw_flickering(time_s // 5 / 10)


def draw_creeping(time_s):
    return make_scene_image((0.4, 0.66 - time_s / 60, 0.6, 0.67), color=(130, 130, 130))


def run_evaluator(evaluator, detector, get_objects, duration_s, draw_image=draw_repeated, start_s=0):
    """Analyse ten frames a second, and return the times at which alarms open."""
    times_s = []
    for time_s in (start_s + index / 10 for index in range(round(duration_s * 10))):
        image, detections = draw_image(time_s), make_detections(*get_objects(time_s))
        changes = evaluator.evaluate_frame(detector, detections, image, lambda image=image: image, time_s)
        times_s += [time_s] * len(changes.opened)
    return times_s


@pytest.fixture
def pool():
    pool = VerifierPool()
    yield pool
    pool.close()


@pytest.mark.parametrize(
    ("draw_image", "label", "score", "expected_count"),
    [
        (draw_still, "fire", 0.3, 0),
        (draw_repeated, "fire", 0.3, 0),
        (draw_still, "smoke", 0.6, 0),
        (draw_dimming, "smoke", 0.6, 0),
        (draw_passer_by, "fire", 0.3, 0),
        (draw_still, "fire", 0.6, 1),
        (draw_flickering, "fire", 0.3, 1),
        (draw_rare_snapshots, "fire", 0.3, 1),
        (draw_creeping, "smoke", 0.3, 1),
    ],
)
def test_low_score_without_verifier_alarms_only_if_box_changes(draw_image, label, score, expected_count):
    evaluator = AlarmEvaluator(RuleSettings())
    times_s = run_evaluator(evaluator, make_detector(), lambda t: [(MIDDLE, label, score)], 12, draw_image)
    assert len(times_s) == expected_count


def test_still_flame_that_appears_alarms_without_verifier():
    def get_objects(time_s):
        return [(MIDDLE, "fire", 0.36)] * (time_s > 2)

    def draw_image(time_s):
        return make_scene_image((0.45, 0.4, 0.55, 0.6), color=(255, 220, 90)) if time_s > 2 else BACKGROUND

    assert run_evaluator(AlarmEvaluator(RuleSettings()), make_detector(), get_objects, 5, draw_image) == [2.6]


@pytest.mark.parametrize(("verifier", "expected_s"), [(None, 7.8), (ScriptedVerifier(lambda box: True), 0.5)])
def test_faint_box_needs_more_time_only_without_verifier(verifier, expected_s):
    evaluator, detector = AlarmEvaluator(RuleSettings(sure_smoke=0)), make_detector(verifier, threshold=0.1)
    (time_s,) = run_evaluator(evaluator, detector, lambda t: [(MIDDLE, "smoke", 0.125)], 10)
    assert time_s == pytest.approx(expected_s, abs=0.11)


@pytest.mark.parametrize("draw_image", [draw_still, draw_repeated])
@pytest.mark.parametrize("is_accepted", [True, False])
def test_verifier_decides_on_still_flame(draw_image, is_accepted):
    detector = make_detector(ScriptedVerifier(lambda box: is_accepted))
    times_s = run_evaluator(AlarmEvaluator(RuleSettings()), detector, lambda t: [(MIDDLE, "fire", 0.36)], 2, draw_image)
    assert len(times_s) == is_accepted


@pytest.mark.parametrize(("score", "margin", "expected_s"), [(0.3, 1, 1.5), (0.3, 5, 0.5), (0.6, 0.5, 0.5)])
def test_doubtful_candidate_must_persist_longer(score, margin, expected_s):
    detector = make_detector(ScriptedVerifier(lambda box: True, margin))
    evaluator = AlarmEvaluator(RuleSettings(sure_fire=0))
    assert run_evaluator(evaluator, detector, lambda t: [(LAMP, "fire", score)], 3) == [expected_s]


def test_faint_box_at_the_verifier_threshold_alarms_only_once_its_score_rises():
    detector, evaluator = make_detector(ScriptedVerifier(lambda box: True, 0.2)), AlarmEvaluator(RuleSettings())
    (alarm_s,) = run_evaluator(evaluator, detector, lambda t: [(LAMP, "fire", 0.3 if t < 20 else 0.6)], 40)
    assert 20 <= alarm_s <= 35


def test_rejected_lamp_is_rechecked_at_bounded_rate():
    verifier, evaluator = ScriptedVerifier(lambda box: False), AlarmEvaluator(RuleSettings())
    assert run_evaluator(evaluator, make_detector(verifier), lambda t: [(LAMP, "fire", 0.6)], 120) == []
    assert 10 <= len(verifier.boxes) <= 14
    assert not evaluator.tracker.has_pending_track


def test_rejected_moving_object_is_rechecked_at_bounded_rate():
    def get_objects(time_s):
        left = abs(time_s / 4 % 1.6 - 0.8)
        return [((left, 0.1, left + 0.05, 0.2), "fire", 0.6)]

    verifier = ScriptedVerifier(lambda box: False)
    assert run_evaluator(AlarmEvaluator(RuleSettings()), make_detector(verifier), get_objects, 60) == []
    assert 25 <= len(verifier.boxes) <= 40


@pytest.mark.parametrize(
    "get_objects",
    [
        pytest.param(lambda t: [(LAMP, "fire", 0.9)] + [(BESIDE_LAMP, "fire", 0.5)] * (t >= 40), id="beside a lamp"),
        pytest.param(lambda t: [(LAMP if t < 40 else (0.1, 0.1, 0.3, 0.2), "fire", 0.6)], id="grows"),
    ],
)
def test_fire_alarms_promptly_after_rejections(get_objects):
    detector = make_detector(ScriptedVerifier(lambda box: box != LAMP))
    (time_s,) = run_evaluator(AlarmEvaluator(RuleSettings()), detector, get_objects, 45)
    assert 40 <= time_s <= 42


def test_new_model_verifies_rejected_box_again():
    evaluator = AlarmEvaluator(RuleSettings())
    run_evaluator(evaluator, make_detector(ScriptedVerifier(lambda box: False)), lambda t: [(LAMP, "fire", 0.6)], 20)
    detector = make_detector(ScriptedVerifier(lambda box: True), version="new")
    assert run_evaluator(evaluator, detector, lambda t: [(LAMP, "fire", 0.6)], 1, start_s=20) == [20]


def test_verifier_can_be_switched_off():
    detector, evaluator = make_detector(ScriptedVerifier(lambda box: False)), AlarmEvaluator(RuleSettings(verify=False))
    assert run_evaluator(evaluator, detector, lambda t: [(LAMP, "fire", 0.6)], 1) == [0.5]


@pytest.mark.parametrize("has_pool", [True, False])
def test_alarm_opens_if_verifier_fails(pool, has_pool, caplog):
    detector = make_detector(ScriptedVerifier(lambda box: 1 / 0))
    evaluator = AlarmEvaluator(RuleSettings(), pool=pool if has_pool else None)
    assert run_evaluator(evaluator, detector, lambda t: [(LAMP, "fire", 0.6)], 1) == [0.5]
    assert "alarms open unverified" in (pool.error if has_pool else caplog.text)


@pytest.mark.parametrize("is_overloaded", [True, False])
def test_frames_do_not_wait_for_verifier_and_alarm_opens_without_further_frame(pool, monkeypatch, is_overloaded):
    monkeypatch.setattr(verification, "VERDICT_TIMEOUT_S", 60)
    released = threading.Event()
    detector = make_detector(ScriptedVerifier(lambda box: released.wait(60)))
    evaluator = AlarmEvaluator(RuleSettings(), pool=pool, wait_for_verifier=False)
    assert run_evaluator(evaluator, detector, lambda t: [(LAMP, "fire", 0.6)], 1) == []
    if is_overloaded:
        monkeypatch.setattr(verification, "VERDICT_TIMEOUT_S", 0)
    else:
        released.set()
    ((_, candidate),) = wait_until(lambda: evaluator.collect_verdicts().opened)
    released.set()
    assert (candidate.verification is None) == is_overloaded
    assert (pool.error is not None) == is_overloaded


def test_fire_in_view_alarms_when_snooze_ends():
    evaluator, detector = AlarmEvaluator(RuleSettings()), make_detector()
    evaluator.is_snoozed = True
    assert run_evaluator(evaluator, detector, lambda t: [(LAMP, "fire", 0.6)], 5) == []
    evaluator.is_snoozed = False
    assert run_evaluator(evaluator, detector, lambda t: [(LAMP, "fire", 0.6)], 1, start_s=5) == [5]
