"""labelme and AnyLabeling: a JSON file per image, with shapes as points in pixels."""

import math
from collections.abc import Iterator
from typing import Any

from emberwatch.data.formats.annotation import Annotation, Geometry
from emberwatch.data.formats.parsing import (
    flatten_points,
    make_shape_error,
    make_tags,
    parse_ellipse,
    parse_polygon,
    parse_region,
    parse_size,
    parse_xyxy,
)

_POLYGON_TYPES = ("polygon", "linestrip", "rectangle", "rotation", "oriented_rectangle", "quadrilateral")


def matches_document(document: Any) -> bool:
    if not (isinstance(document, dict) and isinstance(document.get("shapes"), list)):
        return False
    return "imagePath" in document or any("points" in shape for shape in document["shapes"])


def read_annotations(file: str, document: dict[str, Any]) -> Iterator[Annotation]:
    regions = [
        parse_region(shape.get("label"), f"shape {index}", _parse_geometry, shape)
        for index, shape in enumerate(document["shapes"], 1)
    ]
    regions += make_tags((name for name, is_set in (document.get("flags") or {}).items() if is_set), "flags")
    size = parse_size(document.get("imageWidth"), document.get("imageHeight"))
    yield Annotation(file, image=document.get("imagePath"), is_sidecar=True, size=size, regions=regions)


def _parse_geometry(shape: dict[str, Any]) -> Geometry:
    """A rectangle or a mask has two corners. The four corners of a rotated rectangle are already rotated."""
    shape_type, coordinates = shape.get("shape_type") or "polygon", flatten_points(shape["points"])
    if shape_type in ("rectangle", "mask") and len(coordinates) == 4:
        return Geometry(parse_xyxy(coordinates))
    if shape_type == "circle":
        center_x, center_y, edge_x, edge_y = parse_xyxy(coordinates)
        radius = math.hypot(edge_x - center_x, edge_y - center_y)
        return parse_ellipse([center_x, center_y, radius, radius])
    if shape_type in _POLYGON_TYPES:
        return parse_polygon(coordinates)
    raise make_shape_error(shape_type)
