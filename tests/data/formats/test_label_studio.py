import csv
import io
import json

import pytest

from emberwatch.data.formats import label_studio
from tests.data.exports import (
    get_boxes,
    make_rectangle,
    read_source,
)

BOX = (20, 10, 60, 50)
FIRE = make_rectangle("fire", BOX)


def make_export(*annotations, image="a.jpg", **fields):
    tasks = [
        {"id": 1, "data": {"image": image}, "annotations": annotations, **fields},
        {"id": 2, "data": {"image": "b.jpg"}, "annotations": [{"result": [FIRE]}]},
    ]
    return {"a.jpg": None, "b.jpg": None, "tasks.json": json.dumps(tasks)}


@pytest.mark.parametrize(
    ("result", "box"),
    [
        (make_rectangle("fire", (100, 20, 140, 40), rotation=90), (80, 20, 100, 60)),
        (make_rectangle("fire", (100, 50, 140, 70), rotation=330), (100, 30, 144.64, 67.32)),
        (make_rectangle("fire", (60, 50, 20, 10)), BOX),
        (make_rectangle("fire", (100, 40, 140, 20), rotation=90), (100, 40, 120, 80)),
        (
            {"value": {"x": 50, "y": 50, "radiusX": 20, "radiusY": 10, "rotation": 90, "ellipselabels": ["fire"]}},
            (90, 10, 110, 90),
        ),
        ({"value": {"points": [[10, 10], [30, 20], [20, 50]], "polygonlabels": ["fire"]}}, BOX),
    ],
)
def test_regions_become_boxes(tmp_path, result, box):
    assert get_boxes(read_source(tmp_path, make_export({"result": [result, {"type": "relation"}]})))["a.jpg"] == [
        ("fire", box)
    ]


@pytest.mark.parametrize(
    "image",
    ["/data/local-files/?d=site/a.jpg", "s3://bucket/x/a.jpg", "https://host.example/%61.jpg?token=1", "C:\\a.jpg"],
)
def test_image_urls_are_matched(tmp_path, image):
    assert get_boxes(read_source(tmp_path, make_export({"result": [FIRE]}, image=image)))["a.jpg"] == [("fire", BOX)]


@pytest.mark.parametrize("annotations", [[], [{"was_cancelled": True, "result": []}]])
def test_skipped_or_predicted_task_is_unlabelled(tmp_path, annotations):
    assert read_source(tmp_path, make_export(*annotations, predictions=[{"result": [FIRE]}])).unlabelled == ["a.jpg"]


@pytest.mark.parametrize(("first", "count"), [({}, 0), ({"ground_truth": True}, 1), ({"updated_at": "2025"}, 1)])
def test_ground_truth_precedes_the_latest_annotation(tmp_path, first, count):
    annotations = {"result": [FIRE], "updated_at": "2023", **first}, {"result": [], "updated_at": "2024"}
    assert len(get_boxes(read_source(tmp_path, make_export(*annotations)))["a.jpg"]) == count


@pytest.mark.parametrize("value", [{"choices": ["Fire"]}, {"rle": [1], "brushlabels": ["fire"]}, {"x": 1, "y": 1}])
def test_fire_without_a_box_is_not_a_negative(tmp_path, value):
    dataset = read_source(tmp_path, make_export({"result": [{"value": value}]}))
    assert (list(get_boxes(dataset)), dataset.issues[0].location) == (["b.jpg"], "task 1")


def test_json_min_is_read(tmp_path):
    tasks = [{"image": "a.jpg", "annotation_id": 4, "label": [FIRE["value"]]}, {"image": "b.jpg", "annotation_id": 5}]
    dataset = read_source(tmp_path, make_export() | {"tasks.json": json.dumps(tasks)})
    assert (get_boxes(dataset), dataset.unlabelled) == ({"a.jpg": [("fire", BOX)]}, ["b.jpg"])


@pytest.mark.parametrize("name", ["data.json", "data_obb.json", "data_polygons.json"])
def test_public_export_regions_are_boxes(real_data, name):
    document = json.loads((real_data / "exports/label-studio-without-images" / name).read_bytes())
    regions = [region for annotation in label_studio.read_annotations(name, document) for region in annotation.regions]
    assert regions
    assert all(-0.01 <= edge <= 1.01 for region in regions for edge in region.geometry.box)


@pytest.mark.parametrize("choice", ["No fire", "night", "false alarm"])
def test_negative_with_a_choice_stays_a_negative(tmp_path, choice):
    dataset = read_source(tmp_path, make_export({"result": [{"value": {"choices": [choice]}}]}))
    assert (get_boxes(dataset)["a.jpg"], dataset.issues, dataset.dropped_boxes) == ([], [], {})


def test_results_with_one_id_form_one_region(tmp_path):
    geometry = {key: FIRE["value"][key] for key in ("x", "y", "width", "height")}
    results = [{"id": "r", "value": geometry | fields} for fields in ({}, {"labels": ["fire"]}, {"choices": ["big"]})]
    dataset = read_source(tmp_path, make_export({"result": results}))
    assert (get_boxes(dataset)["a.jpg"], dataset.issues) == ([("fire", BOX)], [])


@pytest.mark.parametrize(("name", "delimiter"), [("result.csv", ","), ("result.csv", ";"), ("result.tsv", "\t")])
def test_table_export_is_read(tmp_path, name, delimiter):
    stream = io.StringIO()
    csv.writer(stream, delimiter=delimiter).writerows(
        [
            ["annotation_id", "id", "image", "label", "lead_time"],
            [1, 1, "/data/upload/1/0a1b2c3d-a.jpg", json.dumps([FIRE["value"]]), 2.5],
            [2, 2, "/data/upload/1/0a1b2c3e-b.jpg", "", 1.5],
        ]
    )
    dataset = read_source(tmp_path, {"a.jpg": None, "b.jpg": None, name: stream.getvalue()})
    assert (get_boxes(dataset), dataset.unlabelled) == ({"a.jpg": [("fire", BOX)]}, ["b.jpg"])
