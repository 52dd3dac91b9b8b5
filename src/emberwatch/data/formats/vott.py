"""VoTT: a JSON file per image, or one export of all of them, with bounding boxes in pixels."""

from collections.abc import Iterator
from typing import Any

from emberwatch.data.formats.annotation import Annotation, Geometry
from emberwatch.data.formats.parsing import parse_region, parse_size, parse_xywh


def matches_document(document: Any) -> bool:
    first_asset = next(iter(_list_assets(document)), None) if isinstance(document, dict) else None
    return isinstance(first_asset, dict) and isinstance(first_asset.get("asset"), dict) and "regions" in first_asset


def read_annotations(file: str, document: dict[str, Any]) -> Iterator[Annotation]:
    """Skip assets without regions: VoTT also exports images that were only scrolled past."""
    for item in _list_assets(document):
        name, size = str(item["asset"]["name"]), item["asset"].get("size") or {}
        regions = [
            parse_region(tag, name, _parse_geometry, region)
            for region in item["regions"]
            for tag in region.get("tags") or [None]
        ]
        if regions:
            yield Annotation(file, image=name, size=parse_size(size.get("width"), size.get("height")), regions=regions)


def _list_assets(document: dict[str, Any]) -> list[Any]:
    return list(document["assets"].values()) if isinstance(document.get("assets"), dict) else [document]


def _parse_geometry(region: dict[str, Any]) -> Geometry:
    return Geometry(parse_xywh([region["boundingBox"][key] for key in ("left", "top", "width", "height")]))
