"""Parsing of the numbers and shapes that label formats share. Invalid input raises `ValueError` with the reason."""

import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from emberwatch.data.formats.annotation import Box, Geometry, LabelRegion, Location

Source = TypeVar("Source")

_MAX_EXACT_INTEGER = 2**53


def read_text(path: str | Path) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text. Save it as UTF-8") from None


def parse_number(value: Any) -> float:
    """Return `value` as a finite number. Text may have a decimal comma."""
    try:
        number = float(value.replace(",", ".") if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise ValueError("a number is missing" if value in (None, "") else f"{str(value)[:40]!r} is not a number")
    return number


def normalize_identifier(value: Any) -> str:
    """Return the same text for 7, 7.0 and "7"."""
    try:
        number = parse_number(value)
    except ValueError:
        return str(value).strip()
    return str(int(number)) if number.is_integer() and abs(number) < _MAX_EXACT_INTEGER else str(value).strip()


def parse_size(width: Any, height: Any) -> tuple[float, float] | None:
    """Return the stated image size, or None if it is missing or zero."""
    try:
        size = parse_number(width), parse_number(height)
    except ValueError:
        return None
    return size if min(size) > 0 else None


def parse_xyxy(values: Sequence[Any]) -> Box:
    if len(values) != 4:
        raise ValueError(f"a box has four numbers, not {len(values)}")
    left, top, right, bottom = map(parse_number, values)
    return left, top, right, bottom


def parse_xywh(values: Sequence[Any]) -> Box:
    left, top, width, height = parse_xyxy(values)
    return left, top, left + width, top + height


def parse_cxcywh(values: Sequence[Any]) -> Box:
    center_x, center_y, width, height = parse_xyxy(values)
    return center_x - width / 2, center_y - height / 2, center_x + width / 2, center_y + height / 2


def parse_rotation(degrees: Any) -> float:
    """Return `degrees` in the range -180 to 180. A missing value is 0."""
    return math.remainder(parse_number(degrees or 0), 360)


def parse_ellipse(values: Sequence[Any], rotation_degrees: Any = 0) -> Geometry:
    """Parse `values`: the center's x and y, then the horizontal and the vertical radius."""
    center_x, center_y, radius_x, radius_y = parse_xyxy(values)
    box = parse_cxcywh([center_x, center_y, 2 * radius_x, 2 * radius_y])
    return Geometry(box, parse_rotation(rotation_degrees), is_ellipse=True)


def parse_polygon(coordinates: Sequence[Any]) -> Geometry:
    """Return the bounding box of a polygon given as x, y, x, y..."""
    if len(coordinates) < 6 or len(coordinates) % 2:
        raise ValueError(f"{len(coordinates)} numbers are neither a box nor a polygon")
    values = [parse_number(value) for value in coordinates]
    return Geometry((min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])))


def flatten_points(points: Iterable[Iterable[Any]]) -> list[Any]:
    return [coordinate for point in points for coordinate in point]


def make_shape_error(shape_type: object) -> ValueError:
    return ValueError(f"a shape of the type {shape_type} cannot be converted to a box")


def parse_region(
    name: object, location: Location, parse_geometry: Callable[[Source], Geometry], source: Source
) -> LabelRegion:
    """Return the region that `parse_geometry(source)` describes, or one with the reason why it is invalid."""
    class_name = "" if name is None else str(name).strip()
    if not class_name:
        return LabelRegion(None, "the region has no label", location)
    try:
        return LabelRegion(class_name, parse_geometry(source), location)
    except KeyError as error:
        return LabelRegion(class_name, f"the field {error} is missing", location)
    except (ValueError, TypeError) as error:
        return LabelRegion(class_name, str(error), location)


def make_tags(names: Iterable[object], location: Location) -> list[LabelRegion]:
    """Return a region for each label of the whole image."""
    return [LabelRegion(str(name), f"the image is marked {name}, but has no box", location, True) for name in names]
