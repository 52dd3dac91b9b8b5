import json

import pytest

from emberwatch import EmberwatchError
from emberwatch.data.formats import coco
from tests.data.exports import (
    get_boxes,
    make_coco_document,
    read_source,
)

FIRE = {"a.jpg": [("fire", (20, 10, 60, 50))]}


def make_export(**changes):
    document = make_coco_document(FIRE)
    document["annotations"][0] |= changes
    return {"a.jpg": None, "all.json": json.dumps(document)}


@pytest.mark.parametrize(
    "changes",
    [
        {"category_id": 3.0, "image_id": "0"},
        {"bbox": ["20", "10", "40.0", "40"]},
        {"bbox": [60, 50, -40, -40]},
        {"iscrowd": 1, "segmentation": {"counts": [1, 2], "size": [100, 200]}},
        {"bbox": [20, 10, 40, 40], "attributes": {"rotation": 180.0}},
        {"bbox": [], "segmentation": [[20, 10, 30, 30, 25, 50], [60, 20, 50, 20, 55, 30]]},
    ],
)
def test_exporter_variants_give_the_same_box(tmp_path, changes):
    assert get_boxes(read_source(tmp_path, make_export(**changes))) == FIRE


def test_undeclared_category_is_not_a_negative(tmp_path):
    with pytest.raises(EmberwatchError, match=r"all\.json \(annotation 0\.0\): category 9 is not among"):
        read_source(tmp_path, make_export(category_id=9))


def test_split_files_match_their_own_directory(tmp_path):
    files = {"train2017/a.jpg": None, "val2017/a.jpg": None}
    files["annotations/instances_train2017.json"] = json.dumps(make_coco_document(FIRE))
    files["annotations/instances_val2017.json"] = json.dumps(make_coco_document({"a.jpg": []}))
    assert get_boxes(read_source(tmp_path, files), full_paths=True) == {
        "train2017/a.jpg": FIRE["a.jpg"],
        "val2017/a.jpg": [],
    }
    assert [e.split for e in read_source(tmp_path / "annotations" / "instances_val2017.json").entries] == ["val"]


def test_public_export_uses_no_category_zero(real_data):
    document = json.loads((real_data / "exports/coco-without-images/test/_annotations.coco.json").read_bytes())
    regions = [region for annotation in coco.read_annotations("test", document) for region in annotation.regions]
    assert len(regions) == len(document["annotations"])
    assert {region.name for region in regions} == {"fire", "smoke"}


def test_panoptic_segments_are_read(tmp_path):
    document = make_coco_document(FIRE)
    document["annotations"] = [{"image_id": 0, "file_name": "a.png", "segments_info": document["annotations"]}]
    assert get_boxes(read_source(tmp_path, {"a.jpg": None, "panoptic.json": json.dumps(document)})) == FIRE


@pytest.mark.parametrize(
    ("name", "items"), [("text.json", [{"image_id": 0, "caption": "A yard."}] * 5), ("image_info_test2017.json", [])]
)
def test_captions_and_image_lists_label_nothing(tmp_path, name, items):
    document = make_coco_document(FIRE | {"b.jpg": []}) | {"annotations": items}
    dataset = read_source(tmp_path, make_export() | {"b.jpg": None, name: json.dumps(document)})
    assert (get_boxes(dataset), dataset.unlabelled, dataset.issues) == (FIRE, ["b.jpg"], [])


def test_label_files_of_different_classes_are_merged(tmp_path):
    people = make_coco_document({"a.jpg": [("other", (0, 0, 9, 9)), ("other", (10, 0, 19, 9))]})
    assert get_boxes(read_source(tmp_path, make_export() | {"people.json": json.dumps(people)})) == FIRE


def test_label_files_in_different_coordinates_make_no_negative(tmp_path):
    document = make_coco_document({"a.jpg": [("other", (0, 0, 9, 9))] * 2, "b.jpg": FIRE["a.jpg"]})
    files = {"a.jpg": None, "b.jpg": None, "all.json": json.dumps(document)}
    files["a.csv"] = "filename,class,xmin,ymin,xmax,ymax\na.jpg,fire,0.1,0.1,0.3,0.5"
    dataset = read_source(tmp_path, files)
    assert list(get_boxes(dataset)) == ["b.jpg"]
    assert "a.csv also labels its image" in dataset.issues[0].reason


def test_boxes_are_read_whatever_the_file_is_named(tmp_path):
    files = {"a.jpg": None, "image_info_fire.json": json.dumps(make_coco_document(FIRE))}
    assert get_boxes(read_source(tmp_path, files, negatives=True)) == FIRE
