import subprocess

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from emberwatch.errors import ImageError
from emberwatch.media.frames import crop_region
from emberwatch.media.recordings import open_recording
from emberwatch.media.video_frame import VideoFrame
from tests.support.camera_servers import find_program
from tests.support.color_model import FIRE
from tests.support.footage import MIDDLE, make_scene_image, write_video

CORNER = (0, 0, 0.5, 0.25)


def run_ffmpeg(*arguments):
    subprocess.run([find_program("ffmpeg"), "-v", "error", "-y", *arguments], check=True)


def read_first_frame(path, size=320):
    return next(open_recording(path, size).read_frames())


@pytest.mark.parametrize("hflip", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_display_matrix_is_applied_as_in_a_player(tmp_path, degrees, hflip):
    with av.open(tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, width=640, height=384)
        stream.set_display_rotation(degrees, hflip=hflip)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(make_scene_image(CORNER, size=(640, 384)), "rgb24")))
        container.mux(stream.encode(None))
    run_ffmpeg("-i", tmp_path / "a.mp4", tmp_path / "expected.png")
    expected = np.asarray(Image.open(tmp_path / "expected.png")).astype(int)
    frame = read_first_frame(tmp_path / "a.mp4")
    image = frame.decode_resized()
    assert (image.height, image.width) == expected.shape[:2]
    assert np.abs(image.pixels - expected[::2, ::2]).mean() < 2
    assert np.abs(frame.decode_region((0, 10, 300, 380)) - expected[10:380, :300]).mean() < 2


@pytest.mark.parametrize("size", [(640, 384), (641, 363), (160, 96)])
@pytest.mark.parametrize(
    "coding",
    [
        {"format": "yuv420p"},
        {"format": "yuv420p", "dst_colorspace": "ITU709"},
        {"format": "yuv420p", "dst_color_range": "JPEG"},
        {"format": "yuvj422p"},
        {"format": "yuv420p10le"},
    ],
    ids=str,
)
def test_resizing_preserves_colors(size, coding):
    frame = av.VideoFrame.from_ndarray(make_scene_image((0, 0, 1, 1), size=size), format="rgb24").reformat(**coding)
    assert np.abs(VideoFrame(frame, 320).decode_resized().pixels.astype(int) - FIRE).max() <= 4


@given(
    st.sampled_from(["yuv420p", "yuv422p", "yuv444p"]), st.integers(-9, 300), st.integers(-9, 180), st.integers(20, 200)
)
def test_region_equals_the_crop_of_the_full_frame(pixel_format, left, top, side):
    rgb = make_scene_image(MIDDLE, seed=0)
    frame = VideoFrame(av.VideoFrame.from_ndarray(rgb, format="rgb24").reformat(format=pixel_format), 160)
    region = (left, top, left + side, top + side)
    actual, expected = frame.decode_region(region), crop_region(frame.decode_full_size(), region)
    assert actual.shape == expected.shape
    assert np.abs(actual.astype(int) - expected).mean() < 1


@pytest.mark.parametrize("transfer", ["smpte2084", "arib-std-b67"])
def test_hdr_video_is_tone_mapped_to_its_sdr_original(tmp_path, transfer):
    expected = make_scene_image(MIDDLE, color=(220, 110, 40))
    Image.fromarray(expected).save(tmp_path / "sdr.png")
    conversion = f"zscale=tin=bt709:pin=bt709:min=gbr:rin=full:t={transfer}:p=bt2020:m=bt2020nc:r=tv:npl=203"
    tags = ["-color_trc", transfer, "-color_primaries", "bt2020", "-colorspace", "bt2020nc"]
    filters = f"format=gbrpf32le,{conversion},format=yuv420p10le"
    run_ffmpeg("-i", tmp_path / "sdr.png", "-vf", filters, "-c:v", "libx264", *tags, tmp_path / "hdr.mp4")
    actual = read_first_frame(tmp_path / "hdr.mp4").decode_resized().pixels.astype(int)
    assert np.abs(actual[[10, 96], 160] - expected[[10, 96], 160]).max() < 16


def test_12_bit_counts_in_16_bit_video_keep_their_contrast():
    counts = make_scene_image(MIDDLE)[..., 0].astype(np.uint16) * 16
    rgb = VideoFrame(av.VideoFrame.from_ndarray(counts, format="gray16le"), 160).decode_resized().pixels
    assert rgb[48, 80, 0] - rgb[5, 5, 0] > 140


def write_video_with_matrix(path, code):
    original = write_video(path.with_name("original.mp4"), 0.2, fire=(0, 1))
    run_ffmpeg("-i", original, "-c", "copy", "-bsf:v", f"h264_metadata=matrix_coefficients={code}", path)
    return path


@pytest.mark.parametrize("code", [0, 3, 10, 12, 13, 200])
def test_uncommon_ycbcr_matrix_keeps_the_color_of_a_fire(tmp_path, code):
    frame = read_first_frame(write_video_with_matrix(tmp_path / "a.mp4", code), size=160)
    for pixel in (frame.decode_full_size()[96, 160], frame.decode_resized().pixels[48, 80]):
        assert np.abs(pixel.astype(int) - FIRE).max() < 20


def test_unconvertible_matrix_is_named(tmp_path):
    with pytest.raises(ImageError, match="matrix coefficients 8"):
        read_first_frame(write_video_with_matrix(tmp_path / "a.mp4", 8)).decode_resized()


@pytest.mark.parametrize(("options", "warning_count"), [([], 1), (["-disposition:v:1", "attached_pic"], 0)])
def test_further_video_track_is_reported_unless_it_is_cover_art(tmp_path, caplog, options, warning_count):
    inputs = ["-i", write_video(tmp_path / "front.mp4", 0.2), "-f", "lavfi", "-i", "color=size=64x48:duration=0.2"]
    run_ffmpeg(*inputs, "-map", "0", "-map", "1", "-c:v:0", "copy", "-c:v:1", "mjpeg", *options, tmp_path / "a.mp4")
    assert read_first_frame(tmp_path / "a.mp4").decode_resized().width == 320
    assert sum("-map 0:1" in message for message in caplog.messages) == warning_count
