"""Copying of a source into `data/`."""

import filecmp
import itertools
import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from emberwatch.data.formats.annotation import Box
from emberwatch.data.manifest import ManifestEntry
from emberwatch.data.settings import LABEL_STUDIO_SOURCE, VERDICTS_SOURCE, SourceOptions, ValidateSettings
from emberwatch.data.sources.annotation_loader import LABEL_SUFFIXES
from emberwatch.data.sources.dataset import SourceDataset
from emberwatch.data.sources.file_index import FileIndex, get_suffix, list_images
from emberwatch.data.sources.image_metadata import ImageMetadata, cache_copied_images
from emberwatch.data.sources.reader import get_source_root, open_source
from emberwatch.data.store import (
    UNREGISTERED_SOURCE,
    SourceMetadata,
    get_next_order,
    merge_sources,
    move_staged_files,
    read_source_metadata,
    read_sources,
    write_source_metadata,
)
from emberwatch.errors import EmberwatchError

_RESERVED_NAMES = (LABEL_STUDIO_SOURCE, VERDICTS_SOURCE)
_MAX_NAME_LENGTH = 60
_COPIES_ON_DISK = 2  # one in data/ and one in DVC's cache


@dataclass(frozen=True)
class ImportResult:
    """`new`, `relabelled` and `known` count the source's distinct images against those already in `data/`."""

    directory: Path
    dataset: SourceDataset
    created: bool
    changed: bool
    new: int
    relabelled: int
    known: int


def add_source(
    path: Path,
    data_directory: Path,
    options: SourceOptions,
    settings: ValidateSettings,
    cache_path: Path,
    name: str | None = None,
) -> ImportResult:
    """Copy the source at `path` into `data_directory`. A repeat changes nothing, and a grown source is updated."""
    if path.exists() and data_directory.resolve().is_relative_to(get_source_root(path).resolve()):
        raise EmberwatchError(
            f"Source directory {path} contains the workspace's data directory {data_directory}. "
            "Give a directory with only the images to add."
        )
    try:
        with open_source(path, options, cache_path) as dataset:
            dataset.check_limit(settings)
            is_in_place = path.is_dir() and path.resolve().parent == data_directory.resolve()
            sources = dict(read_sources(data_directory, cache_path, path.resolve().name if is_in_place else ""))
            if is_in_place:
                return _import_files(dataset, sources, data_directory / path.resolve().name, {}, cache_path)
            directory, files = _choose_destination(data_directory, name or _derive_name(path), dataset, sources)
            return _import_files(dataset, sources, directory, files, cache_path)
    except OSError as error:
        detail = f"{error.strerror or error}{f' ({error.filename})' if error.filename else ''}"
        raise EmberwatchError(f"{path} cannot be added: {detail}. Fix that, and repeat the command.") from error


def _import_files(
    dataset: SourceDataset, sources: dict[str, SourceDataset], directory: Path, files: FileIndex, cache_path: Path
) -> ImportResult:
    """Store `files` and the options of `dataset` in `directory`, unless the source would change nothing."""
    stored = read_source_metadata(directory.parent).get(directory.name)
    if stored:
        dataset.options = _inherit_options(dataset.options, stored.options)
    before = merge_sources(sources.items())
    after = merge_sources((sources | {directory.name: dataset}).items())
    digests = {entry.digest for entry in dataset.entries}
    existing_digests = digests & before.keys()
    new_count = len(digests) - len(existing_digests)
    relabelled_count = sum(_get_box_set(after[digest]) != _get_box_set(before[digest]) for digest in existing_digests)
    is_new_directory = not directory.exists()
    if is_new_directory:
        changed = bool(new_count or relabelled_count or dataset.options.weight) or any(
            _get_usage(after[digest]) != _get_usage(before[digest]) for digest in existing_digests
        )
    else:
        changed = bool(files) or stored is None or stored.options != dataset.options
    if changed:
        metadata = SourceMetadata(stored.order if stored else get_next_order(directory), dataset.options)
        _copy_files(files, metadata, directory, cache_path.with_name("adding"))
        cache_copied_images(_list_copies(dataset, directory, files), cache_path)
    known_count = len(existing_digests) - relabelled_count
    return ImportResult(
        directory, dataset, is_new_directory and changed, changed, new_count, relabelled_count, known_count
    )


def _inherit_options(options: SourceOptions, stored: SourceOptions) -> SourceOptions:
    """Keep the stored split, annotated classes and weight unless `options` states them again."""
    if not (options.keep_split or options.split):
        options = replace(options, keep_split=stored.keep_split, split=stored.split)
    return replace(options, annotated=options.annotated or stored.annotated, weight=options.weight or stored.weight)


def _get_box_set(entry: ManifestEntry) -> set[tuple[int, Box]]:
    return set(zip(entry.labels, entry.boxes, strict=True))


def _get_usage(entry: ManifestEntry) -> tuple[str | None, tuple[bool, bool]]:
    return entry.split, entry.annotated


def _derive_name(path: Path) -> str:
    path = path.resolve()
    name = re.sub(r"[^\w.\-]+", "-", path.name if path.is_dir() else path.stem)
    return name.strip(".-")[:_MAX_NAME_LENGTH] or "source"


def _select_files(dataset: SourceDataset) -> FileIndex:
    """Return the images, the labels, and the terms of use that came with them."""
    images = set(list_images(dataset.files))
    selected = {
        name: path
        for name, path in dataset.files.items()
        if name in images or get_suffix(name) in LABEL_SUFFIXES or re.search("readme|licen[cs]e", name, re.IGNORECASE)
        if Path(path).is_file()
    }
    return selected | {Path(path).name: path for path in dataset.external_name_lists}


def _choose_destination(
    data_directory: Path, name: str, dataset: SourceDataset, sources: dict[str, SourceDataset]
) -> tuple[Path, FileIndex]:
    """Return the directory of an earlier version of `dataset`, else an unused one, and the files that it lacks.

    Label files and options are replaced only in a source of the same name: those of another may be corrections.
    """
    files = _select_files(dataset)
    may_extend = not (dataset.options.split or dataset.options.annotated or dataset.options.weight)
    versions = {}
    for stored_name, stored in sources.items():
        if stored_name in (UNREGISTERED_SOURCE, *_RESERVED_NAMES):
            continue
        changed_files = _find_changed_files(stored, files, dataset)
        has_same_name = re.fullmatch(rf"{re.escape(name)}(-\d+)?", stored_name)
        if changed_files is not None and (has_same_name or (may_extend and changed_files.isdisjoint(stored.files))):
            versions[stored_name] = changed_files
    if versions:
        nearest_name = min(versions, key=lambda stored_name: len(versions[stored_name]))
        return data_directory / nearest_name, {file: files[file] for file in versions[nearest_name]}
    candidates = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    unused_name = next(
        item for item in candidates if item not in _RESERVED_NAMES and not (data_directory / item).exists()
    )
    return data_directory / unused_name, files


def _find_changed_files(stored: SourceDataset, files: FileIndex, dataset: SourceDataset) -> set[str] | None:
    """Return the files that differ from `stored`, or None if copying them would lose an image or its label."""
    stored_files = stored.files.keys()
    if not (stored_files and stored_files <= files.keys()):
        return None
    digests = {entry.image: entry.digest for entry in dataset.entries}
    if any(digests.get(entry.image) != entry.digest for entry in stored.entries):
        return None
    unchanged = {entry.image for entry in stored.entries}
    unchanged |= {
        file for file in stored_files - unchanged if filecmp.cmp(stored.files[file], files[file], shallow=False)
    }
    return files.keys() - unchanged if unchanged.issuperset(list_images(stored.files)) else None


def _copy_files(files: FileIndex, metadata: SourceMetadata, directory: Path, staging_directory: Path) -> None:
    """Copy to `staging_directory` first, so that a full disk or a kill leaves `data/` unchanged."""
    shutil.rmtree(staging_directory, ignore_errors=True)
    try:
        staging_directory.mkdir(parents=True)
        _check_free_space(files, staging_directory)
        for subdirectory in {file.rpartition("/")[0] for file in files}:
            (staging_directory / subdirectory).mkdir(parents=True, exist_ok=True)
        for file, path in files.items():
            shutil.copyfile(path, f"{staging_directory}/{file}")
        write_source_metadata(staging_directory, metadata)
        move_staged_files(staging_directory, directory)
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def _check_free_space(files: FileIndex, directory: Path) -> None:
    required_bytes = _COPIES_ON_DISK * sum(Path(path).stat().st_size for path in files.values())
    free_bytes = shutil.disk_usage(directory).free
    if required_bytes > free_bytes:
        raise EmberwatchError(
            f"There is not enough disk space: the source needs {required_bytes / 1e6:,.1f} MB in data/ and in DVC's "
            f"cache, and {free_bytes / 1e6:,.1f} MB are free. Nothing was added."
        )


def _list_copies(dataset: SourceDataset, directory: Path, files: FileIndex) -> list[tuple[str, ImageMetadata]]:
    return [
        (f"{directory}/{entry.image}", ImageMetadata(entry.digest, entry.width, entry.height, entry.thumbnail))
        for entry in dataset.entries
        if entry.image in files
    ]
