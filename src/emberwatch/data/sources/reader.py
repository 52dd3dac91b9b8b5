"""Reading of one source into a `SourceDataset`. The source is never modified."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from emberwatch.data.formats.annotation import Annotation, Box, DataIssue
from emberwatch.data.formats.readers import SUPPORTED_FORMATS
from emberwatch.data.manifest import ManifestEntry
from emberwatch.data.settings import SOURCE_METADATA_FILE, VERDICTS_FILE, SourceOptions
from emberwatch.data.sources.annotation_loader import LABEL_SUFFIXES, AnnotationLoader
from emberwatch.data.sources.box_conversion import convert_to_pixel_box
from emberwatch.data.sources.class_mapping import ClassMap
from emberwatch.data.sources.class_names import ClassNameResolver
from emberwatch.data.sources.dataset import SourceDataset, format_list
from emberwatch.data.sources.file_index import (
    FileIndex,
    filter_by_suffix,
    get_directory,
    get_suffix,
    group_media_files,
    index_source,
    list_images,
    replace_videos_with_frames,
)
from emberwatch.data.sources.image_matching import ImageIndex, get_label_file_split
from emberwatch.data.sources.image_metadata import ImageMetadata, read_image_metadata
from emberwatch.data.sources.implicit_labels import find_class_directories, find_label_texts, find_masks
from emberwatch.data.sources.path_conventions import get_directory_key, get_directory_split, is_layout_directory
from emberwatch.data.sources.split_lists import read_declared_splits
from emberwatch.errors import EmberwatchError

_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".gz", ".7z", ".rar")


@contextmanager
def open_source(
    path: Path, options: SourceOptions | None = None, cache_path: Path | None = None, only_split: str | None = None
) -> Iterator[SourceDataset]:
    """Read a directory, a zip archive, a label file or a video. Extracted files exist until the block ends.

    If the source has a split named `only_split`, the images of the other splits are neither decoded nor listed.
    """
    options = options or SourceOptions()
    with tempfile.TemporaryDirectory(prefix="emberwatch-") as scratch_directory:
        root = get_source_root(path)
        files = index_source(root, Path(scratch_directory))
        if root != path and get_suffix(path.name) in (".json", ".csv", ".tsv"):
            label_file = path.absolute().relative_to(root.absolute()).as_posix()
            files = {name: files[name] for name in list_images(files)} | {label_file: str(path)}
        video_issues = replace_videos_with_frames(files, Path(scratch_directory)) if options.negatives else []
        split_directory = root if root.is_dir() and is_layout_directory(root.resolve().name) else None
        if not video_issues:
            _check_has_images(str(root), files)
        dataset = read_files(str(root), files, options, cache_path, split_directory, only_split)
        dataset.issues += video_issues
        _check_usable(dataset)
        yield dataset


def get_source_root(path: Path) -> Path:
    """Return the directory that a label file stands for: its own, or the parent of one named like `annotations`."""
    if not (path.is_file() and get_suffix(path.name) in LABEL_SUFFIXES):
        return path
    directory = path.absolute().parent
    return path.parent if get_directory_key(directory.name) else directory.parent


def read_files(
    source: str,
    files: FileIndex,
    options: SourceOptions,
    cache_path: Path | None,
    split_directory: Path | None = None,
    only_split: str | None = None,
    is_stored: bool = False,
) -> SourceDataset:
    """Read the indexed `files` of `source`.

    `split_directory` is the source's directory if that is one split of an export, whose class names are above it.
    With `is_stored`, the source was accepted before, and suspect label files are reported without stopping the read.
    """
    files = {name: path for name, path in files.items() if not name.endswith((SOURCE_METADATA_FILE, VERDICTS_FILE))}
    media_files = group_media_files(files)
    index, classes = ImageIndex(media_files["image"]), ClassMap(options)
    names, loader = ClassNameResolver(files, options.names, split_directory), AnnotationLoader(files, index)
    loader.load_annotations(names)
    annotations = loader.annotations
    unlabelled = [
        image for image in media_files["image"] if image not in annotations and image not in loader.invalid_images
    ]
    dataset = SourceDataset(source, files, options, issues=loader.issues, external_name_lists=names.external_lists)
    dataset.skipped = loader.unread_files + _list_skipped_media(files, media_files["video"], media_files["unsupported"])
    has_unread_labels = bool(unlabelled) and _check_unlabelled_images(dataset, loader, unlabelled, is_stored)
    if not options.negatives:
        classes.check_classes(annotations.values(), source)
    elif not is_stored:
        classes.check_synonyms(annotations.values(), source)
    if options.negatives and not has_unread_labels:
        annotations |= {image: Annotation(image) for image in unlabelled}
    else:
        dataset.unlabelled = unlabelled
    declared_splits = read_declared_splits(files, index)
    splits = {
        image: options.split or declared_splits.get(image) or _infer_split(image, annotation)
        for image, annotation in annotations.items()
    }
    if only_split and only_split in splits.values():
        annotations = {image: annotations[image] for image, split in splits.items() if split == only_split}
    _add_entries(dataset, dict(sorted(annotations.items())), classes, splits, cache_path)
    return dataset


def _infer_split(image: str, annotation: Annotation) -> str | None:
    return get_directory_split(get_directory(image)) or get_label_file_split(annotation)


def _list_skipped_media(files: FileIndex, videos: list[str], unsupported: list[str]) -> list[DataIssue]:
    reasons = dict.fromkeys(videos, "a video has no labels. If it shows no fire, pass --negatives")
    reasons |= dict.fromkeys(unsupported, "this media format is not supported. Convert it to JPEG, PNG or MP4")
    reasons |= dict.fromkeys(filter_by_suffix(files, *_ARCHIVE_SUFFIXES), "this archive is not read. Extract it")
    return [DataIssue(name, None, reason) for name, reason in reasons.items()]


def _check_unlabelled_images(
    dataset: SourceDataset, loader: AnnotationLoader, unlabelled: list[str], is_stored: bool
) -> bool:
    """Return True if labels that were not read may describe `unlabelled`. For a new source, raise an error instead."""
    suspects = list(loader.unread_files)
    if dataset.options.negatives and not is_stored:
        suspects += loader.orphans
        known_files = {issue.file for issue in suspects + loader.issues}
        known_files |= {annotation.file for annotation in loader.annotations.values()}
        other_files = [file for file in group_media_files(dataset.files)[None] if file not in known_files]
        suspects += find_label_texts(unlabelled, other_files, dataset.files)
        suspects += find_masks(unlabelled, [*unlabelled, *loader.annotations], dataset.files)
        suspects += find_class_directories(unlabelled, loader.annotations, ClassMap(dataset.options))
    if suspects and not is_stored:
        raise EmberwatchError(
            f"{len(unlabelled)} images in {dataset.source} have no labels, and these files may label them. "
            f"Fix or remove the files, or export the labels as {SUPPORTED_FORMATS}:\n{format_list(suspects)}"
        )
    return bool(suspects)


def _add_entries(
    dataset: SourceDataset,
    annotations: dict[str, Annotation],
    classes: ClassMap,
    splits: dict[str, str | None],
    cache_path: Path | None,
) -> None:
    options, source_name = dataset.options, Path(dataset.source).name
    annotated, weight = options.annotated_mask, options.weight or 1.0
    results = read_image_metadata([dataset.files[image] for image in annotations], cache_path)
    for (image, annotation), metadata in zip(annotations.items(), results, strict=True):
        if isinstance(metadata, str):
            dataset.issues.append(DataIssue(image, None, metadata))
            continue
        labelled_boxes, issues = _convert_regions(dataset, image, annotation, metadata, classes)
        dataset.issues += issues
        if issues and not labelled_boxes:  # an image whose only boxes are invalid is not a negative
            continue
        boxes, labels = [box for box, _ in labelled_boxes], [label for _, label in labelled_boxes]
        entry = ManifestEntry(image, *metadata[:3], boxes, labels, splits[image], metadata.thumbnail)
        entry.annotated, entry.weight, entry.source = annotated, weight, source_name
        dataset.entries.append(entry)
        dataset.partially_valid_count += bool(issues)


def _convert_regions(
    dataset: SourceDataset, image: str, annotation: Annotation, metadata: ImageMetadata, classes: ClassMap
) -> tuple[list[tuple[Box, int]], list[DataIssue]]:
    """Return the distinct (box, label) pairs of `annotation`, and an issue for each invalid region."""
    labelled_boxes, issues = [], []
    for region in annotation.regions:
        if region.is_tag:
            continue
        label = classes.get_label(region.name) if region.name else None
        if region.name and label is None:
            dataset.dropped_boxes[region.name] += 1
            continue
        try:
            box = convert_to_pixel_box(region.geometry, annotation, metadata, dataset.files[image])
        except ValueError as error:
            issues.append(DataIssue(annotation.file, region.location, str(error)))
        else:
            labelled_boxes.append((box, label or 0))
    if not labelled_boxes and not issues:
        tags = [region for region in annotation.regions if region.is_tag]
        class_tags = [tag for tag in tags if classes.get_tag_label(tag.name or "") is not None]
        issues = [DataIssue(annotation.file, tag.location, str(tag.geometry)) for tag in class_tags]
    return list(dict.fromkeys(labelled_boxes)), issues


def _check_has_images(source: str, files: FileIndex) -> None:
    media_files = group_media_files(files)
    if media_files["image"]:
        return
    if media_files["video"]:
        raise EmberwatchError(f"{source} is video, which has no labels. If it shows no fire, pass --negatives.")
    if skipped := _list_skipped_media(files, [], media_files["unsupported"]):
        raise EmberwatchError(f"{source} has no images that can be read:\n{format_list(skipped)}")
    if label_files := filter_by_suffix(files, ".json", ".xml", ".csv", ".txt"):
        example = min(label_files, key=lambda file: "readme" in file.lower())
        raise EmberwatchError(
            f"{source} has no images, only files such as {example}. Put the images beside their labels."
        )
    raise EmberwatchError(f"{source} has no images. Give a directory or a zip archive of labelled images.")


def _check_usable(dataset: SourceDataset) -> None:
    if not dataset.entries and dataset.issues:
        raise EmberwatchError(
            f"Nothing in {dataset.source} can be used. Fix these items:\n{format_list(dataset.issues)}"
        )
    if not dataset.entries:
        raise EmberwatchError(
            f"None of the {len(dataset.unlabelled)} images in {dataset.source} has labels. Give the directory that "
            f"contains the images and their labels ({SUPPORTED_FORMATS}). If they show no fire, pass --negatives."
        )
    if dataset.options.keep_split and not any(entry.split for entry in dataset.entries):
        raise EmberwatchError(f"{dataset.source} has no train, val or test directories or lists. Omit --keep-split.")
