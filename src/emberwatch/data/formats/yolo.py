"""A text file per image, with a row per object: YOLO in fractions, or KITTI and DOTA in pixels."""

import re
from dataclasses import dataclass, field
from functools import partial

from emberwatch.data.formats.annotation import Annotation, Geometry, LabelRegion
from emberwatch.data.formats.parsing import (
    normalize_identifier,
    parse_cxcywh,
    parse_number,
    parse_polygon,
    parse_region,
    parse_xyxy,
)
from emberwatch.errors import EmberwatchError

NAMES_HINT = "Give the names in the order of their ids, as in --names fire,smoke or --names smoke,fire."
_YOLO_ROW = re.compile(r"\s*\w+(\.0*)?([\s,;]+[-+.\d][-+.\deE]*){4}")
_KITTI_ROW = re.compile(r"[^\W\d]\S*(\s+-?[\d.]+){14,15}")
_DOTA_ROW = re.compile(r"(-?[\d.]+\s+){8}[^\W\d]\S*(\s+\d)?")
_DOTA_HEADER = ("imagesource:", "gsd:")
_CVAT_FRAME = re.compile(r"(^|/)frame_\d{6}\.txt$")
_KEYPOINT_VISIBILITIES = {0, 1, 2}


@dataclass(frozen=True)
class YoloSchema:
    """What a `data.yaml` or a list of class names states about the label files of an export."""

    names: dict[str, str] = field(default_factory=dict)
    """By class id."""
    has_keypoints: bool = False


def matches_text(text: str) -> bool:
    """Return True if `text` is empty, as for a negative, or starts with a row of a class and four numbers."""
    return not text.strip() or bool(_YOLO_ROW.match(text))


def read_annotation(file: str, text: str, schema: YoloSchema) -> Annotation:
    lines = enumerate((line.partition("#")[0].strip() for line in text.splitlines()), 1)
    rows = {line_number: row for line_number, row in lines if row and not row.startswith(_DOTA_HEADER)}
    if regions := _parse_pixel_rows(rows):
        return Annotation(file, is_sidecar=True, regions=regions)
    parse_geometry = partial(_parse_geometry, has_keypoints=schema.has_keypoints, file=file)
    for line_number, row in rows.items():
        class_id, *values = _split_row(row)
        class_id = normalize_identifier(class_id)
        region = parse_region(schema.names.get(class_id, class_id), line_number, parse_geometry, values)
        regions.append(region if class_id in schema.names else _check_unnamed_region(file, region, schema))
    return Annotation(file, is_sidecar=True, is_normalized=True, classes=tuple(schema.names.values()), regions=regions)


def _parse_pixel_rows(rows: dict[int, str]) -> list[LabelRegion]:
    """Return the regions of a KITTI or DOTA file, and an empty list for any other."""
    if all(map(_DOTA_ROW.fullmatch, rows.values())):
        return [parse_region(row.split()[8], number, parse_polygon, row.split()[:8]) for number, row in rows.items()]
    if all(map(_KITTI_ROW.fullmatch, rows.values())):
        return [parse_region(row.split()[0], number, _parse_kitti_box, row) for number, row in rows.items()]
    return []


def _parse_kitti_box(row: str) -> Geometry:
    return Geometry(parse_xyxy(row.split()[4:8]))


def _split_row(row: str) -> list[str]:
    fields = [value.strip(",") for value in row.replace(";", " ").split()]
    return row.split(",") if len(fields) < 5 and row.count(",") >= 4 else fields or [""]


def _check_unnamed_region(file: str, region: LabelRegion, schema: YoloSchema) -> LabelRegion:
    """Handle a row whose first field is not an id of `schema`: a class name, an unknown id, or invalid text."""
    if isinstance(region.geometry, str):
        return region._replace(name=None)
    if region.name and region.name[0].isalpha():
        return region
    if not schema.names:
        raise EmberwatchError(f"{file} has class ids, and no data.yaml or classes.txt names them. {NAMES_HINT}")
    return LabelRegion(
        None, f"class {region.name} has no name among {', '.join(schema.names.values())}", region.location
    )


def _parse_geometry(fields: list[str], has_keypoints: bool, file: str) -> Geometry:
    """Parse the numbers after the class: a box or a polygon, either of which exporters extend with further columns."""
    values = [parse_number(value) for value in fields]
    extra_values = values[4:]
    if len(values) == 4 or has_keypoints or _are_keypoints(extra_values):
        return Geometry(parse_cxcywh(values[:4]))
    if len(extra_values) == 2 and _is_confidence(extra_values[0]) and _is_track_id(fields[5]):
        return Geometry(parse_cxcywh(values[:4]))
    if len(values) >= 5 and len(values) % 2:
        is_cvat_track_id = fields[-1].isdigit() and _CVAT_FRAME.search(file)
        if not (_is_confidence(values[-1]) or is_cvat_track_id):
            raise ValueError(
                f"the last column, {fields[-1]}, is not a confidence and may be a rotation. "
                "Remove it, or export the four corners (YOLO OBB)"
            )
        values.pop()
    return Geometry(parse_cxcywh(values)) if len(values) == 4 else parse_polygon(values)


def _are_keypoints(values: list[float]) -> bool:
    """Return True for triples of x, y and visibility. Without a visibility of 2 they could be a polygon."""
    return len(values) % 3 == 0 and 2 in values[2::3] and set(values[2::3]) <= _KEYPOINT_VISIBILITIES


def _is_confidence(value: float) -> bool:
    return 0 <= value <= 1


def _is_track_id(text: str) -> bool:
    return text.isdigit() and int(text) > 0
