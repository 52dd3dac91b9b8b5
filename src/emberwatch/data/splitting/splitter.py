"""The split stage, and the record that keeps every image in the split that it was first assigned to."""

from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from emberwatch.data.ingest import read_source_summaries
from emberwatch.data.manifest import (
    GROUPS_FILE,
    IMAGES_FILE,
    THUMBNAILS_FILE,
    ManifestEntry,
    count_splits,
    read_document,
    read_entries,
    write_document,
    write_entries,
)
from emberwatch.data.settings import SPLITS, SplitSettings
from emberwatch.data.splitting.assignment import assign_splits
from emberwatch.data.splitting.clustering import find_groups
from emberwatch.data.splitting.similarity import ImageDescriptors
from emberwatch.data.splitting.training_set import DROPPED, drop_held_out_copies, share_duplicate_weights
from emberwatch.errors import EmberwatchError
from emberwatch.images import ImageArray

SplitMode = bool | str
"""How a source is split: False by the pipeline, True as the source declares, or the name of its single split."""


class SplitResult(NamedTuple):
    groups: list[list[ManifestEntry]]
    """The images of each scene."""
    warnings: list[str]


def split_entries(
    entries: Sequence[ManifestEntry],
    thumbnails: ImageArray,
    settings: SplitSettings,
    recorded: Mapping[str, str],
    single_split_sources: Container[str],
) -> SplitResult:
    """Set the final `split` and `weight` of each of `entries`. `assign_splits` describes the last two parameters."""
    descriptors = ImageDescriptors(thumbnails)
    groups = find_groups([entry.image for entry in entries], descriptors)
    splits = assign_splits(entries, descriptors, groups, settings, recorded, single_split_sources)
    for entry, split in zip(entries, splits, strict=True):
        entry.split = split
    warnings = drop_held_out_copies(entries, descriptors)
    share_duplicate_weights(entries, descriptors, groups)
    return SplitResult([[entries[index] for index in group] for group in groups], warnings)


def split_dataset(
    manifest_directory: Path, settings: SplitSettings, record_path: Path, output_directory: Path
) -> dict[str, Any]:
    """Write the images of each split to `output_directory`, add new images to the record, and return a summary."""
    entries, sources = read_entries(manifest_directory / IMAGES_FILE), read_source_summaries(manifest_directory)
    modes: dict[str, SplitMode] = {source["name"]: source["split"] or source["keep_split"] for source in sources}
    recorded = _read_record(record_path, modes, entries)
    thumbnails = np.load(manifest_directory / THUMBNAILS_FILE, mmap_mode="r")
    single_split_sources = {source["name"] for source in sources if source["split"]}
    groups, warnings = split_entries(entries, thumbnails, settings, recorded, single_split_sources)
    counts = count_splits(entries)
    if not counts["train"]["images"]:
        raise EmberwatchError("No image is in the training split. Add a source without --split val or --split test.")
    for split in (*SPLITS, DROPPED):
        write_entries(output_directory / f"{split}.jsonl", (entry for entry in entries if entry.split == split))
    digest_groups = [[entry.digest for entry in group] for group in groups if len(group) > 1]
    write_document(output_directory / GROUPS_FILE, {"groups": digest_groups})
    recorded |= {entry.digest: entry.split if entry.split in SPLITS else "train" for entry in entries if entry.split}
    write_document(record_path, {"keep_split": modes, "images": dict(sorted(recorded.items()))})
    return {
        **counts,
        "dropped": sum(entry.split == DROPPED for entry in entries),
        "groups": len(groups),
        "largest_group": max(map(len, groups)),
        "groups_across_splits": sum(len({entry.split for entry in group} - {DROPPED}) > 1 for group in groups),
        "held_out": all(row["images"] for row in counts.values()),
        "warnings": [warning for source in sources for warning in source["warnings"]] + warnings,
    }


def _read_record(path: Path, modes: Mapping[str, SplitMode], entries: Sequence[ManifestEntry]) -> dict[str, str]:
    """Return the recorded split of each digest.

    An image moves only if the user changed how its source is split, or added it to a validation or test source.
    """
    if not path.exists():
        return {}
    document = read_document(path)
    overriding_sources = {
        name
        for name, mode in modes.items()
        if mode in ("val", "test") or (mode and document["keep_split"].get(name, mode) != mode)
    }
    recorded: dict[str, str] = document["images"]
    return recorded | {e.digest: e.split for e in entries if e.split and e.source in overriding_sources}
