import math

import pytest

from emberwatch.cameras.analysis import FrameAnalyser
from emberwatch.cameras.settings import CameraSettings
from emberwatch.errors import EmberwatchError
from emberwatch.evaluation.plume_sequences import score_plume_model
from emberwatch.media.frames import ArrayFrame
from emberwatch.plumes.detector import PlumeDetector
from emberwatch.plumes.model import load_plume_model
from emberwatch.plumes.sequences import list_sequences
from emberwatch.runtime.detector import Detector
from tests.support.towers import FIRE_POSITION, render_landscape, render_tower_frame, write_tower_sequence

pytestmark = pytest.mark.slow
LANDSCAPE = render_landscape()


@pytest.fixture(scope="module")
def detector(color_model):
    return Detector(color_model, threads=1)


def test_default_camera_alarms_on_a_plume_until_it_is_gone(detector):
    analyser, opened, ended = FrameAnalyser(CameraSettings()), [], []
    for minute in range(55):
        image = render_tower_frame(LANDSCAPE, minute, plume_age=minute - 9 if minute < 36 else 0)
        changes = analyser.analyse_frame(detector, ArrayFrame(image, detector.size), 60.0 * minute).changes
        opened += [(minute, candidate.observation) for _, candidate in changes.opened]
        ended += [minute] * len(changes.ended)
    ((opened_minute, observation),) = opened
    left, top, right, bottom = observation.box
    assert 10 < opened_minute <= 15
    assert observation.label == "smoke"
    assert left * 384 - 8 <= FIRE_POSITION[0] <= right * 384
    assert top * 256 <= FIRE_POSITION[1] <= bottom * 256 + 8
    assert len(ended) == 1
    assert ended[0] >= 36


def test_sway_and_dusk_give_no_plume(detector):
    plume_detector = PlumeDetector()
    for minute in range(20):
        image = render_tower_frame(LANDSCAPE, minute, shift=(minute % 3, minute % 2), gain=1 - 0.03 * minute)
        assert plume_detector.detect_plumes(detector, ArrayFrame(image, detector.size), 60.0 * minute) is None


@pytest.mark.parametrize(("enabled", "interval_s"), [(None, 2), (False, 60)])
def test_fast_or_disabled_camera_decodes_no_frame(detector, enabled, interval_s):
    plume_detector = PlumeDetector(enabled)
    for index in range(200):
        assert plume_detector.detect_plumes(detector, None, index * interval_s) is None


def test_score_counts_plumes_and_smoke_free_time(tmp_path):
    write_tower_sequence(tmp_path / "clear", 8)
    write_tower_sequence(tmp_path / "fire", 14, ignition_minute=6)
    sequences = list_sequences(tmp_path)
    assert [sequence.ignition_s for sequence in sequences] == [math.inf, 360]
    score = score_plume_model(load_plume_model(), sequences)
    assert (score.plume_count, score.false_alarm_count, score.smoke_free_s) == (1, 0, 420 + 360)
    assert 0 < score.median_delay_s <= 300


def test_frames_outside_a_sequence_directory_are_refused(tmp_path):
    with pytest.raises(EmberwatchError, match="subdirectory"):
        list_sequences(write_tower_sequence(tmp_path / "frames", 1))
