import os
import shutil

import pytest

from emberwatch import EmberwatchError
from emberwatch.data.manifest import IMAGES_FILE, read_entries
from emberwatch.data.sources import image_metadata
from tests.data.exports import (
    EXPECTED_BOXES,
    EXPORTERS,
    encode_image,
    make_image,
    make_yolo_export,
    write_files,
)

SMOKE = [("smoke", (0, 0, 50, 50))]


def read_directory_state(directory):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in directory.rglob("*") if path.is_file()}


def read_labels(stages):
    stages.run_ingest()
    return {entry.image: entry.labels for entry in read_entries(stages.manifest / IMAGES_FILE)}


@pytest.fixture
def source(tmp_path):
    return write_files(tmp_path / "site", make_yolo_export(EXPECTED_BOXES))


@pytest.mark.parametrize("export", EXPORTERS)
def test_source_is_copied_unmodified(tmp_path, stages, export):
    source = write_files(tmp_path / "site", export(EXPECTED_BOXES))
    before = read_directory_state(source)
    assert stages.add_source(source).new == 3
    assert read_directory_state(source) == before
    shutil.rmtree(source)
    assert list(read_labels(stages).values()) == [[0, 1], [1], []]


def test_repeated_add_changes_nothing(tmp_path, stages, source):
    stages.add_source(source)
    before = read_directory_state(stages.data)
    moved = write_files(
        tmp_path / "moved", {f"deeper/{p.relative_to(source)}": v[0] for p, v in read_directory_state(source).items()}
    )
    assert [(result.changed, result.known) for result in map(stages.add_source, (source, moved))] == [(False, 3)] * 2
    assert read_directory_state(stages.data) == before


def test_source_with_the_same_name_gets_a_new_directory(stages, source):
    stages.add_source(source)
    write_files(source, {"images/a.jpg": encode_image(make_image("another"))})
    result = stages.add_source(source)
    assert (result.directory.name, result.new, result.known) == ("site-2", 1, 2)
    assert len(read_labels(stages)) == 4


def test_grown_source_decodes_only_new_images(stages, source, monkeypatch):
    stages.add_source(source)
    reads, decode = [], image_metadata.decode_image
    monkeypatch.setattr(
        image_metadata, "decode_image", lambda *args, **options: reads.append(1) or decode(*args, **options)
    )
    write_files(source, make_yolo_export({"new.jpg": SMOKE}) | {"labels/empty.txt": "2 0.5 0.5 0.1 0.1"})
    result = stages.add_source(source)
    assert (result.directory.name, result.new, result.relabelled, result.known) == ("site", 1, 1, 2)
    assert read_labels(stages)["site/images/empty.jpg"] == [0]
    assert len(reads) == 1


def test_corrections_survive_a_repeated_add(tmp_path, stages, source):
    stages.add_source(source)
    assert stages.add_source(write_files(tmp_path / "fixes", make_yolo_export({"a.jpg": SMOKE}))).relabelled == 1
    assert not stages.add_source(source).changed
    assert stages.add_source(write_files(source, make_yolo_export({"new.jpg": SMOKE}))).relabelled == 0
    assert read_labels(stages)["fixes/images/a.jpg"] == [1]


def test_negatives_do_not_remove_a_box(tmp_path, stages, source):
    stages.add_source(source)
    stages.add_source(write_files(tmp_path / "quiet", {"images/a.jpg": None, "yard.jpg": None}), negatives=True)
    assert read_labels(stages)["site/images/a.jpg"] == [0, 1]


def test_source_above_the_limit_is_refused(stages, source):
    write_files(source, {"images/a.jpg": "not an image"})
    with pytest.raises(EmberwatchError, match=r"(?s)33\.3% of .* the limit is 5\.0%.*images/a\.jpg"):
        stages.add_source(source)
    assert not stages.data.exists()
    assert stages.add_source(source, limit=0.4).new == 2


def test_full_disk_leaves_data_unchanged(stages, source, monkeypatch):
    stages.add_source(source)
    before, copy_file = read_directory_state(stages.data), shutil.copyfile
    monkeypatch.setattr(
        shutil, "copyfile", lambda old, new: copy_file(old, new if old.endswith("jpg") else "/dev/full")
    )
    with pytest.raises(EmberwatchError, match="cannot be added: No space left on device"):
        stages.add_source(write_files(source, make_yolo_export({"new.jpg": SMOKE})))
    assert read_directory_state(stages.data) == before


def test_directory_in_data_can_be_registered(stages):
    directory = write_files(stages.data / "mine", {"a.jpg": None, "a.txt": "0 0.5 0.5 0.1 0.1"})
    with pytest.raises(EmberwatchError, match="--names"):
        stages.run_ingest()
    stages.add_source(directory, names=("smoke", "fire"))
    assert read_labels(stages) == {"mine/a.jpg": [1]}


def test_workspace_cannot_be_added_to_itself(stages, source):
    stages.add_source(source)
    with pytest.raises(EmberwatchError, match="workspace's data directory"):
        stages.add_source(stages.root)


def test_changed_image_with_the_same_mtime_is_reread(stages):
    image = (
        write_files(
            stages.data, make_yolo_export({"a.bmp": SMOKE}) | {"images/a.bmp": encode_image(make_image(1), "BMP")}
        )
        / "images/a.bmp"
    )
    stages.run_ingest()
    before, status = (stages.manifest / IMAGES_FILE).read_text(), image.stat()
    image.write_bytes(encode_image(make_image(2), "BMP"))
    os.utime(image, ns=(status.st_atime_ns, status.st_mtime_ns))
    stages.run_ingest()
    assert (stages.manifest / IMAGES_FILE).read_text() != before


def test_damaged_cache_is_rebuilt(stages, source):
    stages.add_source(source)
    stages.cache.write_bytes(b"invalid" * 1000)
    assert stages.run_ingest()["images"] == 3


def test_newer_metadata_format_is_refused(stages, source):
    write_files(stages.add_source(source).directory, {"emberwatch.json": '{"format": 3}'})
    with pytest.raises(EmberwatchError, match="Upgrade Emberwatch"):
        stages.run_ingest()


def test_source_larger_than_the_free_space_is_refused(stages, source, monkeypatch):
    usage = shutil.disk_usage(source)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(EmberwatchError, match="not enough disk space"):
        stages.add_source(source)
    assert not stages.data.exists()


def test_reserved_directory_names_are_not_used(tmp_path, stages):
    source = write_files(tmp_path / "verdicts", make_yolo_export(EXPECTED_BOXES))
    assert stages.add_source(source).directory.name == "verdicts-2"
