"""Conversion of a region's geometry to an axis-aligned box in pixels of the upright image."""

import math

from emberwatch.data.formats.annotation import Annotation, Box, Geometry
from emberwatch.data.sources.image_metadata import ImageMetadata
from emberwatch.images import get_orientation, open_image

MAX_OVERHANG = 0.25
"""The fraction of the image's side by which a box may extend beyond it and still be clipped."""
_ASPECT_TOLERANCE = 0.02
_MIN_SIDE_PX = 0.1


def convert_to_pixel_box(geometry: Geometry | str, annotation: Annotation, image: ImageMetadata, path: str) -> Box:
    """Return the xyxy box of `geometry`. Raise `ValueError` with the reason if it is invalid."""
    if isinstance(geometry, str):
        raise ValueError(geometry)
    if geometry.box[0] == geometry.box[2] or geometry.box[1] == geometry.box[3]:
        raise ValueError("the box has a width or height of zero")
    if annotation.is_normalized:
        geometry = geometry._replace(box=_scale_box(geometry.box, image.width, image.height))
    box = _compute_bounds(geometry)
    if annotation.size and not annotation.is_normalized and annotation.size != (image.width, image.height):
        box = _convert_from_stated_size(box, annotation.size, image, path)
    return _clip_box(
        box, image.width, image.height, may_overhang=bool(geometry.rotation_degrees or geometry.is_ellipse)
    )


def _scale_box(box: Box, scale_x: float, scale_y: float) -> Box:
    return box[0] * scale_x, box[1] * scale_y, box[2] * scale_x, box[3] * scale_y


def _compute_bounds(geometry: Geometry) -> Box:
    """Return the axis-aligned bounds of `geometry` after its rotation, with sorted edges."""
    x1, y1, x2, y2 = geometry.box
    if not geometry.rotation_degrees:
        return min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)
    radians = math.radians(geometry.rotation_degrees)
    cos, sin = math.cos(radians), math.sin(radians)
    radius_x, radius_y = (x2 - x1) / 2, (y2 - y1) / 2
    if geometry.rotates_about_corner:
        center_x, center_y = x1 + radius_x * cos - radius_y * sin, y1 + radius_x * sin + radius_y * cos
    else:
        center_x, center_y = x1 + radius_x, y1 + radius_y
    if geometry.is_ellipse:
        extent_x, extent_y = math.hypot(radius_x * cos, radius_y * sin), math.hypot(radius_x * sin, radius_y * cos)
    else:
        extent_x, extent_y = abs(radius_x * cos) + abs(radius_y * sin), abs(radius_x * sin) + abs(radius_y * cos)
    return center_x - extent_x, center_y - extent_y, center_x + extent_x, center_y + extent_y


def _convert_from_stated_size(box: Box, size: tuple[float, float], image: ImageMetadata, path: str) -> Box:
    """Convert a box that was drawn on a resized copy, or in a tool that ignores the EXIF orientation."""
    aspect_ratio = size[0] / size[1]
    left, top, right, bottom = _scale_box(box, 1 / size[0], 1 / size[1])
    if math.isclose(aspect_ratio, image.width / image.height, rel_tol=_ASPECT_TOLERANCE):
        return _scale_box((left, top, right, bottom), image.width, image.height)
    if math.isclose(aspect_ratio, image.height / image.width, rel_tol=_ASPECT_TOLERANCE):
        with open_image(path) as header:
            orientation = get_orientation(header)
        if orientation > 4:  # the orientations that swap the axes
            xs = (1 - bottom, 1 - top) if orientation in (6, 7) else (top, bottom)
            ys = (1 - right, 1 - left) if orientation in (7, 8) else (left, right)
            return _scale_box((xs[0], ys[0], xs[1], ys[1]), image.width, image.height)
    raise ValueError(
        f"the box is for an image of {size[0]:g}×{size[1]:g}, and this one is {image.width}×{image.height}"
    )


def _clip_box(box: Box, width: int, height: int, may_overhang: bool) -> Box:
    """With `may_overhang`, the bounds of a rotated or round shape may exceed `MAX_OVERHANG`."""
    left, top, right, bottom = box
    overhang = 0 if may_overhang else max(-left / width, -top / height, right / width - 1, bottom / height - 1)
    if overhang > MAX_OVERHANG or left >= width or top >= height or right <= 0 or bottom <= 0:
        edges = ", ".join(f"{edge:.0f}" for edge in box)
        raise ValueError(f"the box [{edges}] lies outside the image of {width}×{height}")
    left, top, right, bottom = max(left, 0.0), max(top, 0.0), min(right, float(width)), min(bottom, float(height))
    if max(right - left, bottom - top) <= 1 or min(right - left, bottom - top) < _MIN_SIDE_PX:
        raise ValueError("the box is smaller than a pixel")
    return round(left, 2), round(top, 2), round(right, 2), round(bottom, 2)
