"""Create ML JSON, as LabelImg, RectLabel and Roboflow write it: boxes as center and size in pixels."""

from collections.abc import Iterator
from typing import Any

from emberwatch.data.formats.annotation import Annotation, Geometry
from emberwatch.data.formats.parsing import parse_cxcywh, parse_region

_IMAGE_KEYS = ("image", "imagefilename")


def matches_document(document: Any) -> bool:
    if not (isinstance(document, list) and document and all(isinstance(image, dict) for image in document)):
        return False
    return all(
        _get_image_name(image) and (items := _get_items(image)) is not None and all("coordinates" in i for i in items)
        for image in document
    )


def read_annotations(file: str, document: list[dict[str, Any]]) -> Iterator[Annotation]:
    for image in document:
        name = _get_image_name(image)
        regions = [parse_region(item.get("label"), name, _parse_geometry, item) for item in _get_items(image) or ()]
        yield Annotation(file, image=name, regions=regions)


def _get_image_name(image: dict[str, Any]) -> str | None:
    return next((image[key] for key in _IMAGE_KEYS if isinstance(image.get(key), str)), None)


def _get_items(image: dict[str, Any]) -> list[Any] | None:
    items = image.get("annotations", image.get("annotation"))
    return items if isinstance(items, list) else None


def _parse_geometry(item: dict[str, Any]) -> Geometry:
    return Geometry(parse_cxcywh([item["coordinates"][key] for key in ("x", "y", "width", "height")]))
