import pytest
from PIL import Image

from emberwatch import Detector, EmberwatchError
from emberwatch.cameras.settings import CamerasConfig
from emberwatch.evaluation.clip_report import plot_tradeoff, print_clips
from emberwatch.evaluation.clips import evaluate_clips, is_clip_directory
from emberwatch.paths import SHIPPED_MODEL
from tests.support.footage import MIDDLE, write_video


@pytest.fixture(scope="module")
def detector(color_model):
    return Detector(color_model, threads=1)


@pytest.fixture(scope="module")
def clip_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("clips")
    fires = {"fire/late": (2, 4), "fire/[missed]": (0, 0), "No_Fire/lamp-1": (0, 1.5), "No_Fire/dark": (0, 0)}
    for name, fire in fires.items():
        write_video(directory / f"{name}.mp4", 4, fire)
    (directory / "fire/broken.mp4").touch()
    (directory / "onsets.yaml").write_text("fire/late.mp4: 2")
    return directory


def test_clips_are_scored_by_their_alarms(clip_directory, detector, capsys):
    report = evaluate_clips(clip_directory, detector)
    assert is_clip_directory(clip_directory)
    assert (report["recall"], report["median_time_to_alarm_s"]) == (0.5, 0.72)
    assert report["false_alarms_per_hour"] == pytest.approx(3600 / 10)
    assert report["false_alarms_per_hour_interval"] == pytest.approx((0.0253 * 360, 5.572 * 360), rel=0.01)
    assert [clip["duration_s"] for clip in report["clips"]] == [4] * 4
    print_clips(report)
    text = capsys.readouterr().out
    assert all(part in text for part in ("fire/[missed].mp4", "Left out", "per camera-day"))


def test_clip_takes_masks_of_camera_in_its_name(clip_directory, detector):
    config = CamerasConfig(cameras={"lamp": {"masks": [MIDDLE]}, "gate": {}}, rule={"hold_s": 1})
    report = evaluate_clips(clip_directory, detector, config)
    assert (report["false_alarms"], report["recall"], report["median_time_to_alarm_s"]) == (0, 0.5, 1.2)


@pytest.mark.slow
def test_tradeoff_varies_thresholds_and_hold(clip_directory, detector, tmp_path):
    report = evaluate_clips(clip_directory, detector, with_tradeoff=True)
    points = {(point["threshold_factor"], point["hold_s"]): point for point in report["tradeoff"]}
    assert [points[1, hold_s]["false_alarms"] for hold_s in (0.5, 2)] == [1, 0]
    assert points[1, 0.5]["median_time_to_alarm_s"] == report["median_time_to_alarm_s"] == 0.72
    assert points[2, 0.5]["recall"] == 0
    plot_tradeoff(report["tradeoff"], tmp_path / "plot.png")
    colors = {color for _, color in Image.open(tmp_path / "plot.png").convert("RGB").getcolors(10**6)}
    assert {(31, 119, 180), (255, 127, 14)} <= colors  # Matplotlib's first two lines


def test_alarm_before_onset_is_false(tmp_path, detector):
    write_video(tmp_path / "fire/a.mp4", 3, fire=(0, 3))
    (tmp_path / "onsets.yaml").write_text("fire/a.mp4: 2")
    report = evaluate_clips(tmp_path, detector)
    assert (report["recall"], report["clips"][0]["false_alarms"]) == (0, 1)
    (tmp_path / "onsets.yaml").write_text("fire/b.mp4: 2")
    with pytest.raises(EmberwatchError, match=r"names fire/b\.mp4"):
        evaluate_clips(tmp_path, detector)


@pytest.mark.parametrize(
    ("files", "expected"),
    [(["fire/a/1.jpg"], True), (["fire/1.jpg"], False), (["fire/images/1.jpg", "fire/labels/1.txt"], False)],
)
def test_frame_directories_are_clips_unless_labelled(tmp_path, files, expected):
    for name in files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert is_clip_directory(tmp_path) is expected


@pytest.mark.slow
def test_shipped_model_alarms_only_on_public_fire_clips(real_data):
    report = evaluate_clips(real_data / "videos", Detector(SHIPPED_MODEL))
    assert (report["recall"], report["false_alarms"]) == (1, 0)
