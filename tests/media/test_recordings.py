import numpy as np
import pytest
from PIL import Image

from emberwatch import EmberwatchError
from emberwatch.errors import ImageError
from emberwatch.media.recordings import open_recording, sample_frames
from tests.support.footage import MIDDLE, make_scene_image, write_video


def list_frame_times(path, **options):
    return [frame.time_s for frame in open_recording(path, 320, **options).read_frames()]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.h264", "a.avi", "a.flv", "12:30 %d.mov"])
def test_frame_times_start_at_zero_in_every_container(tmp_path, name):
    assert list_frame_times(write_video(tmp_path / name, 1)) == pytest.approx(np.arange(25) / 25, abs=0.002)


def test_non_utf_8_metadata_is_tolerated(tmp_path):
    content = write_video(tmp_path / "a.avi", 1).read_bytes()
    assert b"Lavf" in content
    (tmp_path / "a.avi").write_bytes(content.replace(b"Lavf", b"caf\xe9"))
    assert len(list_frame_times(tmp_path / "a.avi")) == 25


def test_frame_times_increase_across_concatenated_recordings(tmp_path):
    (tmp_path / "joined.ts").write_bytes(write_video(tmp_path / "a.ts", 2).read_bytes() * 2)
    assert list_frame_times(tmp_path / "joined.ts") == pytest.approx(np.arange(100) / 25)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("coding", ["bframes=3", "bframes=0", "open-gop=1", "bframes=0:intra-refresh=1", "keyint=1"])
def test_skipping_packets_does_not_change_requested_frames(tmp_path, coding, threads):
    path = write_video(tmp_path / "a.mp4", 3, fire=(1, 2), x264=f"keyint=10:scenecut=0:{coding}")
    expected = {frame.time_s: frame.decode_full_size() for frame in open_recording(path, 320).read_frames()}
    next_time_s, recording, matches = 0, open_recording(path, 320, threads=threads), []
    for frame in recording.read_frames(lambda: next_time_s):  # noqa: B023
        next_time_s = frame.time_s + 0.27
        matches.append(np.array_equal(frame.decode_full_size(), expected[frame.time_s]))
    assert matches == [True] * 11
    assert recording.frame_count == 75


def test_sampled_frames_have_their_index_in_the_video(tmp_path):
    assert [frame.index for frame in sample_frames(write_video(tmp_path / "a.mp4", 2.5), 1)] == [0, 25, 50]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_truncated_video_yields_its_frames_before_raising(tmp_path, name):
    path = write_video(tmp_path / name, 8, **({"movflags": "faststart"} if name == "a.mp4" else {}))
    path.write_bytes(path.read_bytes()[:-2500])
    frames = []
    with pytest.raises(EmberwatchError, match=f"{name} is truncated"):
        frames.extend(open_recording(path, 320).read_frames())
    assert 25 < len(frames) < 200


@pytest.mark.parametrize(
    ("names", "interval", "expected_times"),
    [
        (["f1", "f2", "f10"], None, [0, 1, 2]),
        (["f1", "f2", "f10"], 0.04, [0, 0.04, 0.08]),
        (["1532813226_-00060", "1532813286_+00000", "1532813406_+00120"], None, [0, 60, 180]),
        (["z 2024-07-28_23-59-30", "a20240729T000030"], None, [0, 60]),
        (["20240728_120000_1", "20240728_120000_2"], None, [0, 1]),
    ],
)
def test_image_sequence_takes_order_and_times_from_file_names(tmp_path, names, interval, expected_times):
    for name in [*names, "._hidden"]:
        (tmp_path / f"{name}.JPG").touch()
    frames = open_recording(tmp_path, 320, interval).read_frames()
    assert [(frame.source.stem, frame.time_s) for frame in frames] == list(zip(names, expected_times, strict=True))


def test_image_sequence_expands_animations_and_continues_after_a_corrupt_one(tmp_path):
    first, *others = (Image.fromarray(make_scene_image(*[MIDDLE] * index, seed=index)) for index in range(2))
    first.save(tmp_path / "1.gif", save_all=True, append_images=others, duration=500)
    (tmp_path / "2.gif").write_bytes((tmp_path / "1.gif").read_bytes()[:-2000])
    first.save(tmp_path / "3.png")
    frames = list(open_recording(tmp_path, 320).read_frames())
    assert [frame.time_s for frame in frames[:3]] == [0, 0.5, 2]
    assert frames[1].decode_full_size()[96, 160, 0] == 255
    with pytest.raises(ImageError, match=r"2\.gif"):
        frames[-2].decode_resized()
    assert frames[-1].source.name == "3.png"


def test_raw_photo_is_rejected_rather_than_read_as_its_thumbnail(tmp_path):
    Image.new("RGB", (16, 16)).save(tmp_path / "a.dng", "TIFF")
    (frame,) = open_recording(tmp_path / "a.dng", 320).read_frames()
    with pytest.raises(ImageError, match=r"a\.dng has an unsupported format"):
        frame.decode_resized()
