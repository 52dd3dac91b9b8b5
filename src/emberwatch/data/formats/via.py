"""VGG Image Annotator (VIA) 1 and 2: a JSON export or project, with regions in pixels."""

import math
from collections.abc import Iterator
from typing import Any

from emberwatch.data.formats.annotation import Annotation, Geometry, LabelRegion
from emberwatch.data.formats.parsing import (
    flatten_points,
    make_shape_error,
    parse_ellipse,
    parse_number,
    parse_polygon,
    parse_region,
    parse_xywh,
)

_CLASS_ATTRIBUTES = ("class", "label", "category", "name", "type")


def matches_document(document: Any) -> bool:
    first_image = next(iter(_get_images(document).values()), None) if isinstance(document, dict) else None
    return isinstance(first_image, dict) and "filename" in first_image and "regions" in first_image


def read_annotations(file: str, document: dict[str, Any]) -> Iterator[Annotation]:
    """Skip images without regions: VIA lists every image of a project, whether anybody looked at it or not."""
    for image in _get_images(document).values():
        items = image["regions"].values() if isinstance(image["regions"], dict) else image["regions"]
        if regions := [_parse_item(item, image["filename"]) for item in items]:
            yield Annotation(file, image=str(image["filename"]), regions=regions)


def _get_images(document: dict[str, Any]) -> dict[str, Any]:
    images: dict[str, Any] = document.get("_via_img_metadata", document)
    return images


def _parse_item(item: dict[str, Any], location: str) -> LabelRegion:
    """Take the class from the only attribute that is set, else from the one with a conventional name."""
    attributes = {key.lower(): value for key, value in (item.get("region_attributes") or {}).items() if value}
    keys = [key for key in _CLASS_ATTRIBUTES if key in attributes] or list(attributes)
    if len(keys) > 1 and keys[0] not in _CLASS_ATTRIBUTES:
        return LabelRegion(None, f"the class may be in any of the attributes {', '.join(keys)}", location)
    name = attributes[keys[0]] if keys else None
    if isinstance(name, dict):  # a checkbox attribute
        checked = [option for option, is_checked in name.items() if is_checked]
        name = checked[0] if len(checked) == 1 else None
    return parse_region(name, location, _parse_geometry, item["shape_attributes"])


def _parse_geometry(shape: dict[str, Any]) -> Geometry:
    if shape["name"] == "rect":
        return Geometry(parse_xywh([shape[key] for key in ("x", "y", "width", "height")]))
    if shape["name"] == "circle":
        return parse_ellipse([shape[key] for key in ("cx", "cy", "r", "r")])
    if shape["name"] == "ellipse":
        rotation = math.degrees(parse_number(shape.get("theta") or 0))
        return parse_ellipse([shape[key] for key in ("cx", "cy", "rx", "ry")], rotation)
    if shape["name"] in ("polygon", "polyline"):
        return parse_polygon(flatten_points(zip(shape["all_points_x"], shape["all_points_y"], strict=True)))
    raise make_shape_error(shape["name"])
