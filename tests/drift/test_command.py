"""`emberwatch drift`."""

import json

import av
import numpy as np
import pytest
from typer.testing import CliRunner

from emberwatch import EmberwatchError
from emberwatch.cli.main import app
from emberwatch.drift.labelling_queue import LabellingQueue
from emberwatch.images import decode_image, encode_jpeg
from tests.support.camera_faults import (
    FAULTS,
    darken_frame,
    defocus_frame,
    fog_frame,
    make_scene,
)

DAY = make_scene(3)


@pytest.fixture
def run_drift(color_model, tmp_path):
    def run_command(*arguments, as_json=True):
        common = ["--model", color_model, "--threads", 1, "--state", tmp_path / "state", *["--json"] * as_json]
        result = CliRunner().invoke(app, ["drift", *map(str, [*arguments, *common])], catch_exceptions=False)
        assert result.exit_code == 0
        return json.loads(result.stdout) if as_json else result.stdout

    return run_command


@pytest.fixture
def write_frames(tmp_path):
    def write(frames):
        path = tmp_path / f"frames {len(list(tmp_path.iterdir()))}"
        path.mkdir()
        for index, frame in enumerate(frames):
            (path / f"{index}.jpg").write_bytes(encode_jpeg(frame))
        return path

    return write


@pytest.fixture
def list_changes(run_drift, write_frames):
    return lambda before, now: list(
        run_drift("--baseline", write_frames(before), "--current", write_frames(now))["changes"]
    )


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_detected_in_fifty_frames(run_drift, write_frames, fault):
    result = run_drift(
        "--baseline", write_frames([DAY] * 50), "--current", write_frames([FAULTS[fault](DAY, 0.4)] * 50)
    )
    assert result["drift"] is True
    assert [fault in reason for reason in result["reasons"]] == [True]


def test_day_and_night_on_both_sides(list_changes):
    frames = [DAY] * 25 + [darken_frame(DAY, 1, variant=2)] * 25
    assert list_changes(frames, frames[::-1]) == []
    assert list_changes(frames, [fog_frame(frames[-1], 0.5)] * 50) == ["fogged"]


def test_change_must_persist(list_changes):
    assert list_changes([DAY] * 50, [DAY] * 20 + [DAY * 0] * 10 + [DAY] * 20) == []
    assert list_changes([DAY] * 50, [DAY] * 25 + [DAY * 0] * 25) == ["covered"]


def test_other_scene_is_a_move_from_one_frame(list_changes):
    assert list_changes([DAY], [make_scene(4)]) == ["moved"]


def test_unrelated_images_are_compared_by_medians(list_changes):
    first, second = ([make_scene(seed + offset) for seed in range(30)] for offset in (0, 100))
    assert list_changes(first, second) == []
    assert list_changes(first, [defocus_frame(image, 0.3) for image in second])[0] == "defocused"
    assert list_changes(first, [image * 0 for image in second]) == ["covered"]


def test_video_against_directory_with_report_and_collect(run_drift, write_frames, tmp_path):
    with av.open(tmp_path / "then.mp4", "w") as video:
        stream = video.add_stream("libx264", 25, width=320, height=180)
        for frame in [*(av.VideoFrame.from_ndarray(DAY, "rgb24") for _ in range(60)), None]:
            video.mux(stream.encode(frame))
    now = write_frames([fog_frame(DAY, 0.5)] * 50)
    (now / "7.jpg").write_bytes(b"broken")
    arguments = ["--baseline", tmp_path / "then.mp4", "--current", now, "--report", tmp_path / "r.html", "--collect"]
    output = run_drift(*arguments, as_json=False)
    for text in ("fogged", "7.jpg", "emberwatch label push"):
        assert text in output
    assert (tmp_path / "r.html").read_text().count("data:image/jpeg") == 6
    assert run_drift(*arguments)["collected"] == 0
    assert len(LabellingQueue(tmp_path / "state")) == 1


def test_watched_cameras_are_listed_and_accepted(run_drift, camera, tmp_path):
    gate = camera(state_directory=tmp_path / "state")
    gate.feed_frames(DAY)
    gate.feed_frames(fog_frame(DAY, 0.5))
    assert run_drift()["camera"] == "gate"
    assert run_drift()["drift"]
    run_drift("--accept", "gate")
    assert gate.get_outcome(fog_frame(DAY, 0.5)) == "steady"


def test_invalid_input_is_refused(run_drift, write_frames, tmp_path):
    valid = write_frames([DAY])
    for arguments, message in [
        (["--baseline", valid], "both --baseline and --current"),
        (["--baseline", valid, "--current", tmp_path / "absent"], "does not exist"),
        (["--baseline", valid, "--current", write_frames([])], "contains no readable image"),
        (["--baseline", write_frames([DAY * 0] * 9), "--current", valid], "is blank"),
        (["--baseline", valid, "--current", valid, "--report", valid / "0.jpg"], r"must end in \.html"),
        ([], "no live camera"),
    ]:
        with pytest.raises(EmberwatchError, match=message):
            run_drift(*arguments)


@pytest.mark.slow
def test_real_tower_camera(list_changes, real_data):
    paths = sorted((real_data / "lookout").glob("*rm-w*/*_-*.jpg"))
    frames = [np.asarray(decode_image(path, 400).pixels) for path in paths]
    assert list_changes(frames[:21], frames[21:]) == []
    assert list_changes(frames[:21], [fog_frame(frame, 0.3) for frame in frames[21:]]) == ["fogged"]


def test_errors_hide_the_password_of_a_url(run_drift, write_frames):
    url = "rtsp://admin:hunter2@127.0.0.1/stream"
    for arguments in (["--baseline", url, "--current", write_frames([DAY])], ["--accept", url]):
        with pytest.raises(EmberwatchError) as error:
            run_drift(*arguments)
        assert "hunter2" not in str(error.value)
