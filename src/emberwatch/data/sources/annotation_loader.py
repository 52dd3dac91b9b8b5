"""Loading of every annotation in a source, in any mix of formats."""

import re
from dataclasses import dataclass, field

from emberwatch.data.formats import yolo
from emberwatch.data.formats.annotation import Annotation, DataIssue
from emberwatch.data.formats.parsing import read_text
from emberwatch.data.formats.readers import (
    BINARY_LABEL_SUFFIXES,
    READERS,
    TEXT_LABEL_SUFFIXES,
)
from emberwatch.data.formats.sniffing import UnsupportedFormatError, check_unread_file
from emberwatch.data.sources.class_names import ClassNameResolver, is_name_list
from emberwatch.data.sources.file_index import FileIndex, filter_by_suffix, get_directory, get_stem, get_suffix
from emberwatch.data.sources.image_matching import ImageIndex
from emberwatch.data.sources.path_conventions import get_directory_key, normalize_name

LABEL_SUFFIXES = (*READERS, ".txt", ".yaml", ".yml", ".names", ".labels", ".data")


@dataclass
class AnnotationLoader:
    files: FileIndex
    index: ImageIndex
    annotations: dict[str, Annotation] = field(default_factory=dict)
    """By image."""
    issues: list[DataIssue] = field(default_factory=list)
    invalid_images: set[str] = field(default_factory=set)
    """Images whose label file is among `issues`."""
    unread_files: list[DataIssue] = field(default_factory=list)
    """Invalid or unsupported files that may label any number of images."""
    orphans: list[DataIssue] = field(default_factory=list)
    """The `issues` of labels that have regions and match no image."""

    def load_annotations(self, names: ClassNameResolver) -> None:
        """Read YOLO files last, so that an export in several formats needs no names for its class ids."""
        for file in filter_by_suffix(self.files, *READERS, *TEXT_LABEL_SUFFIXES, *BINARY_LABEL_SUFFIXES):
            try:
                self._load_structured_file(file)
            except (ValueError, OSError) as error:
                self._reject_file(file, error)
        has_other_formats = bool(self.annotations)
        for file in filter_by_suffix(self.files, ".txt"):
            images = self.index.find_images(Annotation(file, is_sidecar=True)) if has_other_formats else []
            if any(self._has_structured_regions(image) for image in images):
                continue
            try:
                self._load_text_file(file, names)
            except (ValueError, OSError) as error:
                self._reject_file(file, error)

    def _has_structured_regions(self, image: str) -> bool:
        annotation = self.annotations.get(image)
        return bool(annotation and annotation.regions and get_suffix(annotation.file) != ".txt")

    def _load_structured_file(self, file: str) -> None:
        suffix = get_suffix(file)
        if suffix in BINARY_LABEL_SUFFIXES:
            raise UnsupportedFormatError
        if suffix in TEXT_LABEL_SUFFIXES:
            check_unread_file(self.files[file])
            return
        for annotation in list(READERS[suffix](file, self.files[file])):
            self._attach_annotation(annotation)

    def _load_text_file(self, file: str, names: ClassNameResolver) -> None:
        path = self.files[file]
        if self.index.has_sidecar_name(file):
            self._attach_annotation(yolo.read_annotation(file, read_text(path), names.get_schema(file)))
            return
        check_unread_file(path, is_structured=False)
        if is_name_list(file):
            return
        try:
            text = read_text(path)
        except ValueError:  # prose in another encoding
            return
        is_empty_list = not text.strip() and re.search("train|val|test", get_stem(file), re.IGNORECASE)
        if yolo.matches_text(text) and not is_empty_list:
            self._attach_annotation(yolo.read_annotation(file, text, names.get_schema(file)))

    def _reject_file(self, file: str, error: Exception) -> None:
        issue = DataIssue(file, None, getattr(error, "strerror", None) or str(error))
        images = self.index.find_images(Annotation(file, is_sidecar=True))
        if images and not isinstance(error, UnsupportedFormatError):
            self.invalid_images.update(images)
            self.issues.append(issue)
        else:
            self.unread_files.append(issue)

    def _attach_annotation(self, annotation: Annotation) -> None:
        images = self.index.find_images(annotation)
        if len(images) == 1:
            self._assign_annotation(images[0], annotation)
        elif images:
            self.invalid_images.update(images)
            reason = f"it matches several images: {', '.join(images[:3])}"
            self.issues.append(DataIssue(annotation.file, annotation.location, reason))
        else:
            self._add_orphan(annotation, annotation.image)

    def _assign_annotation(self, image: str, annotation: Annotation) -> None:
        """Of two labels for one image, keep the one named after it, else the one beside it, else the fuller one."""
        existing = self.annotations.setdefault(image, annotation)
        if existing is annotation:
            return
        discarded, kept = sorted((annotation, existing), key=lambda item: (_rank_match(item, image), len(item.regions)))
        self.annotations[image] = kept
        if discarded.is_sidecar and discarded.regions and _rank_match(discarded, image) < _rank_match(kept, image):
            self._add_orphan(discarded, None)
        elif _rank_match(discarded, image) == _rank_match(kept, image):
            _add_missing_classes(kept, discarded)

    def _add_orphan(self, annotation: Annotation, image_name: str | None) -> None:
        issue = DataIssue(annotation.file, annotation.location, f"there is no image {image_name or 'of that name'}")
        self.issues.append(issue)
        if annotation.regions:
            self.orphans.append(issue)


def _add_missing_classes(kept: Annotation, other: Annotation) -> None:
    """Add the regions of the classes that only `other` has, as in an export with one label file per class."""
    kept_names = {normalize_name(region.name or "") for region in kept.regions if not region.is_tag}
    regions = [region for region in other.regions if region.name and normalize_name(region.name) not in kept_names]
    has_same_size = kept.size == other.size or not (kept.size and other.size)
    if kept.is_normalized != other.is_normalized or not has_same_size:
        reason = f"{other.file} also labels its image, in other coordinates. Keep one of the two files"
        regions = [region._replace(geometry=reason) for region in regions]
    kept.regions += regions


def _rank_match(annotation: Annotation, image: str) -> tuple[bool, bool]:
    image_names = normalize_name(get_stem(image)), normalize_name(image.rpartition("/")[2])
    is_named_after_image = not annotation.is_sidecar or normalize_name(get_stem(annotation.file)) in image_names
    is_beside_image = get_directory_key(get_directory(annotation.file)) == get_directory_key(get_directory(image))
    return is_named_after_image, is_beside_image
