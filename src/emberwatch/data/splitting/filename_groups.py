"""Grouping of images by their file and directory names."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from emberwatch.data.sources.file_index import get_directory, get_stem
from emberwatch.data.sources.path_conventions import get_directory_key, normalize_name, parse_split_name

IndexPairs = list[tuple[int, int]]

_ROBOFLOW_SUFFIX = re.compile(r"(_(jpe?g|png|bmp|webp))?\.rf\.[0-9a-f]+$")  # on each copy of an original
_COUNTER = re.compile(r"(.*frame[\W_]*(?:no)?)(\d+)(.*)|(.*?)(\d+)([\W_]*)")
_RECORDING_NAME = re.compile(
    r"(?<![a-z])(mp4|m4v|avi|mov|mkv|webm|wmv|mpe?g|m2?ts|asf|flv|dav|h?26[45]|3gp)(?![a-z])"
    r"|(?<![a-z])(video|vid|clip|cam|camera|seq|sequence|recording|scene)[\W_]*(\d|[a-z](?![a-z]))"
    r"|[^\W_].*frame[\W_]*(no)?#"
)
_MAX_NAMED_FRACTION = 0.8  # a name that covers a larger fraction of all images is uninformative
# At least this many series in a source, each at most this fraction of it, are treated as recordings.
_MIN_SERIES_COUNT, _MAX_SERIES_FRACTION = 5, 0.125


class _SeriesKey(NamedTuple):
    source: str
    directory: str
    pattern: str | None
    """A name with `#` for its counter, or None for the whole directory."""

    @property
    def parent(self) -> tuple[str, str | None]:
        """The scope in which series are counted: the source for directories, the directory for name patterns."""
        return self.source, None if self.pattern is None else self.directory


def find_name_links(names: Sequence[str]) -> tuple[IndexPairs, IndexPairs]:
    """Return the pairs of images that belong together, and the pairs that are only consecutive in a numbered series.

    `names` are paths that begin with the source's directory.
    """
    numbered_images: dict[_SeriesKey, list[tuple[int, int]]] = defaultdict(list)
    copies: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, name in enumerate(names):
        source, _, relative_name = name.partition("/")
        directory_key = get_directory_key(get_directory(relative_name))
        directory = "/".join(part for part in directory_key if not parse_split_name(part))
        stem, is_roboflow_copy = _ROBOFLOW_SUFFIX.subn("", normalize_name(get_stem(name)))
        if is_roboflow_copy:
            copies[source, stem].append(index)
        if directory:
            numbered_images[_SeriesKey(source, directory, None)].append((0, index))
        if match := _COUNTER.fullmatch(stem):
            prefix, counter, suffix = (part for part in match.groups() if part is not None)
            numbered_images[_SeriesKey(source, directory, f"{prefix}#{suffix}")].append((int(counter), index))
    series = {key: [index for _, index in sorted(images)] for key, images in numbered_images.items() if len(images) > 1}
    linked_runs = [*copies.values(), *_select_recordings(series, names)]
    numbered_runs = [images for key, images in series.items() if key.pattern is not None]
    return _list_adjacent_pairs(linked_runs), _list_adjacent_pairs(numbered_runs)


def _list_adjacent_pairs(runs: list[list[int]]) -> IndexPairs:
    return [pair for run in runs for pair in pairwise(run)]


def _select_recordings(series: dict[_SeriesKey, list[int]], names: Sequence[str]) -> Iterator[list[int]]:
    source_sizes = Counter(name.partition("/")[0] for name in names)
    series_counts = Counter(key.parent for key in series)
    for key, images in series.items():
        has_recording_name = _RECORDING_NAME.search(key.pattern or key.directory.rpartition("/")[2])
        is_small = len(images) <= _MAX_SERIES_FRACTION * source_sizes[key.source]
        is_one_of_many = is_small and series_counts[key.parent] >= _MIN_SERIES_COUNT
        if is_one_of_many or (has_recording_name and len(images) <= _MAX_NAMED_FRACTION * len(names)):
            yield images
