"""Pascal VOC: an XML file per image, with boxes in pixels. Also its variants from CVAT, roLabelImg and MIT LabelMe.

A `difficult` or `truncated` object is kept: dropping it would make a fire background.
"""

import math
import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from emberwatch.data.formats.annotation import Annotation, Geometry
from emberwatch.data.formats.parsing import (
    parse_cxcywh,
    parse_number,
    parse_polygon,
    parse_region,
    parse_rotation,
    parse_size,
    parse_xyxy,
)

_OBJECT_TAG = re.compile(rb"<object[\s>/]", re.IGNORECASE)
_ROTATION_ATTRIBUTE = re.compile(r"\brotation=([^,\s]+)")


def read_annotations(file: str, root: Element, content: bytes) -> Iterator[Annotation]:
    """Read the parsed document `root`. `content`, its source, gives the line numbers."""
    line_numbers = (content.count(b"\n", 0, tag.start()) + 1 for tag in _OBJECT_TAG.finditer(content))
    objects = [(element, next(line_numbers, None)) for element in root.iter("object")]
    size = parse_size(root.findtext("size/width"), root.findtext("size/height"))
    yield Annotation(
        file,
        image=root.findtext("filename", "").strip() or None,
        is_sidecar=True,
        size=size or parse_size(root.findtext("imagesize/ncols"), root.findtext("imagesize/nrows")),
        regions=[
            parse_region(element.findtext("name"), line_number, _parse_geometry, element)
            for element, line_number in objects
            if element.findtext("deleted", "").strip() != "1"
        ],
    )


def _parse_geometry(element: Element) -> Geometry:
    if element.find("robndbox/cx") is not None:
        box = parse_cxcywh([element.findtext(f"robndbox/{tag}") for tag in ("cx", "cy", "w", "h")])
        return Geometry(box, math.degrees(parse_number(element.findtext("robndbox/angle"))))
    rotation = parse_rotation(_find_rotation(element))
    for path in ("bndbox", "segm/box"):
        if element.find(f"{path}/xmin") is not None:
            edges = [element.findtext(f"{path}/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax")]
            return Geometry(parse_xyxy(edges), rotation)
    for path in ("polygon", "robndbox", "bndbox"):
        if (polygon := element.find(path)) is not None:
            coordinates = [node.text for node in polygon.iter() if node.tag[0] in "xy"]
            return Geometry(parse_polygon(coordinates).box, rotation)
    raise ValueError("the object has no bndbox")


def _find_rotation(element: Element) -> str | None:
    """Return the rotation in degrees about the box's center, from wherever the exporter writes it."""
    for path in ("angle", "bndbox/angle"):
        if parse_number(element.findtext(path) or 0):
            raise ValueError(f"the angle {element.findtext(path)} has no stated unit. Give it in degrees as rotation")
    for attribute in element.iterfind("attributes/attribute"):
        if attribute.findtext("name", "").strip() == "rotation":
            return attribute.findtext("value")
    if match := _ROTATION_ATTRIBUTE.search(element.findtext("attributes", "")):
        return match[1]
    return element.findtext("rotation") or element.findtext("bndbox/rotation")
