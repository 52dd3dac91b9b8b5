"""Supervisely: a JSON file per image, named `IMAGE.jpg.json`, with points in pixels."""

from collections.abc import Iterator
from typing import Any

from emberwatch.data.formats.annotation import Annotation, Geometry
from emberwatch.data.formats.parsing import (
    flatten_points,
    make_shape_error,
    make_tags,
    parse_polygon,
    parse_region,
    parse_size,
    parse_xyxy,
)


def matches_document(document: Any) -> bool:
    if not (isinstance(document, dict) and isinstance(document.get("size"), dict)):
        return False
    return isinstance(document.get("objects"), list) and all("classTitle" in item for item in document["objects"])


def read_annotations(file: str, document: dict[str, Any]) -> Iterator[Annotation]:
    regions = [
        parse_region(item["classTitle"], f"object {index}", _parse_geometry, item)
        for index, item in enumerate(document["objects"], 1)
    ]
    regions += make_tags((tag["name"] if isinstance(tag, dict) else tag for tag in document.get("tags", ())), "tags")
    size = parse_size(document["size"].get("width"), document["size"].get("height"))
    yield Annotation(file, is_sidecar=True, size=size, regions=regions)


def _parse_geometry(item: dict[str, Any]) -> Geometry:
    geometry_type = item.get("geometryType", "rectangle")
    if geometry_type not in ("rectangle", "polygon"):
        raise make_shape_error(geometry_type)
    coordinates = flatten_points(item["points"]["exterior"])
    return Geometry(parse_xyxy(coordinates)) if len(coordinates) == 4 else parse_polygon(coordinates)
