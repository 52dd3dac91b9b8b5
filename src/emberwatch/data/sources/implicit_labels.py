"""Signs of labels that contradict `--negatives`: masks, directories named by class, and text of an unknown format."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from PIL import Image

from emberwatch.data.formats.annotation import DataIssue
from emberwatch.data.formats.sniffing import UnsupportedFormatError, labels_images
from emberwatch.data.sources.class_mapping import ClassMap
from emberwatch.data.sources.file_index import FileIndex, get_directory, get_stem, get_suffix, list_ancestors
from emberwatch.errors import ImageError
from emberwatch.images import decode_image

_MASK_FILE = re.compile(r"(^|/)(masks?|segmentation(class|object))/|[_-]mask\.png$", re.IGNORECASE)
_MASK_SUFFIXES = (".png", ".bmp", ".gif", ".tif", ".tiff")
_METADATA_SUFFIXES = (".aae", ".jgw", ".pgw", ".srt", ".tfw", ".wld", ".xmp")
"""Sidecars of photo editors, drones and map tools, which also hold rows of numbers."""
_MAX_MASK_COLORS = 16
_STEM_SEPARATOR = re.compile(r"[_\-. ]")
_ROLE_SUFFIX = re.compile(r"[_\- ]?(images?|imgs?|frames?|photos?|videos?)$", re.IGNORECASE)


def find_masks(unlabelled: list[str], images: list[str], files: FileIndex) -> Iterator[DataIssue]:
    """Yield each of `unlabelled` that has a mask's name, or that has few colors and shares a stem with an image."""
    images_by_stem = defaultdict(list)
    for image in images:
        images_by_stem[get_stem(image)].append(image)
        images_by_stem[get_stem(image).removesuffix("_leftImg8bit")].append(image)  # Cityscapes
    for image in unlabelled:
        stem = get_stem(image)
        prefixes = [stem, *(stem[: separator.start()] for separator in _STEM_SEPARATOR.finditer(stem))]
        has_original = any(other != image for prefix in prefixes for other in images_by_stem.get(prefix, ()))
        if _MASK_FILE.search(image) or (has_original and _has_mask_colors(files[image])):
            yield DataIssue(image, None, "it looks like a segmentation mask")


def find_class_directories(unlabelled: list[str], labelled: Iterable[str], classes: ClassMap) -> Iterator[DataIssue]:
    """Yield each directory that is named after a class and has no `labelled` image, as in a classification dataset."""
    for directory in sorted(_list_directories(unlabelled) - _list_directories(labelled)):
        if classes.get_tag_label(_ROLE_SUFFIX.sub("", directory.rpartition("/")[2])) is not None:
            yield DataIssue(directory, None, "this directory is named after a class. If it shows none, rename it")


def find_label_texts(unlabelled: list[str], candidates: Iterable[str], files: FileIndex) -> Iterator[DataIssue]:
    """Yield each of `candidates`, the files that gave no labels, whose text seems to label one of `unlabelled`."""
    image_names = {name for image in unlabelled for name in (get_stem(image), image.rpartition("/")[2])}
    for file in candidates:
        if get_suffix(file) not in _METADATA_SUFFIXES:
            with suppress(OSError):  # a dangling link labels nothing
                if labels_images(files[file], image_names, is_sidecar=get_stem(file) in image_names):
                    yield DataIssue(file, None, str(UnsupportedFormatError()))


def _list_directories(images: Iterable[str]) -> set[str]:
    return {ancestor for directory in set(map(get_directory, images)) for ancestor in list_ancestors(directory)}


def _has_mask_colors(path: str) -> bool:
    """A uniform image does not count: it marks nothing, and may be a frame of a covered camera."""
    if get_suffix(path) not in _MASK_SUFFIXES:
        return False
    try:
        colors = Image.fromarray(decode_image(path).pixels).getcolors(_MAX_MASK_COLORS)
    except ImageError:  # reported when its metadata is read
        return False
    return colors is not None and len(colors) > 1
