from fractions import Fraction
from functools import partial

import av
import numpy as np
import pytest
from PIL import Image, ImageCms

from emberwatch import Detector
from emberwatch.images import decode_image
from emberwatch.media.recordings import open_recording
from tests.support.color_model import FIRE, write_color_model
from tests.support.footage import MIDDLE, encode_heic, make_scene_image, write_video

pytestmark = pytest.mark.slow


@pytest.fixture
def run_detect(run_command, color_model):
    return partial(run_command, "detect", "--model", color_model)


def write_image(path, *boxes, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(make_scene_image(*boxes, size=(640, 384))).save(path, **options)
    return path


def list_boxes(record):
    return sorted(detection["box"] for detection in record["detections"])


def test_json_has_one_record_for_each_frame_in_order(run_detect, tmp_path, color_model):
    write_image(tmp_path / "in/10.png")
    write_image(tmp_path / "in/9.png", MIDDLE)
    write_video(tmp_path / "in/more/a.mp4", 0.4, fire=(0.2, 1), size=(640, 384))
    status, records, _ = run_detect("in", "--json")
    assert status == 0
    assert records[0] == {"source": "in/9.png", "frame": 0, **Detector(color_model).detect("in/9.png").to_dict()}
    expected_counts = [(0, 0)] + [(index, 4 if index >= 5 else 0) for index in range(10)]
    assert [(record["frame"], len(record["detections"])) for record in records[1:]] == expected_counts
    assert list_boxes(records[-1]) == list_boxes(records[0])
    assert run_detect("in/9.png", "--conf", 0.99, "--json")[1][0]["detections"] == []


def test_every_media_file_in_a_directory_is_analysed_or_reported(run_detect, tmp_path):
    write_image(tmp_path / "in/snapshot", MIDDLE, format="JPEG")
    write_video(tmp_path / "in/a.mkv", 0.1, fire=(0, 1)).rename(tmp_path / "in/export.001")
    (tmp_path / "in/phone.HEIC").write_bytes(encode_heic(make_scene_image(MIDDLE)))
    write_image(tmp_path / "in/animation.gif", save_all=True, append_images=[Image.new("RGB", (640, 384), FIRE)])
    (tmp_path / "in/raw.CR3").touch()
    status, records, stderr = run_detect("in", "--json")
    flagged_sources = {record["source"] for record in records if record["detections"]}
    assert flagged_sources == {"in/snapshot", "in/export.001", "in/phone.HEIC", "in/animation.gif"}
    assert status == 1
    assert "raw.CR3 has an unsupported format" in stderr


def test_small_fire_in_a_large_image_is_found_unless_tiles_are_off(run_detect, tmp_path):
    Image.fromarray(make_scene_image((0.5, 0.5, 0.55, 0.59), size=(3840, 2160))).save(tmp_path / "a.bmp")
    (record,) = run_detect("a.bmp", "--json")[1]
    assert record["detections"]
    assert all(1850 < left < right < 2180 for left, _, right, _ in list_boxes(record))
    assert run_detect("a.bmp", "--json", "--no-tiles")[1][0]["detections"] == []


@pytest.mark.parametrize(("threshold", "expected_count"), [(-1e6, 4), (1e6, 0)])
def test_verify_option_keeps_only_accepted_boxes(run_command, tmp_path, threshold, expected_count):
    model = write_color_model(tmp_path / "model.onnx", verifier=Detector().info.verifier | {"threshold": threshold})
    write_image(tmp_path / "a.png", MIDDLE)
    assert len(run_command("detect", "a.png", "--model", model, "--json")[1][0]["detections"]) == 4
    assert (
        len(run_command("detect", "a.png", "--model", model, "--json", "--verify")[1][0]["detections"])
        == expected_count
    )


def test_unreadable_sources_do_not_stop_the_others(run_detect, tmp_path):
    write_image(tmp_path / "z.jpg", MIDDLE)
    for name in ("a.jpg", "b.mp4"):
        (tmp_path / name).write_text("not media")
    status, records, stderr = run_detect("missing.jpg", "a.jpg", "b.mp4", "rtsp://u:secret@cam", "z.jpg", "--json")
    assert status == 1
    assert [record["source"] for record in records] == ["z.jpg"]
    assert all(text in stderr for text in ("missing.jpg", "a.jpg", "b.mp4", "emberwatch watch"))
    assert "secret" not in stderr


def test_annotated_copies_have_unique_paths(run_detect, tmp_path):
    write_image(tmp_path / "in/a.png", MIDDLE)
    write_image(tmp_path / "other/a.png")
    write_video(tmp_path / "in/v.mkv", 1, fire=(0, 1))
    for _ in range(2):
        status, stdout, _ = run_detect("in", "other", "--out", "in/boxes")
        assert status == 0
        assert "fire in 25 of 25 frames" in stdout
        assert "2 of 3 files" in stdout
    assert sorted(path.name for path in (tmp_path / "in/boxes").iterdir()) == ["a-2.png", "a.png", "v.mp4"]
    assert (decode_image("in/boxes/a.png").pixels != decode_image("in/a.png").pixels).any()
    with av.open("in/boxes/v.mp4") as video:
        assert video.duration / av.time_base == pytest.approx(1)
        assert [frame.time for frame in video.decode()] == pytest.approx([index / 25 for index in range(25)])


def test_output_directory_with_originals_is_rejected(run_detect, tmp_path):
    original = write_image(tmp_path / "in/a.png", MIDDLE).read_bytes()
    assert "contains originals" in run_detect("in/a.png", "--out", "in")[2]
    assert (tmp_path / "in/a.png").read_bytes() == original


@pytest.mark.parametrize(("degrees", "expected_ratio"), [(0, Fraction(4, 3)), (90, Fraction(3, 4))])
def test_annotated_video_keeps_colors_and_proportions(run_detect, tmp_path, degrees, expected_ratio):
    rgb = make_scene_image((0, 0, 0.5, 1), color=(20, 200, 60))
    with av.open(tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, width=320, height=192)
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)
        stream.set_display_rotation(degrees)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, format="rgb24")) + stream.encode(None))
    run_detect("a.mp4", "--out", "out")
    (frame,) = open_recording(tmp_path / "out/a.mp4", 320).read_frames()
    assert frame.pixel_aspect_ratio == expected_ratio
    assert frame.frame.colorspace == 1  # BT.709: without the tag, each player guesses a matrix
    assert np.abs(frame.decode_full_size().astype(int) - np.rot90(rgb, degrees // 90)).mean() < 3


def test_annotated_image_keeps_its_color_profile(run_detect, tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    write_image(tmp_path / "a.webp", icc_profile=profile)
    run_detect("a.webp", "--out", "out")
    assert Image.open(tmp_path / "out/a.jpg").info["icc_profile"] == profile
