"""Rotated and round shapes, in every format that has them."""

import json

import cv2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.data.exports import get_boxes, make_coco_document, make_voc_xml, read_source

UNROTATED, ROTATED = (60, 40, 140, 60), (90, 10, 110, 90)
VOC = make_voc_xml("a.jpg", [("fire", UNROTATED)])


def make_coco(rotation):
    document = make_coco_document({"a.jpg": [("fire", UNROTATED)]})
    document["annotations"][0]["attributes"] = {"rotation": rotation}
    return json.dumps(document)


def make_cvat(shape):
    return f'<annotations><image id="0" name="a.jpg" width="200" height="100">{shape}</image></annotations>'


def make_labelme(shape_type, points):
    return json.dumps(
        {"imagePath": "..\\a.jpg", "shapes": [{"label": "fire", "shape_type": shape_type, "points": points}]}
    )


def make_via(shape, attributes=None):
    region = {"shape_attributes": shape, "region_attributes": attributes or {"kind": "fire"}}
    return json.dumps({"_via_img_metadata": {"a.jpg123": {"filename": "a.jpg", "regions": [region]}}})


CASES = {
    "coco": ("a.json", make_coco(90)),
    "voc attribute": (
        "a.xml",
        VOC.replace(
            "</object>",
            "<attributes><attribute><name>rotation</name><value>270</value></attribute></attributes></object>",
        ),
    ),
    "mit labelme": (
        "a.xml",
        VOC.replace("</object>", "<attributes>rotation=90.0, occluded=False</attributes></object>"),
    ),
    "rolabelimg": (
        "a.xml",
        VOC.replace(
            "<bndbox>", "<robndbox><cx>100</cx><cy>50</cy><w>80</w><h>20</h><angle>1.5707963</angle></robndbox><bndbox>"
        ),
    ),
    "cvat box": ("all.xml", make_cvat('<box label="fire" xtl="60" ytl="40" xbr="140" ybr="60" rotation="90"/>')),
    "cvat ellipse": ("all.xml", make_cvat('<ellipse label="fire" cx="100" cy="50" rx="40" ry="10" rotation="90"/>')),
    "cvat polygon": ("all.xml", make_cvat('<polygon label="fire" points="90,10;110,20;100,90"/><tag label="day"/>')),
    "cvat mask": ("all.xml", make_cvat('<mask label="fire" rle="0, 1600" left="90" top="10" width="20" height="80"/>')),
    "cvat mask of the whole image": (
        "all.xml",
        make_cvat(f'<mask label="fire" rle="2090{", 20, 180" * 80}" left="0" top="0" width="200" height="100"/>'),
    ),
    "labelme reversed": ("a.json", make_labelme("rectangle", [[110, 10], [90, 90]])),
    "labelme rotation": ("a.json", make_labelme("rotation", [[110, 10], [110, 90], [90, 90], [90, 10]])),
    "via rectangle": ("via.json", make_via({"name": "rect", "x": 90, "y": 10, "width": 20, "height": 80})),
    "via ellipse": (
        "via.json",
        make_via({"name": "ellipse", "cx": 100, "cy": 50, "rx": 40, "ry": 10, "theta": 1.5707963}),
    ),
    "via polygon": (
        "via.json",
        make_via(
            {"name": "polygon", "all_points_x": [90, 110, 100], "all_points_y": [10, 20, 90]},
            {"note": "big", "Class": {"fire": True}},
        ),
    ),
    "vott": (
        "1f-asset.json",
        json.dumps(
            {
                "asset": {"name": "a.jpg"},
                "regions": [{"tags": ["fire"], "boundingBox": {"left": 90, "top": 10, "width": 20, "height": 80}}],
            }
        ),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_shape_gives_its_bounding_box(tmp_path, case):
    name, content = CASES[case]
    dataset = read_source(tmp_path, {"a.jpg": None, name: content})
    assert (get_boxes(dataset), dataset.issues) == ({"a.jpg": [("fire", ROTATED)]}, [])


def test_labelme_circle_uses_its_radius(tmp_path):
    files = {"a.jpg": None, "a.json": make_labelme("circle", [[100, 50], [112, 66]])}
    assert get_boxes(read_source(tmp_path, files)) == {"a.jpg": [("fire", (80, 30, 120, 70))]}


def test_point_is_set_aside_and_makes_no_negative(tmp_path):
    files = {"a.jpg": None, "a.json": make_labelme("point", [[1, 2]]), "b.jpg": None}
    dataset = read_source(tmp_path, files, negatives=True)
    assert list(get_boxes(dataset)) == ["b.jpg"]
    assert "type point" in dataset.issues[0].reason


def test_cvat_track_labels_its_visible_frames(tmp_path):
    boxes = "".join(
        f'<box frame="{frame}" outside="{frame}" xtl="90" ytl="10" xbr="110" ybr="90"/>' for frame in (0, 1)
    )
    files = {"annotations.xml": f'<annotations><track label="fire">{boxes}</track></annotations>'}
    dataset = read_source(tmp_path, files | dict.fromkeys(["images/frame_000000.jpg", "images/frame_000001.jpg"]))
    assert get_boxes(dataset) == {"frame_000000.jpg": [("fire", ROTATED)]}


@settings(max_examples=20)
@given(rotation=st.floats(-720, 720))
def test_any_rotation_matches_opencv(tmp_path_factory, rotation):
    (entry,) = read_source(tmp_path_factory.mktemp("coco"), {"a.jpg": None, "a.json": make_coco(rotation)}).entries
    corners = cv2.boxPoints(((100, 50), (80, 20), rotation))
    assert entry.boxes[0] == pytest.approx([*corners.min(axis=0), *corners.max(axis=0)], abs=0.02)
