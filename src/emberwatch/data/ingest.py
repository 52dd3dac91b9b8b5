"""The ingest stage: every source in `data/` as one manifest."""

from pathlib import Path
from typing import TypedDict

import numpy as np

from emberwatch.data.formats.annotation import DataIssue
from emberwatch.data.manifest import (
    IMAGES_FILE,
    SOURCES_FILE,
    THUMBNAILS_FILE,
    count_classes,
    read_document,
    stack_thumbnails,
    write_document,
    write_entries,
)
from emberwatch.data.sources.dataset import SourceDataset, deduplicate_entries
from emberwatch.data.store import merge_sources, read_sources
from emberwatch.errors import EmberwatchError


class SourceSummary(TypedDict):
    """One source in `SOURCES_FILE`. File names are relative to `data/`."""

    name: str
    keep_split: bool
    split: str | None
    file_count: int
    valid_count: int
    counts: dict[str, int]
    dropped_boxes: dict[str, int]
    unlabelled: list[str]
    issues: list[DataIssue]
    skipped: list[DataIssue]
    warnings: list[str]


def ingest_sources(data_directory: Path, manifest_directory: Path, cache_path: Path) -> dict[str, int]:
    """Write the distinct images, their thumbnails and a summary of each source to `manifest_directory`."""
    if archive := next(data_directory.glob("*.zip"), None):
        raise EmberwatchError(
            f"{archive} is an archive. Move it out of {data_directory}, and add it with `emberwatch data add`."
        )
    sources = dict(read_sources(data_directory, cache_path))
    datasets = sources.values()
    entries = sorted(merge_sources(sources.items()).values(), key=lambda entry: entry.image)
    if not entries and not any(dataset.issues for dataset in datasets):
        raise EmberwatchError(f"{data_directory} has no labelled images. Add some with `emberwatch data add PATH`.")
    write_entries(manifest_directory / IMAGES_FILE, entries)
    np.save(manifest_directory / THUMBNAILS_FILE, stack_thumbnails(entries))
    summaries = [summarize_source(name, dataset) for name, dataset in sources.items()]
    write_document(manifest_directory / SOURCES_FILE, {"sources": summaries})
    return {
        "sources": len(sources),
        **count_classes(entries),
        "copies": sum(len(dataset.entries) for dataset in datasets) - len(entries),
        "unlabelled": sum(len(dataset.unlabelled) for dataset in datasets),
        "set_aside": sum(len(dataset.issues) for dataset in datasets),
        "dropped_boxes": sum(dataset.dropped_boxes.total() for dataset in datasets),
    }


def summarize_source(name: str, dataset: SourceDataset) -> SourceSummary:
    prefix = f"{name}/" if name else ""
    return {
        "name": name,
        "keep_split": dataset.options.keep_split,
        "split": dataset.options.split,
        "file_count": len(dataset.entries),
        "valid_count": dataset.valid_count,
        "counts": count_classes(deduplicate_entries(dataset.entries)),
        "dropped_boxes": dict(dataset.dropped_boxes),
        "unlabelled": [prefix + image for image in dataset.unlabelled],
        "issues": [issue._replace(file=prefix + issue.file) for issue in dataset.issues],
        "skipped": [issue._replace(file=prefix + issue.file) for issue in dataset.skipped],
        "warnings": dataset.list_warnings(name or "data/"),
    }


def read_source_summaries(manifest_directory: Path) -> list[SourceSummary]:
    summaries: list[SourceSummary] = read_document(manifest_directory / SOURCES_FILE)["sources"]
    for summary in summaries:
        summary["issues"] = [DataIssue(*row) for row in summary["issues"]]
        summary["skipped"] = [DataIssue(*row) for row in summary["skipped"]]
    return summaries
