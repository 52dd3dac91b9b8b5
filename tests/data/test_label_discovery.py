"""Files that look like labels, the names that tools give images, and split lists."""

import json

import cv2
import numpy as np
import pytest

from emberwatch import EmberwatchError
from emberwatch.data.settings import SourceOptions
from emberwatch.data.sources.reader import open_source
from emberwatch.data.store import SourceMetadata, write_source_metadata
from tests.data.exports import get_boxes, make_voc_xml, make_yolo_export, read_source, write_files

FIRE = [("fire", (20, 10, 60, 50))]
ROW = "0 0.2 0.3 0.2 0.4"
MASK = cv2.imencode(".png", np.eye(100, 200, dtype=np.uint8))[1].tobytes()
UNSUPPORTED_FILES = {
    "a.json": json.dumps({"objects": [{"name": "x", "bbox": [1, 2, 3, 4]}]}),
    "default.json": json.dumps({"items": [{"id": "a", "annotations": [{"type": "bbox"}]}]}),
    "output.manifest": json.dumps({"source-ref": "s3://bucket/a.jpg", "job": {"annotations": []}}),
    "export.ndjson": json.dumps({"name": "a.jpg", "class": "fire"}),
    "dlib.xml": "<dataset><images><image file='a.jpg'><box top='1' left='2'/></image></images></dataset>",
    "_annotations.txt": "a.jpg 20,10,60,50,0",
    "retinanet.csv": "a.jpg,20,10,60,50,0",
    "_classes.csv": "filename,fire,smoke\na.jpg,1,0",
    "train.tfrecord": b"\0",
    "truncated.json": '{"images": [',
    "masks/a.png": None,
    "trainannot/a.png": MASK,
    "a_gtFine_labelIds.png": MASK,
    "wider_bbx_gt.txt": "a.jpg\n1\n20 10 40 40 0 0",
    "a.gt": "20 10 60 50",
    "a.jpg.json": json.dumps([{"x": 20, "y": 10, "w": 40, "h": 40, "kind": "smoke"}]),
    "classes.json": json.dumps({"a": "fire"}),
    "ids.csv": "id,target\na,fire",
    "train.idl": '"a.jpg": (20, 10, 60, 50);',
    "train.yaml": "- path: a.jpg\n  boxes:\n  - {x_min: 20, y_min: 10, x_max: 60, y_max: 50}",
    "default.datum": b"\0",
    "renamed.xml": make_voc_xml("other.jpg", FIRE),
}


@pytest.mark.parametrize("name", UNSUPPORTED_FILES)
def test_unread_label_file_stops_a_negatives_import(tmp_path, name):
    with pytest.raises(EmberwatchError, match=f"may label them.*\n  {name}"):
        read_source(tmp_path, {"a.jpg": None, name: UNSUPPORTED_FILES[name]}, negatives=True)


@pytest.mark.parametrize("directory", ["fire", "train/Smoke", "fire_images", "flames"])
def test_class_directory_stops_a_negatives_import(tmp_path, directory):
    with pytest.raises(EmberwatchError, match=f"\n  {directory}: this directory is named after a class"):
        read_source(tmp_path, {f"{directory}/clip/a.jpg": None, "other/b.jpg": None}, negatives=True)


def test_export_in_a_directory_named_fire_may_have_negatives(tmp_path):
    files = {"fire/a.jpg": None, "fire/a.xml": make_voc_xml("a.jpg", FIRE), "fire/b.jpg": None}
    assert get_boxes(read_source(tmp_path, files, negatives=True)) == {"a.jpg": FIRE, "b.jpg": []}


def test_images_that_only_resemble_labels_are_negatives(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(100, 200), dtype=np.uint8)
    files = dict.fromkeys(["no_fire/a.jpg", "non-fire images/b.jpg", "fire station/c.jpg"])
    files |= {"a_copy.png": cv2.imencode(".png", noise)[1].tobytes(), "diagram.png": MASK}
    assert get_boxes(read_source(tmp_path / "fire", files, negatives=True), full_paths=True) == {
        name: [] for name in files
    }


def test_ordinary_companion_files_do_not_stop_an_import(tmp_path):
    files = {
        "README.txt": "Bounding boxes: none. These show no fire.\nSee a.jpg for smoke.",
        "files.txt": "no fire/a.jpg\nno fire (2).jpg",
        "a.jpg.json": json.dumps({"title": "a.jpg", "geoData": {"latitude": 1.5, "longitude": 2.5}}),
        "log.csv": "file,time,temperature\na.jpg,2027-01-02 10:00,21.5",
        "a.jgw": "0.5\n0.0\n0.0\n-0.5\n691200.0\n4576000.0",
        "a.npy": b"\x93NUMPY\1\0 1 2 3 4",
        "notes.json": json.dumps({"categories": [{"id": 0, "name": "fire"}]}),
        "args.yaml": "box: 7.5\nnames: [fire]",
        "predictions.json": json.dumps([{"image_id": 1, "bbox": [1, 2, 3, 4], "score": 0.5}]),
    }
    dataset = read_source(tmp_path, files | {"a.jpg": None}, negatives=True)
    assert (get_boxes(dataset), dataset.issues, dataset.skipped) == ({"a.jpg": []}, [], [])


def test_unread_label_file_is_only_named_if_every_image_is_labelled(tmp_path):
    dataset = read_source(tmp_path, make_yolo_export({"a.jpg": FIRE}) | {"train.tfrecord": b"\0"})
    assert [issue.file for issue in dataset.skipped] == ["train.tfrecord"]


def test_stored_source_with_unread_labels_opens_without_false_negatives(stages):
    write_files(stages.data / "old", {"a.jpg": None, "a.json": UNSUPPORTED_FILES["a.json"], "b.jpg": None, "b.txt": ""})
    write_source_metadata(stages.data / "old", SourceMetadata(1, SourceOptions(negatives=True)))
    counts = stages.run_ingest()
    assert (counts["negatives"], counts["unlabelled"]) == (1, 1)


def test_synonym_is_not_dropped_by_the_negatives_option(tmp_path):
    files = {"a.jpg": None, "a.xml": make_voc_xml("a.jpg", [("flame", FIRE[0][1])])}
    with pytest.raises(EmberwatchError, match='--map "flame=fire"'):
        read_source(tmp_path, files, negatives=True)


@pytest.mark.parametrize(
    "label", ["0a1b2c3d-my_fire_1.txt", "0a1b2c3d__my%20fire%20%281%29.txt", "my fire (1).jpg.txt"]
)
def test_label_renamed_by_a_tool_finds_its_image(tmp_path, label):
    dataset = read_source(tmp_path, {"images/my fire (1).jpg": None, f"labels/{label}": ROW, "classes.txt": "fire"})
    assert (get_boxes(dataset), dataset.issues) == ({"my fire (1).jpg": FIRE}, [])


@pytest.mark.parametrize(
    "lists",
    [
        {"autosplit_train.txt": "./images/x/a.jpg", "autosplit_val.txt": "./images/y/a.jpg"},
        {"train2017.txt": "/home/me/set/images/x/a.jpg\n", "lists/valid_list.txt": "C:\\set\\images\\y\\a.jpg\r\n"},
        {"ImageSets/Main/fire_train.txt": "x/a  1", "ImageSets/Main/fire_val.txt": "y/a -1"},
        {"1.txt": "images/x/a.jpg", "2.txt": "images/y/a.jpg", "obj.data": "train = data/1.txt\nvalid = data/2.txt"},
        {"splits.yaml": "train: [../images/x]\nval:\n  - images/y  # held out\n"},
    ],
)
def test_declared_splits_are_read(tmp_path, lists):
    dataset = read_source(tmp_path, make_yolo_export({"x/a.jpg": FIRE, "y/a.jpg": FIRE}) | lists)
    assert ([entry.split for entry in dataset.entries], dataset.issues) == (["train", "val"], [])


@pytest.mark.parametrize(("only_split", "expected"), [("val", ["val"]), ("test", ["train", "val"])])
def test_only_split_limits_the_images_if_the_source_has_it(tmp_path, only_split, expected):
    write_files(tmp_path, make_yolo_export({"train/a.jpg": FIRE, "val/b.jpg": FIRE}))
    with open_source(tmp_path, only_split=only_split) as dataset:
        assert [entry.split for entry in dataset.entries] == expected
