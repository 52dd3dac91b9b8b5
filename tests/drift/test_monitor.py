"""`DriftMonitor` on a simulated camera."""

import json

import cv2
import numpy as np
import pytest

from emberwatch import Detector, EmberwatchError
from emberwatch.drift import store
from emberwatch.drift.image_statistics import make_thumbnail
from emberwatch.drift.labelling_queue import LabellingQueue
from emberwatch.drift.monitor import DriftMonitor
from emberwatch.drift.report import render_camera_report, write_monitoring_report
from emberwatch.drift.settings import DriftSettings
from tests.support.camera_faults import (
    FAULTS,
    convert_to_infrared,
    darken_frame,
    defocus_frame,
    fog_frame,
    make_scene,
    move_frame,
    tint_frame,
)
from tests.support.color_model import FIRE, write_color_model

DAY = make_scene(1)
NIGHT = darken_frame(DAY, 1, variant=1)
BLACK = np.full_like(DAY, 3)


def add_clock(image):
    return cv2.putText(image.copy(), "2027-01-02 21:15", (4, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255, 255, 255))


def add_patch(image, color, part=np.s_[64:128, 128:192]):
    image = image.copy()
    image[part] = color
    return image


def read_baselines(state):
    (record,) = store.list_records(state)
    return [baseline.statistics for baseline in record.baselines]


@pytest.mark.parametrize("variant", range(4))
@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_starts_and_ends_drift_by_day_and_night(camera, fault, variant):
    gate = camera()
    for light in (DAY, NIGHT):
        assert gate.get_outcome(light) == "steady"
        assert gate.get_outcome(FAULTS[fault](light, 0.5, variant)) == fault
        assert gate.get_outcome(light) == "steady"
    assert gate.transitions == [True, False, True, False]


def test_transient_changes_are_not_drift(camera):
    gate = camera()
    gate.feed_frames(DAY)
    gate.feed_frames(BLACK, windows=2)
    gate.feed_frames(add_patch(DAY, (20, 30, 20), np.s_[40:170, 100:180]), windows=4)  # a parked van
    gate.feed_frames(np.roll(DAY, (2, 3), axis=(0, 1)), windows=4)  # a mast in the wind
    gate.feed_frames(darken_frame(DAY, 0.2), windows=4)  # a cloud
    assert gate.transitions == []


@pytest.mark.parametrize("variant", range(3))
@pytest.mark.parametrize("start", ["day", "night"])
def test_dusk_and_dawn_are_not_drift(camera, variant, start):
    gate, amounts = camera(), np.linspace(0, 1, 12)[:: 1 if start == "day" else -1]
    gate.feed_frames(darken_frame(DAY, amounts[0], variant))
    for amount in [*amounts, *amounts[::-1], *amounts]:
        gate.feed_frames(darken_frame(DAY, amount, variant), windows=1)
    assert gate.transitions == []


def test_sunset_is_not_a_tint(camera):
    gate = camera()
    for warmth in np.linspace(0, 0.2, 10):
        gate.feed_frames((DAY * np.exp([warmth, 0, -warmth])).clip(0, 255).astype(np.uint8))
    assert gate.transitions == []


def test_infrared_switch_is_not_drift(camera):
    gate = camera()
    gate.feed_frames(DAY)
    assert gate.feed_frames(convert_to_infrared(DAY), windows=4).lighting == "infrared"
    assert gate.get_outcome(defocus_frame(convert_to_infrared(DAY), 0.5)) == "defocused"
    assert gate.transitions == [True]


@pytest.mark.parametrize("fault", ["defocused", "fogged"])
def test_gradual_fault_is_not_learnt(camera, fault):
    gate = camera()
    for fraction in np.linspace(0, 1, 10):
        outcome = gate.get_outcome(cv2.addWeighted(DAY, 1 - fraction, FAULTS[fault](DAY, 0.6), fraction, 0))
    assert outcome == fault


@pytest.mark.parametrize(
    "cover",
    [BLACK, np.full_like(DAY, 28), darken_frame(make_scene(2), 1), add_patch(NIGHT, 2, np.s_[:, :200]), DAY // 40],
    ids=["black", "as dim as night", "dark cloth", "part", "almost opaque"],
)
@pytest.mark.parametrize("night_seen", [False, True])
def test_cover_is_not_learnt_as_night(camera, tmp_path, cover, night_seen):
    gate = camera(state_directory=tmp_path)
    for light in [DAY, NIGHT][: 1 + night_seen]:
        gate.feed_frames(add_clock(light))
    assert gate.feed_frames(add_clock(cover), windows=8).drift
    assert gate.transitions == [True]
    assert len(read_baselines(tmp_path)) == 1 + night_seen


@pytest.mark.parametrize("shade", [0, 25])
def test_gradual_occlusion_is_reported_as_covered(camera, shade):
    gate = camera()
    for fraction in [*0.7 ** np.arange(14), 0]:
        outcome = gate.get_outcome(add_clock((DAY * fraction + shade * (1 - fraction)).astype(np.uint8)))
    assert outcome == "covered"


def test_blank_view_is_never_accepted(camera, tmp_path):
    gate = camera(state_directory=tmp_path)
    assert gate.get_outcome(add_clock(BLACK)) == "covered"
    store.request_accept(tmp_path, "gate")
    assert gate.get_outcome(add_clock(BLACK)) == "covered"
    assert read_baselines(tmp_path) == []
    assert gate.get_outcome(DAY) == "steady"


def test_fire_is_never_learnt(camera, tmp_path):
    gate, burning = camera(state_directory=tmp_path), add_patch(DAY, FIRE)
    assert gate.get_outcome(burning, windows=5) == "learning"
    assert gate.get_outcome(DAY, windows=5, alarm=True) == "learning"
    assert gate.get_outcome(DAY) == "steady"
    gate.feed_frames(add_patch(NIGHT, FIRE), windows=5)
    assert len(read_baselines(tmp_path)) == 1


def test_sporadic_detections_stay_out_of_the_baseline(detector, tmp_path):
    monitor = DriftMonitor("gate", tmp_path)
    for second, frame in enumerate([DAY, DAY, add_patch(DAY, FIRE)] * 7):
        monitor.observe(frame, "rgb", detector.detect(frame, "rgb"), detector, second, False)
    assert np.array_equal(read_baselines(tmp_path)[0].image, make_thumbnail(DAY))


def test_status_survives_a_restart(camera, tmp_path):
    camera(state_directory=tmp_path).feed_frames(DAY)  # never closed, as after a kill
    second = camera(state_directory=tmp_path)
    assert second.get_outcome(fog_frame(DAY, 0.5)) == "fogged"
    third = camera(state_directory=tmp_path)
    assert third.monitor.status.drift
    assert third.get_outcome(DAY) == "steady"
    assert third.transitions == [False]


@pytest.mark.parametrize("width", [320, 128])
def test_baselines_survive_a_new_champion(camera, trained_detector, tmp_path, width):
    gate = camera()
    gate.feed_frames(DAY)
    gate.feed_frames(DAY, windows=1)
    gate.detector, resized = trained_detector, cv2.resize(DAY, (width, width * 9 // 16), interpolation=cv2.INTER_AREA)
    assert gate.get_outcome(resized, windows=4) == "steady"
    gate.detector = Detector(write_color_model(tmp_path / "third.onnx", size=256), threads=1)
    assert gate.get_outcome(move_frame(resized, 0.5)) == "moved"


def test_accepting_a_moved_camera_ends_drift(camera, tmp_path):
    gate, turned = camera(state_directory=tmp_path), move_frame(DAY, 0.5)
    gate.feed_frames(DAY)
    gate.feed_frames(NIGHT)
    assert gate.get_outcome(turned) == "moved"
    store.request_accept(tmp_path, "gate")
    assert gate.get_outcome(turned) == gate.get_outcome(darken_frame(turned, 1, variant=1)) == "steady"
    assert gate.transitions == [True, False]
    with pytest.raises(EmberwatchError, match="Its cameras are: gate"):
        store.request_accept(tmp_path, "gait")


def test_novelty_is_independent_of_drift(camera, trained_detector, tmp_path):
    assert camera().feed_frames(DAY).unfamiliar is None
    assert camera(trained_detector).feed_frames(DAY).unfamiliar is False
    queue = LabellingQueue(tmp_path)
    status = camera(trained_detector, queue=queue).feed_frames(tint_frame(DAY, 1, variant=1))
    assert status.unfamiliar
    assert not status.drift
    assert [frame.reason for frame in queue.list_pending()] == ["unfamiliar"]


def test_persistent_score_increase_is_a_change(camera, tmp_path):
    queue = LabellingQueue(tmp_path)
    gate = camera(queue=queue)
    gate.feed_frames(DAY)
    assert gate.get_outcome(add_patch(DAY, (200, 90, 30))) == "changed"
    assert [frame.reason for frame in queue.list_pending()] == ["uncertain"]


def test_drifted_frames_are_queued_at_full_size_unless_blank(camera, detector, tmp_path):
    queue = LabellingQueue(tmp_path)
    gate = camera(queue=queue)
    gate.feed_frames(DAY)
    gate.feed_frames(BLACK, windows=4)
    assert len(queue) == 0
    foggy = fog_frame(DAY, 0.5)
    detections = detector.detect(foggy, "rgb")
    gate.monitor.observe(
        foggy[..., ::-1], "bgr", detections, detector, 1e6, False, lambda: cv2.resize(foggy, (640, 360))
    )
    (frame,) = queue.list_pending()
    assert frame.reason == "drift"
    assert cv2.imread(queue.get_image_path(frame)).shape == (360, 640, 3)


def test_fifty_frames_per_side_detect_drift(detector):
    monitor, detections = DriftMonitor("gate"), detector.detect(DAY, "rgb")
    for second, frame in enumerate([DAY] * 50 + [BLACK] * 50):
        monitor.observe(frame, "rgb", detections, detector, second, False)
    assert monitor.status.drift


def test_report_shows_reasons_and_escapes_names(camera, tmp_path):
    name = "../<script>alert(1)</script>"
    gate = camera(name=name, state_directory=tmp_path)
    gate.feed_frames(DAY)
    gate.feed_frames(fog_frame(DAY, 0.5))
    summary, page = write_monitoring_report(tmp_path), render_camera_report(tmp_path)
    assert json.loads(json.dumps(summary))["drifted"] == [name]
    assert "fogged" in page
    assert page.count("data:image/jpeg") == 2
    assert "<script" not in page
    assert "fogged" not in render_camera_report(tmp_path, ["another"])


def test_damaged_record_is_relearnt_and_newer_one_refused(camera, tmp_path, monkeypatch):
    camera(state_directory=tmp_path).feed_frames(DAY)
    path = store.get_record_path(tmp_path, "gate")
    path.write_bytes(path.read_bytes()[:999])
    assert camera(state_directory=tmp_path).get_outcome(DAY) == "steady"
    monkeypatch.setattr(store, "FORMAT_VERSION", 0)
    with pytest.raises(EmberwatchError, match="newer release"):
        camera(state_directory=tmp_path)


def test_unwritable_state_directory_does_not_stop_checks(camera, tmp_path):
    (tmp_path / "file").touch()
    gate = camera(state_directory=tmp_path / "file", queue=LabellingQueue(tmp_path / "file"))
    gate.feed_frames(DAY)
    assert gate.get_outcome(fog_frame(DAY, 0.5)) == "fogged"


def test_invalid_settings_are_refused():
    with pytest.raises(ValueError, match="window"):
        DriftSettings(window=0)
