import pytest
from PIL import Image

from emberwatch.media.discovery import classify_file, list_media_files, list_recordings, walk_files
from tests.support.footage import write_video


def create_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()


def test_walk_uses_natural_order_and_excludes_system_files_and_link_cycles(tmp_path):
    create_files(tmp_path, "f10.txt", "f2.jpg", "a/b.png", ".hidden", "@eaDir/t.jpg", "Thumbs.db", "build/c.jpg")
    (tmp_path / "a/parent").symlink_to(tmp_path)
    assert [name for name, _ in walk_files(tmp_path, skip={"build"})] == ["a/b.png", "f2.jpg", "f10.txt"]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".avi", ".flv", ".h264", ".mpg", ".asf"])
def test_video_with_an_unknown_suffix_is_classified_by_content(tmp_path, suffix):
    assert classify_file(write_video(tmp_path / f"a{suffix}", 0.2).rename(tmp_path / "export.001")) == "video"


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "GIF", "TIFF", "WEBP", "BMP", "AVIF"])
def test_image_without_a_suffix_is_classified_by_content(tmp_path, image_format):
    Image.new("RGB", (8, 8)).save(tmp_path / "snapshot", image_format)
    assert classify_file(tmp_path / "snapshot") == "image"


def test_media_list_includes_unsupported_formats_and_excludes_other_files(tmp_path):
    create_files(tmp_path, "a.HEIC", "b.CR3", "c.txt", "d.MTS")
    (tmp_path / "LICENSE").write_text("GNU General Public License " * 30)
    assert [path.name for path in list_media_files(tmp_path)] == ["a.HEIC", "b.CR3", "d.MTS"]


def test_images_beside_a_video_form_a_recording_unless_they_are_its_thumbnails(tmp_path, caplog):
    create_files(tmp_path, "a/clip.mp4", "a/clip.jpg", "b/clip.mp4", "b/photo.jpg")
    assert list_recordings(tmp_path) == [tmp_path / "a/clip.mp4", tmp_path / "b/clip.mp4", tmp_path / "b"]
    assert "clip.jpg is skipped" in caplog.text
