import itertools

import av
import cv2
import numpy as np
import pytest

from emberwatch.cameras.health import HealthMonitor
from tests.support.footage import MIDDLE, make_scene_image

SMALL = (32, 18)


def feed_monitor(images, times_s, interval_s=0.25):
    monitor = HealthMonitor(interval_s, 0)
    for image, time_s in zip(images, times_s, strict=False):
        monitor.report_frame(image, time_s)
    return monitor


def generate_noisy_images():
    return (make_scene_image(size=SMALL, seed=seed) for seed in itertools.count())


def generate_clock_images(is_frozen, position):
    """Yield five frames a second of a textured scene under a ticking clock."""
    rng = np.random.default_rng(0)
    scene = cv2.resize(rng.integers(30, 200, (24, 40, 3), np.uint8), (320, 192), interpolation=cv2.INTER_LINEAR)
    for index in range(125):
        image = scene.copy() if is_frozen else scene + rng.integers(0, 4, scene.shape, np.uint8)
        yield cv2.putText(image, f"12:00:{index // 5:02}", position, cv2.FONT_HERSHEY_PLAIN, 0.8, (255, 255, 255))


def transcode_h264(images):
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.gop_size = 320, 192, "yuv420p", 10
    encoder.options = {"preset": "veryfast", "tune": "zerolatency", "qp": "26"}
    for index, image in enumerate(images):
        frame = av.VideoFrame.from_ndarray(image, format="rgb24")
        frame.pts = index
        for packet in encoder.encode(frame):
            yield from (decoded.to_ndarray(format="rgb24") for decoded in decoder.decode(packet))


def test_silent_camera_is_offline_within_ten_seconds():
    monitor = feed_monitor(generate_noisy_images(), range(5))
    assert monitor.get_offline_reason(9) is None
    assert monitor.get_offline_reason(13) == "no frame for 9 s"


def test_camera_that_waits_for_cpu_stays_online_until_analysis_timeout():
    monitor = feed_monitor(generate_noisy_images(), range(5))
    monitor.report_data(40)
    assert monitor.get_offline_reason(41) is None
    monitor.report_data(80)
    assert monitor.get_offline_reason(81) == "no frame was analysed for 77 s"


@pytest.mark.parametrize(
    ("images", "is_frozen"),
    [
        pytest.param([make_scene_image(size=SMALL)], True, id="one image"),
        pytest.param([make_scene_image(size=SMALL), make_scene_image(size=SMALL) + 3], True, id="encoder ripple"),
        pytest.param([make_scene_image(size=SMALL), make_scene_image(MIDDLE, size=SMALL)], False, id="moving loop"),
        pytest.param([image // 8 for image in itertools.islice(generate_noisy_images(), 40)], False, id="dark scene"),
    ],
)
def test_frozen_camera_is_distinguished_from_quiet_scene(images, is_frozen):
    reason = feed_monitor(itertools.cycle(images), (index / 4 for index in range(36))).get_offline_reason(9)
    assert (reason or "").startswith("frozen") is is_frozen


@pytest.mark.parametrize("encode_images", [iter, transcode_h264], ids=["raw", "h264"])
@pytest.mark.parametrize("position", [(4, 14), (230, 186), (120, 100)])
@pytest.mark.parametrize("is_frozen", [True, False])
def test_frozen_image_under_ticking_clock_is_reported(encode_images, position, is_frozen):
    images = encode_images(generate_clock_images(is_frozen, position))
    reason = feed_monitor(images, (index / 5 for index in range(125))).get_offline_reason(25)
    assert (reason or "").startswith("frozen") is is_frozen


def test_failure_counts_unless_camera_is_soon_back():
    monitor = feed_monitor(generate_noisy_images(), [0], interval_s=60)
    monitor.report_failure("refused", 60)
    assert monitor.get_offline_reason(61) is None
    assert monitor.get_offline_reason(63) == "refused"
    monitor.report_frame(make_scene_image(), 64)
    assert monitor.get_offline_reason(65) is None


@pytest.mark.parametrize(
    ("times_s", "online_s", "offline_s"),
    [
        pytest.param([0], 100, 200, id="first frame"),
        pytest.param([0, 1, 2, 3], 8, 12, id="fast"),
        pytest.param([0, 60, 120], 250, 300, id="slow"),
        pytest.param([0, 1, 2, 900, 901], 905, 910, id="after an outage"),
        pytest.param([start + step for start in range(0, 140, 28) for step in range(6)], 120, 125, id="flaky"),
        pytest.param([start + step for start in range(0, 240, 60) for step in range(3)], 242, 400, id="bursts"),
        pytest.param([*range(20), 80, 140, 200], 260, 400, id="slowed down"),
    ],
)
def test_interval_of_posting_camera_is_learnt(times_s, online_s, offline_s):
    monitor = feed_monitor(generate_noisy_images(), times_s, interval_s=None)
    assert monitor.get_offline_reason(online_s) is None
    assert "no frame" in monitor.get_offline_reason(offline_s)
