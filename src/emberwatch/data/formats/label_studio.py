"""Label Studio's JSON, JSON-MIN and CSV exports: tasks whose regions are percentages of the image's sides."""

import csv
import io
import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from emberwatch.data.formats.annotation import Annotation, Geometry, LabelRegion
from emberwatch.data.formats.parsing import (
    flatten_points,
    make_tags,
    parse_ellipse,
    parse_polygon,
    parse_region,
    parse_rotation,
    parse_xywh,
)
from emberwatch.media.discovery import is_image

Task = dict[str, Any]
RegionValue = dict[str, Any]

_GEOMETRY_KEYS = ("x", "points", "rle", "vertices")


def matches_document(document: Any) -> bool:
    tasks = _list_tasks(document)
    if not (tasks and isinstance(tasks[0], dict)):
        return False
    if isinstance(tasks[0].get("data"), dict):
        return any(key in task for task in tasks for key in ("annotations", "completions", "predictions"))
    return any("annotation_id" in task for task in tasks)


def parse_table(text: str) -> list[Task] | None:
    """Return the rows of a CSV or TSV export as JSON-MIN tasks, and None if `text` is another table."""
    header = text.partition("\n")[0]
    if "annotation_id" not in header or "lead_time" not in header:
        return None
    try:
        rows = list(csv.DictReader(io.StringIO(text), delimiter=max(",;\t", key=header.count), restval="", strict=True))
    except csv.Error as error:
        raise ValueError(f"it is not valid CSV: {error}") from None
    tasks = [
        {key: json.loads(cell) if cell.startswith("[{") else cell for key, cell in row.items() if key} for row in rows
    ]
    return tasks if any(map(_get_json_min_values, tasks)) else None


def read_annotations(file: str, document: Any) -> Iterator[Annotation]:
    """Yield nothing for a task that was skipped or has only predictions: its image stays unlabelled."""
    for index, task in enumerate(_list_tasks(document)):
        values = _get_accepted_values(task) if isinstance(task.get("data"), dict) else _get_json_min_values(task)
        if values is not None:
            location = f"task {task.get('id', index)}"
            regions = [region for value in values for region in _parse_value(value, location)]
            yield Annotation(file, location, _get_image_name(task), is_normalized=True, regions=regions)


def _list_tasks(document: Any) -> list[Any]:
    return document if isinstance(document, list) else [document]


def _get_accepted_values(task: Task) -> list[RegionValue] | None:
    """Return the values of the ground-truth annotation, else of the latest. Results that share an id are merged."""
    annotations = task.get("annotations") or task.get("completions") or ()
    submitted = [item for item in annotations if not (item.get("was_cancelled") or item.get("skipped"))]
    if not submitted:
        return None
    accepted = max(
        reversed(submitted), key=lambda item: (bool(item.get("ground_truth")), str(item.get("updated_at") or ""))
    )
    values: dict[object, RegionValue] = {}
    for index, result in enumerate(accepted.get("result") or ()):
        value = result.get("value", {})
        key = result.get("id", index), str([value.get(name) for name in _GEOMETRY_KEYS])
        values[key] = values.get(key, {}) | value
    return list(values.values())


def _get_json_min_values(task: Task) -> list[RegionValue] | None:
    """JSON-MIN writes a skipped task and an empty one identically, so neither is read as a negative."""
    lists = (value for value in task.values() if isinstance(value, list))
    values = [value for items in lists for value in items if isinstance(value, dict)]
    labelled_positions = [_get_position(value) for value in values if _list_labels(value)]
    return [value for value in values if _list_labels(value) or _get_position(value) not in labelled_positions] or None


def _get_position(value: RegionValue) -> list[Any]:
    return [value.get(key) for key in (*_GEOMETRY_KEYS, "y")]


def _get_image_name(task: Task) -> str:
    data = task["data"] if isinstance(task.get("data"), dict) else task
    paths = [_extract_path(value) for value in (data.get("image"), *data.values()) if isinstance(value, str)]
    return next(filter(is_image, paths), paths[0] if paths else "of this task")


def _extract_path(url: str) -> str:
    """Return the file path in `url`. Local storage gives it in the query parameter `d`."""
    parts = urlsplit(url)
    local_paths = parse_qs(parts.query.replace("+", "%2B")).get("d")
    return local_paths[0] if local_paths else unquote(parts.path if parts.scheme else url)


def _list_labels(value: RegionValue) -> list[Any]:
    return [name for key in value if key.endswith("labels") for name in value[key]]


def _parse_value(value: RegionValue, location: str) -> list[LabelRegion]:
    if not any(key in value for key in _GEOMETRY_KEYS):
        return make_tags([*value.get("choices", ()), *_list_labels(value)], location)
    names = _list_labels(value) or value.get("choices") or [None]
    return [parse_region(name, location, _parse_geometry, value) for name in names]


def _parse_geometry(value: RegionValue) -> Geometry:
    """A rectangle rotates about (x, y), its first corner. For an ellipse, (x, y) is the center."""
    if "points" in value:
        geometry = parse_polygon(flatten_points(value["points"]))
    elif "radiusX" in value:
        geometry = parse_ellipse([value[key] for key in ("x", "y", "radiusX", "radiusY")], value.get("rotation"))
    elif "height" in value:
        box = parse_xywh([value.get(key) for key in ("x", "y", "width", "height")])
        geometry = Geometry(box, parse_rotation(value.get("rotation")), rotates_about_corner=True)
    else:
        raise ValueError("the region is not a rectangle, an ellipse or a polygon")
    left, top, right, bottom = geometry.box
    return geometry._replace(box=(left / 100, top / 100, right / 100, bottom / 100))
