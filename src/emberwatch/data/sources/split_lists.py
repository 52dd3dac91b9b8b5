"""The splits that an export declares in list files, in `data.yaml` or in Darknet's `obj.data`."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from emberwatch.data.formats.annotation import Annotation
from emberwatch.data.settings import SPLITS
from emberwatch.data.sources.file_index import FileIndex, filter_by_suffix, get_directory, get_stem, list_images
from emberwatch.data.sources.image_matching import ImageIndex
from emberwatch.data.sources.path_conventions import get_stem_split, parse_split_name

_SPLIT_ENTRY = re.compile(r"^(train|val|valid|validation|test)\s*[:=](.*(?:\n\s*- .*)*)", re.MULTILINE)
_VOC_CLASS_FLAG = re.compile(r"\s+(-1|0|1)$")  # as in ImageSets/Main/fire_train.txt


def read_declared_splits(files: FileIndex, index: ImageIndex) -> dict[str, str]:
    """Return the split of each listed image. One that is listed for training too is not held out."""
    configured = _read_configured_paths(files)
    list_splits = {
        file: split
        for file in filter_by_suffix(files, ".txt")
        if not index.has_sidecar_name(file) and (split := configured.get(file) or get_stem_split(get_stem(file)))
    }
    splits: dict[str, str] = {}
    for file in sorted(list_splits, key=lambda file: SPLITS.index(list_splits[file])):
        for image in _find_listed_images(file, files[file], index):
            splits.setdefault(image, list_splits[file])
    directories = sorted((path for path in configured if path not in files), key=len, reverse=True)
    for image in list_images(files) if directories else ():
        if directory := next((path for path in directories if image.startswith(f"{path}/")), None):
            splits.setdefault(image, configured[directory])
    return splits


def _read_configured_paths(files: FileIndex) -> dict[str, str]:
    """Return the split of each list file or directory that a configuration names for exactly one split."""
    configurations = filter_by_suffix(files, ".yaml", ".yml", ".data")
    known_paths = {*files, *map(get_directory, files)} if configurations else set()
    pairs = set()
    for file in configurations:
        for key, value in _SPLIT_ENTRY.findall(_read_leniently(files[file])):
            for item in re.split(r",|\n\s*- ", re.sub(r"#.*", "", value)):
                if path := _resolve_path(item.strip(" \t\n[]\"'"), get_directory(file), known_paths):
                    pairs.add((path, parse_split_name(key) or key))
    split_counts = Counter(path for path, _ in pairs)
    return {path: split for path, split in pairs if split_counts[path] == 1}


def _resolve_path(stated_path: str, directory: str, known_paths: set[str]) -> str | None:
    """Return the longest suffix of `stated_path` that exists in `directory`: the prefix is often another machine's."""
    parts = [part for part in stated_path.replace("\\", "/").split("/") if part.strip(".")]
    candidates = (posixpath.join(directory, *parts[start:]) for start in range(len(parts)))
    return next((path for path in candidates if path in known_paths), None)


def _find_listed_images(file: str, path: str, index: ImageIndex) -> Iterator[str]:
    for row in filter(None, map(str.strip, _read_leniently(path).splitlines())):
        for name in dict.fromkeys([row, _VOC_CLASS_FLAG.sub("", row), row.split()[0]]):
            if images := index.find_images(Annotation(file, image=name.strip('"'))):
                yield from images
                break


def _read_leniently(path: str) -> str:
    with suppress(OSError):
        return Path(path).read_text(encoding="utf-8-sig", errors="replace")
    return ""
