"""CVAT's own XML, for images and for video: one file, with shapes in pixels that rotate about their center."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np

from emberwatch.data.formats.annotation import Annotation, Geometry
from emberwatch.data.formats.parsing import (
    make_shape_error,
    make_tags,
    parse_ellipse,
    parse_number,
    parse_polygon,
    parse_region,
    parse_rotation,
    parse_size,
    parse_xywh,
    parse_xyxy,
)


def matches_document(root: Element) -> bool:
    return root.tag == "annotations" and any(root.find(path) is not None for path in ("image[@name]", "track"))


def read_annotations(file: str, root: Element) -> Iterator[Annotation]:
    classes = tuple(node.text or "" for node in root.iterfind("meta//labels/label/name"))
    for image in root.iterfind("image"):
        location = f"image {image.get('id')}"
        regions = [
            parse_region(shape.get("label"), location, _parse_geometry, shape) for shape in image if shape.tag != "tag"
        ]
        regions += make_tags((tag.get("label") for tag in image.iterfind("tag")), location)
        size = parse_size(image.get("width"), image.get("height"))
        yield Annotation(file, location, image.get("name"), size=size, classes=classes, regions=regions)
    yield from _read_tracks(file, root, classes)


def _read_tracks(file: str, root: Element, classes: tuple[str, ...]) -> Iterator[Annotation]:
    """Yield an annotation for each frame with a visible shape, under the name that CVAT gives the exported frame."""
    size = parse_size(root.findtext("meta//original_size/width"), root.findtext("meta//original_size/height"))
    annotations: dict[int, Annotation] = {}
    for track in root.iterfind("track"):
        for shape in track.iterfind("*[@frame]"):
            if shape.get("outside") == "1":
                continue
            frame = int(shape.attrib["frame"])
            if frame not in annotations:
                annotations[frame] = Annotation(file, f"frame {frame}", f"frame_{frame:06}", size=size, classes=classes)
            annotations[frame].regions.append(
                parse_region(track.get("label"), f"frame {frame}", _parse_geometry, shape)
            )
    yield from annotations.values()


def _parse_geometry(shape: Element) -> Geometry:
    rotation = parse_rotation(shape.get("rotation"))
    if shape.tag == "box":
        return Geometry(parse_xyxy([shape.get(key) for key in ("xtl", "ytl", "xbr", "ybr")]), rotation)
    if shape.tag == "ellipse":
        return parse_ellipse([shape.get(key) for key in ("cx", "cy", "rx", "ry")], rotation)
    if shape.tag == "mask":
        return _parse_mask(shape)
    if shape.tag in ("polygon", "polyline"):
        return parse_polygon(re.split("[,;]", shape.get("points", "")))
    raise make_shape_error(shape.tag)


def _parse_mask(shape: Element) -> Geometry:
    """Return the bounds of the set pixels: the mask's stated rectangle can be the whole image."""
    left, top, right, _ = parse_xywh([shape.get(key) for key in ("left", "top", "width", "height")])
    run_ends = np.cumsum([parse_number(length) for length in shape.get("rle", "").split(",")])
    starts, stops = run_ends[:-1:2], run_ends[1::2]  # runs alternate, and the first is of unset pixels
    is_run = stops > starts
    if right <= left or not is_run.any():
        raise ValueError("the mask is empty")
    rows, columns = np.divmod([starts[is_run], stops[is_run] - 1], right - left)
    low, high = (columns.min(), columns.max() + 1) if (rows[0] == rows[1]).all() else (0, right - left)
    return Geometry(parse_xyxy([left + low, top + rows.min(), left + high, top + rows.max() + 1]))
