"""Matching of labels to their images."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from urllib.parse import unquote

from emberwatch.data.formats.annotation import Annotation
from emberwatch.data.sources.file_index import get_directory, get_stem, get_suffix
from emberwatch.data.sources.path_conventions import (
    DirectoryKey,
    get_directory_key,
    get_directory_split,
    get_stem_split,
    normalize_name,
)
from emberwatch.images import IMAGE_SUFFIXES

ImagesByDirectory = dict[DirectoryKey, list[str]]

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)(?=.)")  # Label Studio adds it to uploaded and exported files


def get_label_file_split(annotation: Annotation) -> str | None:
    """Return the split of a file such as `instances_val.json`, which holds the labels of one split."""
    return get_stem_split(get_stem(annotation.file)) if annotation.image and not annotation.is_sidecar else None


class ImageIndex:
    def __init__(self, images: Iterable[str]) -> None:
        self._images = list(images)
        self._by_stem: dict[str, ImagesByDirectory] = defaultdict(lambda: defaultdict(list))
        self._directory_keys: set[DirectoryKey] = set()
        for image in self._images:
            directory_key = get_directory_key(get_directory(image))
            self._by_stem[normalize_name(get_stem(image))][directory_key].append(image)
            self._directory_keys.add(directory_key)

    def has_sidecar_name(self, file: str) -> bool:
        """Return True if `file` is named after an image in any directory."""
        return normalize_name(_get_image_stem(get_stem(file))) in self._by_stem

    def find_images(self, annotation: Annotation) -> list[str]:
        """Return the best matches: none for an orphan label, several for an ambiguous one.

        A sidecar's own name takes precedence over the name written in it, which is stale after a rename. Exact stems
        take precedence over stems that a labelling tool changed.
        """
        stated_name = (annotation.image or "").strip().replace("\\", "/")
        names = [stated_name] if stated_name else []
        if annotation.is_sidecar:
            own_name = get_stem(annotation.file)
            has_image_suffix = get_suffix(own_name) in IMAGE_SUFFIXES  # as in a.jpg.json
            names.insert(0, own_name + get_suffix(stated_name or annotation.file))
            if has_image_suffix:
                names.insert(1, own_name)
        for is_exact in (True, False):
            for name in names:
                stem = get_stem(name) if annotation.is_sidecar else _get_image_stem(name)
                if images := self._select_nearest(annotation, name, self._look_up_stem(stem, is_exact)):
                    return _select_best_spelled(images, name, get_directory(annotation.file))
        return []

    def _look_up_stem(self, stem: str, is_exact: bool) -> ImagesByDirectory:
        if is_exact:
            return self._by_stem.get(normalize_name(stem), {})
        original_stem = _UPLOAD_PREFIX.sub("", stem)
        return (
            self._by_stem.get(normalize_name(original_stem))
            or self._by_sanitized_stem.get(_sanitize_stem(stem))
            or self._by_sanitized_stem.get(_sanitize_stem(original_stem), {})
        )

    @cached_property
    def _by_sanitized_stem(self) -> dict[str, ImagesByDirectory]:
        index: dict[str, ImagesByDirectory] = defaultdict(lambda: defaultdict(list))
        for image in self._images:
            index[_sanitize_stem(get_stem(image))][get_directory_key(get_directory(image))].append(image)
        return index

    def _select_nearest(self, annotation: Annotation, name: str, candidates: ImagesByDirectory) -> list[str]:
        """If the label's own directory has images, only those count: the same name elsewhere is another image."""
        if not candidates:
            return []
        stated_directory = get_directory(name).lstrip("/")
        stated_key = get_directory_key(stated_directory)
        own_key = get_directory_key(
            posixpath.normpath(posixpath.join(get_directory(annotation.file), stated_directory))
        )
        if own_key in candidates or (annotation.is_sidecar and own_key in self._directory_keys):
            return candidates.get(own_key, [])
        own_split = get_directory_split("/".join(own_key))
        expected_split = own_split or get_label_file_split(annotation)
        scores = {}
        for key in candidates:
            split = get_directory_split("/".join(key))
            if not own_split or split in (own_split, None):
                scores[key] = (
                    _count_common_suffix(key, stated_key),
                    split == expected_split,
                    len(set(key) & set(own_key)),
                )
        best_score = max(scores.values(), default=None)
        return [image for key, score in scores.items() if score == best_score for image in candidates[key]]


def _get_image_stem(name: str) -> str:
    """Return the last component of `name`, without its suffix if that is an image suffix."""
    return get_stem(name) if get_suffix(name) in IMAGE_SUFFIXES else name.rpartition("/")[2]


def _sanitize_stem(stem: str) -> str:
    """Return `stem` as web applications store an upload: spaces become underscores, and punctuation is removed."""
    return re.sub(r"[^-\w.]", "", normalize_name(unquote(stem)).strip().replace(" ", "_"))


def _count_common_suffix(first: DirectoryKey, second: DirectoryKey) -> int:
    pairs = list(zip(reversed(first), reversed(second), strict=False))
    return next((count for count, (left, right) in enumerate(pairs) if left != right), len(pairs))


def _select_best_spelled(images: list[str], name: str, directory: str) -> list[str]:
    if len(images) == 1:
        return images
    scores = [
        (get_stem(image) == get_stem(name), get_suffix(image) == get_suffix(name), get_directory(image) == directory)
        for image in images
    ]
    return [image for image, score in zip(images, scores, strict=True) if score == max(scores)]
