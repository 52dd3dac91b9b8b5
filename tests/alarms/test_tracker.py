from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from emberwatch.alarms.alarm import Alarm
from emberwatch.alarms.observations import Observation
from emberwatch.alarms.settings import RuleSettings
from emberwatch.alarms.tracker import AlarmTracker

LEFT = Observation((0.05, 0.5, 0.15, 0.6), "fire", 0.8)
RIGHT = Observation((0.8, 0.5, 0.9, 0.6), "fire", 0.7)
BESIDE_LEFT = Observation((0.2, 0.5, 0.3, 0.6), "fire", 0.78)
TOUCHING_LEFT = Observation((0.15, 0.5, 0.25, 0.6), "fire", 0.78)
PLUME = Observation((0.05, 0.1, 0.3, 0.45), "smoke", 0.6)
WEAK = replace(LEFT, score=0.3, weight=0.0)


def update_tracker(tracker, observations, time_s):
    """Process one frame without a verifier, and return the alarms that it opens and those that it ends."""
    ended = tracker.add_frame(observations, time_s)
    opened = [
        tracker.open_alarm(track.observations[0], tracker.list_uncovered_observations(), time_s)
        for track in tracker.list_ready_tracks()
        if track.observations
    ]
    return opened, ended


def run_tracker(get_observations, duration_s, rate=25, resumed=(), mark_false_at_s=None):
    """Return the times at which alarms open and end, analysing only the frames that the tracker asks for."""
    tracker, start_times_s, end_times_s = AlarmTracker(RuleSettings()), [], []
    tracker.alarms += resumed
    for time_s in (index / rate for index in range(round(duration_s * rate))):
        if time_s == mark_false_at_s:
            tracker.alarms[0].is_marked_false = True
        if time_s >= tracker.next_frame_time_s:
            opened, ended = update_tracker(tracker, get_observations(time_s), time_s)
            start_times_s += [time_s] * len(opened)
            end_times_s += [time_s] * len(ended)
    return start_times_s, end_times_s


@given(st.floats(0, 3), st.sampled_from([5, 7.5, 10, 12.5, 15, 23.976, 25, 30, 60]))
def test_fire_alarms_once_within_one_second_at_any_frame_rate(onset_s, rate):
    (start_s,), _ = run_tracker(lambda t: [LEFT] * (t >= onset_s), 8, rate)
    assert 0.499 <= start_s - onset_s <= 1.001


def test_slow_camera_opens_after_two_frames_and_ends_after_three():
    assert run_tracker(lambda t: [LEFT] * (299 < t < 601), 1200, 1 / 60) == (pytest.approx([360]), pytest.approx([780]))


@pytest.mark.parametrize(
    ("get_observations", "duration_s", "rate"),
    [
        pytest.param(lambda t: [LEFT] * (t % 3 < 0.4), 30, 25, id="flashes"),
        pytest.param(lambda t: [LEFT] * (t % 1 < 0.1), 30, 25, id="beacon"),
        pytest.param(lambda t: [LEFT] * (round(t / 60) % 4 == 0), 3600, 1 / 60, id="isolated frames"),
        pytest.param(lambda t: [WEAK], 30, 25, id="weak"),
        pytest.param(
            lambda t: [Observation((x := int(t * 10) % 4 / 4, 0, x + 0.05, 0.1), "fire", 0.9)], 9, 10, id="sparks"
        ),
    ],
)
def test_transient_observations_open_no_alarm(get_observations, duration_s, rate):
    assert run_tracker(get_observations, duration_s, rate) == ([], [])


@pytest.mark.parametrize(
    "get_observations",
    [
        pytest.param(lambda t: [LEFT] * (t % 0.4 < 0.2), id="seen half of the time"),
        pytest.param(lambda t: [LEFT] * (t % 10 < 2), id="hidden for 8 s"),
        pytest.param(lambda t: [LEFT, PLUME], id="with its smoke"),
        pytest.param(lambda t: [LEFT] + [PLUME] * (t > 10), id="smoke rises later"),
        pytest.param(lambda t: [replace(LEFT, box=(t / 50, 0.5, t / 50 + 0.1, 0.6))], id="camera pans"),
        pytest.param(lambda t: [replace(LEFT, box=(0.05, 0.5, 0.15 + t / 50, 0.6))], id="grows"),
        pytest.param(lambda t: [LEFT] + [PLUME] * (t > 5) + [BESIDE_LEFT] * (t > 10), id="spreads"),
        pytest.param(lambda t: [LEFT if t < 2 else WEAK], id="dims"),
    ],
)
def test_one_fire_is_one_alarm(get_observations):
    start_times_s, end_times_s = run_tracker(get_observations, 40)
    assert len(start_times_s) == 1
    assert end_times_s == []


@pytest.mark.parametrize(
    ("first", "second", "onset_s"),
    [
        pytest.param(lambda t: [LEFT], RIGHT, 5, id="elsewhere"),
        pytest.param(lambda t: [LEFT] * (t < 3), RIGHT, 10, id="opposite corner 7 s after the first went out"),
        pytest.param(lambda t: [LEFT], BESIDE_LEFT, 5, id="nearby"),
        pytest.param(lambda t: [LEFT], TOUCHING_LEFT, 40, id="touching a stationary box"),
        pytest.param(lambda t: [replace(LEFT, zone="a")], replace(TOUCHING_LEFT, zone="b"), 1, id="neighboring zone"),
    ],
)
def test_second_fire_alarms_as_soon_as_it_would_alone(first, second, onset_s):
    (alone_s,), _ = run_tracker(lambda t: [second] * (t >= onset_s), onset_s + 3)
    start_times_s, _ = run_tracker(lambda t: first(t) + [second] * (t >= onset_s), onset_s + 3)
    assert start_times_s == [0.52, alone_s]


def test_concurrent_alarms_end_separately():
    assert run_tracker(lambda t: [LEFT] + [RIGHT] * (5 <= t < 10), 30) == ([0.52, 5.52], [20])


@pytest.mark.parametrize(
    "fire",
    [
        pytest.param(TOUCHING_LEFT, id="new box"),
        pytest.param(replace(LEFT, label="smoke"), id="new label"),
        pytest.param(replace(LEFT, box=(0.02, 0.45, 0.18, 0.6)), id="growth"),
        pytest.param(replace(LEFT, box=(0.06, 0.52, 0.1, 0.56)), id="small box inside"),
    ],
)
def test_false_alarm_covers_only_its_own_box(fire):
    start_times_s, _ = run_tracker(lambda t: [LEFT] + [fire] * (t >= 2), 15, mark_false_at_s=1)
    assert start_times_s == [0.52, pytest.approx(2.7, abs=0.2)]


def test_false_alarm_covers_its_jittering_box():
    def get_observations(time_s):
        offset = time_s * 7 % 0.03
        return [replace(LEFT, box=(0.05 + offset, 0.5, 0.15 + offset, 0.6 + offset))]

    assert run_tracker(get_observations, 100, mark_false_at_s=1) == ([0.52], [])


def test_fire_that_joined_an_alarm_alarms_when_that_is_marked_false():
    start_times_s, _ = run_tracker(lambda t: [LEFT] + [TOUCHING_LEFT] * (t >= 2), 15, mark_false_at_s=10)
    assert start_times_s == [0.52, 10.52]


def test_fire_that_returns_after_the_end_alarms_again():
    assert run_tracker(lambda t: [LEFT] * (t < 2 or t >= 20), 22) == ([0.52, 20.52], [12.2])


def test_weak_observations_keep_alarm_open_for_limited_time():
    assert run_tracker(lambda t: [LEFT if t < 2 else WEAK], 100)[1] == [72.2]
    assert run_tracker(lambda t: [LEFT if t < 90 else WEAK], 3600, 1 / 60)[1] == pytest.approx([24 * 60])


def test_outage_does_not_count_towards_clear_time():
    tracker = AlarmTracker(RuleSettings())
    for time_s in (0, 1, 600, 600.25, 600.5, 600.75):
        update_tracker(tracker, [LEFT] * (time_s < 600), time_s)
    assert len(tracker.alarms) == 1


def test_confirmed_observation_alarms_on_its_first_frame():
    assert run_tracker(lambda t: [replace(PLUME, is_confirmed=True)], 300, 1 / 60) == ([0], [])


@pytest.mark.parametrize(("observations", "expected_ids"), [([LEFT], [True]), ([RIGHT], [False]), ([], [])])
def test_resumed_alarm_keeps_its_id_only_for_its_own_fire(observations, expected_ids):
    tracker, opened = AlarmTracker(RuleSettings()), []
    tracker.alarms.append(Alarm([LEFT], id="old", is_resumed=True, is_announced=False))
    for time_s in range(20):
        opened += update_tracker(tracker, observations, time_s)[0]
    assert [alarm.id == "old" for alarm in opened] == expected_ids
    assert tracker.alarms == opened


@given(st.lists(st.tuples(st.floats(0, 20), st.lists(st.sampled_from([LEFT, RIGHT, PLUME, WEAK]))), max_size=60))
def test_each_alarm_opens_once_and_ends_at_most_once(frames):
    tracker, all_alarms, open_alarms, time_s = AlarmTracker(RuleSettings()), set(), set(), 0
    for step_s, observations in frames:
        time_s += step_s
        opened, ended = update_tracker(tracker, observations, time_s)
        assert not all_alarms & set(opened)
        assert set(ended) <= open_alarms
        all_alarms, open_alarms = all_alarms | set(opened), (open_alarms | set(opened)) - set(ended)
        assert open_alarms == set(tracker.alarms)
