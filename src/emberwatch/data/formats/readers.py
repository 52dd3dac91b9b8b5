"""Selection of the reader for a JSON, XML or CSV file."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from defusedxml import ElementTree

from emberwatch.data.formats import coco, create_ml, csv_table, cvat, label_studio, labelme, supervisely, via, voc, vott
from emberwatch.data.formats.annotation import Annotation
from emberwatch.data.formats.parsing import read_text
from emberwatch.data.formats.sniffing import UnsupportedFormatError, check_unread_file

SUPPORTED_FORMATS = "YOLO, Pascal VOC, COCO, CVAT, labelme, Label Studio, VIA, VoTT, Supervisely, Create ML or CSV"
BINARY_LABEL_SUFFIXES = (
    *(".arrow", ".datum", ".mat", ".parquet", ".pkl", ".record", ".tfrecord", ".tfrecords"),
    *(".ods", ".xls", ".xlsx"),
)
TEXT_LABEL_SUFFIXES = (".jsonl", ".ndjson", ".manifest", ".geojson", ".odgt", ".lst", ".ann", ".label")
"""Suffixes of label formats that have no reader."""

_JSON_FORMATS = (coco, labelme, label_studio, via, create_ml, supervisely, vott)


def _read_json(file: str, path: str) -> Iterator[Annotation]:
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON: {error}") from None
    try:
        for json_format in _JSON_FORMATS:
            if json_format.matches_document(document):
                yield from json_format.read_annotations(file, document)
                return
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"a field is missing or has the wrong type: {error}") from None
    if not _is_coco_results(document):
        check_unread_file(path)


def _is_coco_results(document: Any) -> bool:
    """Return True for a detector's predictions, which users keep beside their labels."""
    first_item = document[0] if isinstance(document, list) and document else None
    return isinstance(first_item, dict) and {"image_id", "score"} <= first_item.keys()


def _read_xml(file: str, path: str) -> Iterator[Annotation]:
    content = Path(path).read_bytes()
    try:
        root = ElementTree.fromstring(content.lstrip())
    except (ElementTree.ParseError, LookupError) as error:
        raise ValueError(f"it is not well-formed XML: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag == "annotation":
        if root.find(".//object") is None and root.find(".//bndbox") is not None:
            raise UnsupportedFormatError
        yield from voc.read_annotations(file, root, content)
    elif cvat.matches_document(root):
        yield from cvat.read_annotations(file, root)
    else:
        check_unread_file(path)


def _read_csv(file: str, path: str) -> Iterator[Annotation]:
    text = read_text(path)
    if header := csv_table.find_header(text):
        yield from csv_table.read_annotations(file, text, header)
        return
    if (tasks := label_studio.parse_table(text)) is not None:
        yield from label_studio.read_annotations(file, tasks)
        return
    try:
        check_unread_file(path)
    except UnsupportedFormatError:
        raise ValueError("it has no header with the columns filename, class, xmin, ymin, xmax, ymax") from None


READERS: dict[str, Callable[[str, str], Iterator[Annotation]]] = {
    ".xml": _read_xml,
    ".json": _read_json,
    ".csv": _read_csv,
    ".tsv": _read_csv,
}
"""By suffix. A reader takes the file's name in its source and its path, and raises `ValueError` for an invalid file."""
