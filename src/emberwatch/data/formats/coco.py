"""COCO: one JSON file of images, categories and annotations, with boxes as left, top, width and height in pixels.

An `iscrowd` region is kept as a box: CVAT sets the flag on every mask, and dropping it would make a fire background.
"""

import re
from collections.abc import Iterator
from typing import Any

from emberwatch.data.formats.annotation import Annotation, Geometry, LabelRegion
from emberwatch.data.formats.parsing import (
    flatten_points,
    normalize_identifier,
    parse_polygon,
    parse_region,
    parse_rotation,
    parse_size,
    parse_xywh,
)

_BOXLESS_FILE = re.compile(r"(^|/)(image_info|captions)_[^/]*$")


def matches_document(document: Any) -> bool:
    return isinstance(document, dict) and all(isinstance(document.get(key), list) for key in ("images", "annotations"))


def read_annotations(file: str, document: dict[str, Any]) -> Iterator[Annotation]:
    """Yield nothing for captions or a list of images, which are beside the instances and prove no negatives."""
    items = document["annotations"]
    if all("caption" in item and "bbox" not in item for item in items) if items else _BOXLESS_FILE.search(file):
        return
    categories = [category for category in document.get("categories") or () if category.get("name")]
    names = {normalize_identifier(category["id"]): str(category["name"]) for category in categories}
    classes = tuple(names.values())
    annotations: dict[str, Annotation] = {}
    for image in document["images"]:
        image_id, size = normalize_identifier(image["id"]), parse_size(image.get("width"), image.get("height"))
        if image_id in annotations:
            raise ValueError(f"two images have the id {image_id}, so their boxes are ambiguous")
        annotations[image_id] = Annotation(
            file, f"image {image_id}", str(image["file_name"]), size=size, classes=classes
        )
    for index, item in enumerate(items):
        image_id, location = normalize_identifier(item.get("image_id")), f"annotation {item.get('id', index)}"
        if image_id not in annotations:
            annotations[image_id] = Annotation(file, location, f"with the id {image_id}")
        segments = item.get("segments_info", [item])  # the panoptic format has one item per image
        annotations[image_id].regions += [_parse_item(segment, names, location) for segment in segments]
    yield from annotations.values()


def _parse_item(item: dict[str, Any], names: dict[str, str], location: str) -> LabelRegion:
    category_id = normalize_identifier(item.get("category_id"))
    if names and category_id not in names:
        return LabelRegion(None, f"category {category_id} is not among the categories", location)
    return parse_region(names.get(category_id, category_id), location, _parse_geometry, item)


def _parse_geometry(item: dict[str, Any]) -> Geometry:
    """CVAT exports the unrotated box, and `attributes.rotation` in degrees about its center."""
    polygons = item.get("segmentation")
    if not any(item.get("bbox") or ()) and isinstance(polygons, list):
        return parse_polygon(flatten_points(polygons))
    fields = item | item["attributes"] if isinstance(item.get("attributes"), dict) else item
    if angle := fields.get("angle") or fields.get("theta"):
        raise ValueError(f"the angle {angle} has no stated unit. Give it in degrees as attributes.rotation")
    return Geometry(parse_xywh(item.get("bbox") or ()), parse_rotation(fields.get("rotation")))
