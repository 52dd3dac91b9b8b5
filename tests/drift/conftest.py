import numpy as np
import pytest

from emberwatch import Detector
from emberwatch.drift.monitor import DriftMonitor
from emberwatch.drift.novelty import build_reference
from emberwatch.images import encode_jpeg
from tests.support.camera_faults import (
    add_noise,
    make_scene,
)
from tests.support.color_model import write_color_model


@pytest.fixture(scope="session")
def detector(color_model):
    return Detector(color_model, threads=1)


@pytest.fixture(scope="session")
def trained_detector(detector, tmp_path_factory):
    """Return a detector that carries a reference of generated scenes, from dim to bright."""
    directory = tmp_path_factory.mktemp("trained_detector")
    for seed in range(40):
        (directory / f"{seed}.jpg").write_bytes(
            encode_jpeg((make_scene(seed) * (0.5 + seed / 60)).clip(0, 255).astype(np.uint8))
        )
    reference = build_reference(detector, sorted(directory.glob("*.jpg")))
    return Detector(write_color_model(directory / "trained_detector.onnx", reference=reference), threads=1)


class SimulatedCamera:
    """Feeds a monitor one noisy frame a minute, and records the transitions that it reports."""

    def __init__(self, detector, name="gate", **arguments):
        self.detector, self.monitor = detector, DriftMonitor(name, **arguments)
        self.transitions, self.time_s, self._rng = [], 0.0, np.random.default_rng(0)

    def feed_frames(self, image, windows=3, alarm=False):
        detections = self.detector.detect(image, "rgb", conf=0.1)
        for _ in range(7 * windows):
            self.time_s += 60
            frame = add_noise(image, 3, self._rng)
            if status := self.monitor.observe(frame, "rgb", detections, self.detector, self.time_s, alarm):
                self.transitions.append(status.drift)
        return self.monitor.status

    def get_outcome(self, image, **arguments):
        """Return the strongest change if there is drift, else the state."""
        status = self.feed_frames(image, **arguments)
        return status.changes[0].kind if status.drift else status.state


@pytest.fixture
def camera(detector):
    return lambda detector=detector, **arguments: SimulatedCamera(detector, **arguments)
