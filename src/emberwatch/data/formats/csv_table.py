"""CSV with a row per box: `filename,class` and either `xmin,ymin,xmax,ymax` or makesense.ai's `bbox_*`.

Coordinates are pixels, or fractions if none exceeds 1, as in Open Images.
"""

import csv
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from emberwatch.data.formats.annotation import Annotation, Geometry, LabelRegion
from emberwatch.data.formats.parsing import (
    normalize_identifier,
    parse_number,
    parse_region,
    parse_rotation,
    parse_size,
    parse_xywh,
    parse_xyxy,
)

_XYXY_COLUMNS = ("xmin", "ymin", "xmax", "ymax")
_XYWH_COLUMNS = ("bboxx", "bboxy", "bboxwidth", "bboxheight")
_COLUMN_ALIASES = {
    **dict.fromkeys(("filepath", "imagepath", "path", "file", "imagename", "image", "imageid"), "filename"),
    **dict.fromkeys(("classname", "labelname", "label", "category", "name", "classid"), "class"),
    **dict(zip(("x1", "y1", "x2", "y2"), _XYXY_COLUMNS, strict=True)),
    "imagewidth": "width",
    "imageheight": "height",
    "theta": "angle",
}
_MAX_HEADER_LINE = 20
_MAX_FRACTION = 1.001  # exporters round
_THOUSANDS_SEPARATOR = re.compile(r"[1-9]\d?,\d{3}")


class Header(NamedTuple):
    line_index: int
    delimiter: str
    columns: list[str]


def find_header(text: str) -> Header | None:
    """Return the first line that some delimiter splits into the required columns."""
    for index, line in enumerate(text.split("\n", _MAX_HEADER_LINE)[:_MAX_HEADER_LINE]):
        for delimiter in ",;\t|":
            columns = _normalize_columns(line.split(delimiter))
            required = ("filename", "class", *(_XYWH_COLUMNS if "bboxx" in columns else _XYXY_COLUMNS))
            if set(required) <= set(columns):
                if duplicates := [name for name in required if columns.count(name) > 1]:
                    raise ValueError(f"two columns are named {duplicates[0]}. Remove one")
                return Header(index, delimiter, columns)
    return None


def read_annotations(file: str, text: str, header: Header) -> Iterator[Annotation]:
    lines, columns = io.StringIO(text).readlines()[header.line_index :], header.columns
    rows = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    annotations: dict[str, Annotation] = {}
    try:
        for cells in rows:
            if not "".join(cells).strip() or _normalize_columns(cells) == columns:
                continue
            row, line_number = (
                dict(zip(columns, map(str.strip, cells), strict=False)),
                header.line_index + rows.line_num,
            )
            name, size = row.get("filename") or "of this row", parse_size(row.get("width"), row.get("height"))
            regions = annotations.setdefault(name, Annotation(file, line_number, name, size=size)).regions
            if "".join(cells[len(columns) :]).strip() or len(cells) <= columns.index("class"):
                regions.append(LabelRegion(None, f"the row has {len(cells)} cells, not {len(columns)}", line_number))
            elif any(row.get(column) for column in ("class", *_XYXY_COLUMNS, *_XYWH_COLUMNS)):
                regions.append(parse_region(normalize_identifier(row["class"]), line_number, _parse_geometry, row))
    except csv.Error as error:
        raise ValueError(f"line {header.line_index + rows.line_num} is not valid CSV: {error}") from None
    geometries = [region.geometry for annotation in annotations.values() for region in annotation.regions]
    is_normalized = all(max(item.box) <= _MAX_FRACTION for item in geometries if isinstance(item, Geometry))
    for annotation in annotations.values():
        annotation.is_normalized = is_normalized
        yield annotation


def _normalize_columns(cells: list[str]) -> list[str]:
    names = [re.sub(r"[\W_]", "", cell).lower() for cell in cells]
    for alias, name in _COLUMN_ALIASES.items():
        if alias in names and name not in names:
            names[names.index(alias)] = name
    return names


def _parse_geometry(row: dict[str, str]) -> Geometry:
    columns, parse_box = (_XYWH_COLUMNS, parse_xywh) if "bboxx" in row else (_XYXY_COLUMNS, parse_xyxy)
    values = [row.get(column, "") for column in columns]
    if ambiguous := list(filter(_THOUSANDS_SEPARATOR.fullmatch, values)):
        raise ValueError(f"the comma in {ambiguous[0]} may separate thousands or decimals. Remove it")
    if parse_number(row.get("angle") or 0):
        raise ValueError(f"the angle {row['angle']} has no stated unit. Give it in degrees in a column named rotation")
    return Geometry(parse_box(values), parse_rotation(row.get("rotation")))
