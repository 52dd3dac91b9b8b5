from types import SimpleNamespace

import numpy as np
import pytest

from emberwatch import Detector
from emberwatch.cameras.manager import CameraManager
from emberwatch.cameras.scheduling.frame_selector import FrameSelector
from emberwatch.cameras.scheduling.load_controller import Need
from emberwatch.media.packet_buffer import PacketBuffer
from tests.support.footage import read_packets, write_video
from tests.support.receivers import SimulatedClock

pytestmark = pytest.mark.slow


@pytest.fixture
def play_video(tmp_path, color_model, monkeypatch):
    """Return a function that streams a video on a simulated clock, with the full rate only from `min_need` on."""
    clock, detector = SimulatedClock(), Detector(color_model, threads=1)
    monkeypatch.setattr("emberwatch.cameras.scheduling.frame_selector.time", clock)

    def stream_packets(duration_s, coding, fire=(0, 0), min_need=Need.ALARM, delays_s=None):
        def set_need(state, need):
            state.need, state.is_full_rate = need, need >= min_need

        codec, packets = read_packets(write_video(tmp_path / "a.ts", duration_s, fire, x264=f"scenecut=0:{coding}"))
        buffer, result = PacketBuffer(codec), SimpleNamespace(frame_times_s=[], frame_indices=[], alarm_times_s=[])
        with CameraManager(tmp_path, clock=clock, threaded=False) as manager:
            camera = manager.get_camera("gate", "live")
            analyse_frame = camera.analyse_frame

            def record_frame(detector, frame, time_s):
                result.frame_times_s.append(round(time_s, 2))
                result.frame_indices.append(frame.index)
                return analyse_frame(detector, frame, time_s)

            camera.analyse_frame = record_frame
            camera.on_alarm_start = lambda _: result.alarm_times_s.append(camera.clock_s)
            selector = FrameSelector(camera, lambda: detector, set_need)
            for index, packet in enumerate(packets):
                clock.advance((delays_s or {}).get(index, 0))
                buffer.add_packet(packet, clock.monotonic())
                if selector.is_frame_due(buffer):
                    selector.analyse_frames(buffer)
                clock.advance(1 / 25)
        return result

    return stream_packets


@pytest.mark.parametrize("coding", ["keyint=50:bframes=0", "keyint=50:bframes=3", "keyint=25:bframes=0"])
def test_quiet_camera_is_analysed_at_key_frames_only(play_video, coding):
    times_s = play_video(10.1, coding).frame_times_s
    assert [time_s % 1 for time_s in times_s] == [0] * 6


@pytest.mark.parametrize("coding", ["keyint=1", "keyint=75", "keyint=100", "keyint=500", "keyint=50:intra-refresh=1"])
def test_quiet_camera_is_analysed_about_every_two_seconds_at_any_key_frame_interval(play_video, coding):
    times_s = play_video(14.5, f"bframes=0:{coding}").frame_times_s
    gaps_s = np.diff([time_s for time_s in times_s if time_s >= 4] + [14.5])
    assert gaps_s.max() <= 2.3
    assert len(gaps_s) <= 8


@pytest.mark.parametrize("coding", ["keyint=50:bframes=0", "keyint=50:bframes=3", "keyint=100:bframes=0"])
def test_fire_between_analyses_is_replayed_from_the_buffer(play_video, coding):
    result = play_video(7, coding, fire=(4.1, 7))
    (alarm_time_s,) = result.alarm_times_s
    assert alarm_time_s == pytest.approx(6, abs=0.05)
    assert result.frame_times_s == sorted(result.frame_times_s)
    assert np.diff([time_s for time_s in result.frame_times_s if time_s >= 4]).max() < 0.45


def test_scene_change_restores_the_full_rate_from_the_previous_key_frame(play_video):
    times_s = play_video(
        3, "keyint=50:bframes=0", min_need=Need.SCENE_CHANGE
    ).frame_times_s  # a bar grows in each video
    assert times_s[0] == 0
    assert np.diff(times_s).max() < 0.45


def test_delivery_delays_do_not_cause_decoding_between_key_frames(play_video):
    result = play_video(10.1, "keyint=50:bframes=0", delays_s={110: 0.9, 230: 0.7})
    assert result.frame_indices == [0, 50, 100, 150, 200, 250]
