"""The files that the data stages exchange: lists of images with their boxes, one JSON object per line."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from emberwatch import CLASSES
from emberwatch.data.formats.annotation import Box
from emberwatch.data.settings import SPLITS
from emberwatch.data.sources.image_metadata import THUMBNAIL_SIZE
from emberwatch.errors import EmberwatchError
from emberwatch.images import ImageArray
from emberwatch.sample import Sample
from emberwatch.utils.files import write_atomically
from emberwatch.utils.format_version import check_format_version

FORMAT_VERSION = 1
IMAGES_FILE, THUMBNAILS_FILE = "images.jsonl", "thumbnails.npy"
SOURCES_FILE, GROUPS_FILE = "sources.json", "groups.json"


class BoxRecord(TypedDict):
    label: str
    box: Box


class ImageRecord(TypedDict):
    """One line of `data show --json`."""

    image: str
    width: int
    height: int
    split: str | None
    boxes: list[BoxRecord]
    annotated: list[str]
    weight: float


@dataclass(slots=True)
class ManifestEntry:
    """A labelled image. `digest`, the hash of its bytes, is its identity. `Sample` describes the last three fields."""

    image: str
    digest: str
    width: int
    height: int
    boxes: list[Box]
    labels: list[int]
    split: str | None = None
    """Before the split stage, the split that the source declares."""
    thumbnail: bytes = b""
    annotated: tuple[bool, bool] = (True, True)
    weight: float = 1.0
    source: str = ""

    def to_sample(self, path: Path) -> Sample:
        boxes, labels = np.array(self.boxes, np.float32).reshape(-1, 4), np.array(self.labels, np.int64)
        return Sample(path, self.width, self.height, boxes, labels, self.annotated, self.weight, self.source)

    def to_record(self) -> ImageRecord:
        return {
            "image": self.image,
            "width": self.width,
            "height": self.height,
            "split": self.split,
            "boxes": [
                {"label": CLASSES[label], "box": box} for label, box in zip(self.labels, self.boxes, strict=True)
            ],
            "annotated": [name for name, is_annotated in zip(CLASSES, self.annotated, strict=True) if is_annotated],
            "weight": self.weight,
        }


def count_classes(entries: Sequence[ManifestEntry]) -> dict[str, int]:
    counts = {"images": len(entries), "negatives": sum(not entry.boxes for entry in entries)}
    for label, name in enumerate(CLASSES):
        counts[f"{name}_boxes"] = sum(entry.labels.count(label) for entry in entries)
    return counts


def count_splits(entries: Sequence[ManifestEntry]) -> dict[str, dict[str, int]]:
    return {split: count_classes([entry for entry in entries if entry.split == split]) for split in SPLITS}


def stack_thumbnails(entries: Sequence[ManifestEntry]) -> ImageArray:
    content = b"".join(entry.thumbnail for entry in entries)
    return np.frombuffer(content, np.uint8).reshape(-1, THUMBNAIL_SIZE, THUMBNAIL_SIZE, 3)


def write_entries(path: Path, entries: Iterable[ManifestEntry]) -> None:
    rows = ({**entry.to_record(), "digest": entry.digest, "source": entry.source} for entry in entries)
    write_atomically(path, "".join(json.dumps(row) + "\n" for row in [{"format": FORMAT_VERSION}, *rows]))


def read_entries(path: Path) -> list[ManifestEntry]:
    with path.open(encoding="utf-8") as lines:
        check_format_version(path, json.loads(next(lines))["format"], FORMAT_VERSION)
        return [_parse_entry(json.loads(line)) for line in lines]


def write_document(path: Path, content: dict[str, Any], format_version: int = FORMAT_VERSION) -> None:
    write_atomically(path, json.dumps({"format": format_version, **content}, indent=1) + "\n")


def read_document(path: Path, supported_version: int = FORMAT_VERSION) -> dict[str, Any]:
    try:
        document: dict[str, Any] = json.loads(path.read_bytes())
        check_format_version(path, document["format"], supported_version)
    except (ValueError, KeyError, TypeError) as error:
        raise EmberwatchError(f"{path} is damaged: {error}. Restore it from git or DVC.") from None
    return document


def load_split(splits_directory: Path, split: str, data_directory: Path) -> list[Sample]:
    """Return the samples of `split`. In a tiny data set, an empty test split falls back on val, and val on train."""
    entries = read_entries(splits_directory / f"{split}.jsonl")
    if not entries and split != SPLITS[0]:
        return load_split(splits_directory, SPLITS[SPLITS.index(split) - 1], data_directory)
    return [entry.to_sample(data_directory / entry.image) for entry in entries]


def _parse_entry(row: dict[str, Any]) -> ManifestEntry:
    """Rows from before 0.3.0 have no `annotated`, `weight` or `source`."""
    boxes = [tuple(item["box"]) for item in row["boxes"]]
    labels = [CLASSES.index(item["label"]) for item in row["boxes"]]
    entry = ManifestEntry(row["image"], row["digest"], row["width"], row["height"], boxes, labels, row["split"])
    has_fire, has_smoke = (name in row.get("annotated", CLASSES) for name in CLASSES)
    entry.annotated, entry.weight = (has_fire, has_smoke), row.get("weight", 1.0)
    entry.source = row.get("source", row["image"].partition("/")[0])
    return entry
