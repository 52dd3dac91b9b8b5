"""The `data/` directory: a subdirectory for each source, with its original files and a file of its options."""

import shutil
from collections.abc import Iterable, Iterator
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import NamedTuple

from emberwatch.data.manifest import ManifestEntry, read_document, write_document
from emberwatch.data.settings import SOURCE_METADATA_FILE, SourceOptions
from emberwatch.data.sources.dataset import SourceDataset, deduplicate_entries
from emberwatch.data.sources.file_index import index_directory, list_images
from emberwatch.data.sources.reader import read_files
from emberwatch.media.discovery import is_image

METADATA_FORMAT_VERSION = 2
"""Version 2 adds `annotated`, `weight` and `split`. A source without them is written as version 1."""
UNREGISTERED_SOURCE = ""
"""The name of the source that consists of all files that were put into `data/` by other means."""
_VERSION_1_OPTIONS = {"names", "classes", "negatives", "keep_split"}


class SourceMetadata(NamedTuple):
    order: int
    """Sources with a higher order are newer."""
    options: SourceOptions


def read_sources(data_directory: Path, cache_path: Path, exclude: str = "") -> Iterator[tuple[str, SourceDataset]]:
    """Yield each source with its name, oldest first. The subdirectory `exclude` is not read as unregistered files."""
    metadata = read_source_metadata(data_directory)
    for name, (_, options) in metadata.items():
        directory = data_directory / name
        yield name, read_files(str(directory), index_directory(directory), options, cache_path, is_stored=True)
    files = index_directory(data_directory, skip=[*metadata, exclude]) if data_directory.is_dir() else {}
    if list_images(files):
        yield UNREGISTERED_SOURCE, read_files(str(data_directory), files, SourceOptions(), cache_path)


def merge_sources(sources: Iterable[tuple[str, SourceDataset]]) -> dict[str, ManifestEntry]:
    """Return each image once, by digest, with the labels of the newest source. Declared negatives remove no box."""
    merged: dict[str, ManifestEntry] = {}
    for name, dataset in sources:
        options = dataset.options
        for entry in deduplicate_entries(dataset.entries):
            older = merged.get(entry.digest)
            split = entry.split if options.keep_split or options.split else None
            if older and options.negatives and not entry.boxes and (older.boxes or not options.split):
                continue
            if older and older.split and options.split in (None, "train"):
                split = older.split
            image = f"{name}/{entry.image}".lstrip("/")
            newer = replace(entry, image=image, split=split, source=image.partition("/")[0] if "/" in image else "")
            merged[entry.digest] = _inherit_unannotated_classes(newer, older) if older else newer
    return merged


def _inherit_unannotated_classes(newer: ManifestEntry, older: ManifestEntry) -> ManifestEntry:
    """Return `newer` with the boxes of `older` for each class that only `older` annotates."""
    inherited_labels = {label for label, known in enumerate(older.annotated) if known and not newer.annotated[label]}
    if not inherited_labels:
        return newer
    pairs = [pair for pair in zip(newer.labels, newer.boxes, strict=True) if pair[0] not in inherited_labels]
    pairs += [pair for pair in zip(older.labels, older.boxes, strict=True) if pair[0] in inherited_labels]
    return replace(newer, labels=[label for label, _ in pairs], boxes=[box for _, box in pairs], annotated=(True, True))


def read_source_metadata(data_directory: Path) -> dict[str, SourceMetadata]:
    """Return the metadata of each registered source by name, oldest first."""
    metadata = {}
    for path in sorted(data_directory.glob(f"[!.]*/{SOURCE_METADATA_FILE}")):
        document = read_document(path, METADATA_FORMAT_VERSION)
        stored = {option.name: document[option.name] for option in fields(SourceOptions) if option.name in document}
        stored |= {key: tuple(value) for key, value in stored.items() if isinstance(value, list)}
        metadata[path.parent.name] = SourceMetadata(document["order"], SourceOptions(**stored))
    return dict(sorted(metadata.items(), key=lambda item: item[1].order))


def write_source_metadata(directory: Path, metadata: SourceMetadata) -> None:
    options = {key: value for key, value in asdict(metadata.options).items() if value is not None}
    format_version = 1 if options.keys() == _VERSION_1_OPTIONS else METADATA_FORMAT_VERSION
    write_document(directory / SOURCE_METADATA_FILE, {"order": metadata.order, **options}, format_version)


def get_next_order(source_directory: Path) -> int:
    """Return the order that makes `source_directory` the newest source."""
    metadata = read_source_metadata(source_directory.parent)
    return 1 + max((order for name, (order, _) in metadata.items() if name != source_directory.name), default=0)


def move_staged_files(staging_directory: Path, source_directory: Path) -> None:
    """Move all files of `staging_directory` into a source.

    A new source appears in one step. In an existing one, images move before labels: after an interruption the
    remaining images are only unlabelled.
    """
    if not source_directory.exists():
        source_directory.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(staging_directory, source_directory)
        return
    for file in sorted(index_directory(staging_directory), key=is_image, reverse=True):
        (source_directory / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(staging_directory / file, source_directory / file)
    shutil.rmtree(staging_directory)
