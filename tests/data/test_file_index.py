import shutil
import zipfile

import av
import pytest

from emberwatch import EmberwatchError
from tests.data.exports import (
    EXPECTED_BOXES,
    encode_image,
    get_boxes,
    make_coco_export,
    make_image,
    make_yolo_export,
    read_source,
    write_files,
)


def write_archive(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, encode_image(make_image(name)) if content is None else content)
    return path


@pytest.mark.parametrize("separator", ["/", "\\"])
def test_archive_reads_like_its_directory(tmp_path, separator):
    archive = write_archive(
        tmp_path / "export.ZIP",
        {name.replace("/", separator): text for name, text in make_yolo_export(EXPECTED_BOXES).items()},
    )
    assert get_boxes(read_source(archive)) == get_boxes(read_source(tmp_path)) == EXPECTED_BOXES
    assert read_source(archive).format_path("images/a.jpg") == str(archive / "images" / "a.jpg")


@pytest.mark.parametrize(("placeholder", "encoding"), [("??", "utf-8"), ("?", "cp437")])
def test_non_ascii_member_names_are_decoded(tmp_path, placeholder, encoding):
    archive = write_archive(
        tmp_path / "export.zip",
        {n.replace("é", placeholder): text for n, text in make_coco_export(EXPECTED_BOXES).items()},
    )
    archive.write_bytes(archive.read_bytes().replace(f"caf{placeholder}".encode(), "café".encode(encoding)))
    assert get_boxes(read_source(archive)) == EXPECTED_BOXES


@pytest.mark.parametrize("name", ["../out.txt", "a/../../out.txt", "..\\out.txt", "{}/out.txt", "C:/out.txt"])
def test_member_outside_the_root_is_refused(tmp_path, name):
    with pytest.raises(EmberwatchError, match="outside its root directory"):
        read_source(
            write_archive(tmp_path / "export.zip", make_yolo_export(EXPECTED_BOXES) | {name.format(tmp_path): "x"})
        )
    assert not (tmp_path / "out.txt").exists()


def test_truncated_archive_is_refused(tmp_path):
    archive = write_archive(tmp_path / "export.zip", make_yolo_export(EXPECTED_BOXES))
    archive.write_bytes(archive.read_bytes()[:-100])
    with pytest.raises(EmberwatchError, match="cannot be extracted"):
        read_source(archive)


def test_archive_above_the_compression_ratio_is_refused(tmp_path):
    with pytest.raises(EmberwatchError, match="over 200 times its size"):
        read_source(write_archive(tmp_path / "export.zip", {"a.jpg": bytes(200_000_000)}))


def test_symlink_cycle_is_not_followed(tmp_path):
    (write_files(tmp_path, make_yolo_export(EXPECTED_BOXES)) / "images" / "again").symlink_to(tmp_path)
    assert len(read_source(tmp_path).entries) == len(EXPECTED_BOXES)


def write_video(path, container_format="mp4", codec="mpeg4"):
    with av.open(str(path), "w", container_format) as container:
        stream = container.add_stream(codec, rate=5, width=200, height=100)
        for index in range(15):
            container.mux(stream.encode(av.VideoFrame.from_image(make_image(f"{path.name} {index}"))))
        container.mux(stream.encode())
    return path


def test_video_gives_one_negative_per_second(tmp_path, stages):
    video = write_video(tmp_path / "yard.mp4")
    with pytest.raises(EmberwatchError, match="--negatives"):
        stages.add_source(video)
    assert stages.add_source(video, negatives=True).dataset.format_path("yard.mp4/x.jpg") == str(video / "x.jpg")
    assert stages.run_ingest()["negatives"] == 3
    assert not stages.add_source(video, negatives=True).changed


def test_corrupt_video_alone_is_refused(tmp_path):
    with pytest.raises(EmberwatchError, match=r"(?s)Nothing in .*yard\.mp4"):
        read_source(tmp_path, {"yard.mp4": "not a video"}, negatives=True)


def test_every_container_gives_frames_despite_a_corrupt_video(tmp_path):
    containers = {
        "a.asf": ("asf", "wmv2"),
        "b.flv": ("flv", "flv"),
        "c.MTS": ("mpegts", "libx264"),
        "d": ("mp4", "mpeg4"),
    }
    for name, encoding in containers.items():
        write_video(tmp_path / name, *encoding)
    dataset = read_source(tmp_path, {"broken.mp4": "not a video"}, negatives=True)
    assert {entry.image.partition("/")[0] for entry in dataset.entries} == set(containers)
    assert [issue.file for issue in dataset.issues] == ["broken.mp4"]


def test_unread_media_files_are_named(tmp_path):
    dataset = read_source(tmp_path, make_yolo_export(EXPECTED_BOXES) | {"a.CR2": "raw", "b.dav": "video", "c.7z": ""})
    assert sorted(issue.file for issue in dataset.skipped) == ["a.CR2", "b.dav", "c.7z"]


def test_image_without_a_suffix_is_added(tmp_path, stages):
    stages.add_source(write_files(tmp_path / "site", {"snapshot": None}), negatives=True)
    shutil.rmtree(tmp_path / "site")
    assert stages.run_ingest()["negatives"] == 1
