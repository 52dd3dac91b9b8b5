"""Another detector's boxes, from a COCO predictions file.

Such a file names images and classes by ids. Their meaning comes from the file itself, from a COCO annotations file,
or from the user. It is never guessed: tools disagree on whether classes count from 0 or from 1.
"""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, NotRequired

import numpy as np
from pydantic import BeforeValidator, Field, FiniteFloat, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from emberwatch.boxes import xywh_to_xyxy
from emberwatch.data.formats.annotation import Annotation, LabelRegion
from emberwatch.data.formats.parsing import normalize_identifier
from emberwatch.data.settings import SourceOptions
from emberwatch.data.sources.class_mapping import ClassMap
from emberwatch.data.sources.dataset import SourceDataset
from emberwatch.data.sources.file_index import filter_by_suffix
from emberwatch.data.sources.image_matching import ImageIndex
from emberwatch.errors import EmberwatchError
from emberwatch.runtime.detections import Detections
from emberwatch.sample import Sample

Id = Annotated[str, BeforeValidator(normalize_identifier)]
Length = Annotated[FiniteFloat, Field(ge=0)]


class Prediction(TypedDict):
    image_id: Id
    category_id: Id
    bbox: tuple[FiniteFloat, FiniteFloat, Length, Length]
    score: Annotated[float, Field(ge=0, le=1)]
    file_name: NotRequired[str]
    category_name: NotRequired[str]


class ListedImage(TypedDict):
    id: Id
    file_name: str


class Category(TypedDict):
    id: Id
    name: str


class IdDefinitions(TypedDict, total=False):
    """The definitions of the ids."""

    images: list[ListedImage]
    categories: list[Category]


def read_predictions(
    path: Path,
    dataset: SourceDataset,
    samples: Sequence[Sample],
    annotations: Path | None = None,
    categories: Mapping[str, str] | None = None,
) -> tuple[list[Detections], int]:
    """Return the detections for each sample, and the number of images in the file that are not among the samples."""
    predictions, definitions = _read_coco_file(path)
    sample_index = _SampleIndex(samples)
    if annotations or not definitions:
        definitions = (
            _read_coco_file(annotations, predictions=False)[1]
            if annotations
            else _find_id_definitions(dataset, sample_index)
        )
    names = {item["id"]: item["name"] for item in definitions.get("categories", ())}
    labels = _resolve_labels(path, predictions, names, categories, dataset.options)
    files = {item["id"]: item["file_name"] for item in definitions.get("images", ())}
    rows: dict[str, list[Sequence[float]]] = defaultdict(list)
    for item in predictions:
        label = labels[item["category_id"]]
        image = rows[item.get("file_name") or files.get(item["image_id"], item["image_id"])]
        if label is not None:
            image.append((*item["bbox"], item["score"], label))
    samples_by_name = {name: sample_index.find_sample(name) for name in rows}
    if rows and not any(samples_by_name.values()):
        raise EmberwatchError(
            f"None of the images in {path}, such as {next(iter(rows))}, is among those scored. Use each file's name "
            "as its image_id, name the COCO file that defines the ids with --annotations, or choose another --split."
        )
    rows_by_sample: dict[Sample | None, list[Sequence[float]]] = defaultdict(list)
    for name, sample in samples_by_name.items():
        rows_by_sample[sample] += rows[name]
    return [_build_detections(rows_by_sample[sample], sample) for sample in samples], list(
        samples_by_name.values()
    ).count(None)


class _SampleIndex:
    def __init__(self, samples: Sequence[Sample]) -> None:
        self._samples = {sample.image.as_posix(): sample for sample in samples}
        self._index = ImageIndex(self._samples)
        # 007.jpg has the id 7
        self._stems_by_id = {normalize_identifier(sample.image.stem): sample.image.stem for sample in samples}

    def find_sample(self, name: str) -> Sample | None:
        images = self._index.find_images(Annotation("", image=self._stems_by_id.get(name, name)))
        if len(images) > 1:
            raise EmberwatchError(
                f"{name} fits both {images[0]} and {images[1]}. Give file names with their directories."
            )
        return self._samples[images[0]] if images else None


def _read_coco_file(path: Path, predictions: bool = True) -> tuple[list[Prediction], IdDefinitions]:
    try:
        document = json.loads(path.read_bytes())
        coco_document = {"annotations": document} if isinstance(document, list) else document
        definitions = TypeAdapter(IdDefinitions).validate_python(coco_document)
        return TypeAdapter(list[Prediction]).validate_python(
            coco_document.get("annotations") if predictions else []
        ), definitions
    except ValidationError as error:
        first = error.errors()[0]
        reason = f"at {'/'.join(map(str, first['loc'])) or 'the top'}: {first['msg'].lower()}"
    except (ValueError, RecursionError) as error:
        reason = f"it is not valid JSON: {error}"
    expected_format = 'a list of {"image_id", "category_id", "bbox": [left, top, width, height], "score"}'
    raise EmberwatchError(
        f"{path} cannot be read, {reason}. Give {expected_format if predictions else 'a COCO annotations file'}."
    )


def _find_id_definitions(dataset: SourceDataset, sample_index: _SampleIndex) -> IdDefinitions:
    """Return the dataset's COCO file for the scored images, if it has one."""
    definitions_by_file = {}
    for name in filter_by_suffix(dataset.files, ".json"):
        with suppress(EmberwatchError):
            definitions = _read_coco_file(Path(dataset.files[name]), predictions=False)[1]
            if any(sample_index.find_sample(image["file_name"]) for image in definitions.get("images", ())):
                definitions_by_file[name] = definitions
    if len(definitions_by_file) > 1:
        raise EmberwatchError(f"{' and '.join(definitions_by_file)} each define ids. Choose one with --annotations.")
    return next(iter(definitions_by_file.values()), IdDefinitions())


def _resolve_labels(
    path: Path,
    predictions: Sequence[Prediction],
    defined_names: Mapping[str, str],
    requested: Mapping[str, str] | None,
    options: SourceOptions,
) -> dict[str, int | None]:
    """Return the index in `CLASSES` for each category id, or None for one that is not scored."""
    names = {
        item["category_id"]: item.get("category_name") or defined_names.get(item["category_id"]) for item in predictions
    }
    classes = ClassMap(options)
    if requested:
        if names and not requested.keys() & names.keys():
            raise EmberwatchError(f"--category names none of the ids in {path}, which are {', '.join(sorted(names))}.")
        return {key: classes.get_label(requested[key]) if key in requested else None for key in names}
    if unnamed := sorted(key for key, name in names.items() if not name):
        raise EmberwatchError(
            f"{path} has category ids without names: {', '.join(unnamed[:20])}. Say which are fire and smoke, as in "
            f"--category {unnamed[0]}=fire, or name the COCO file that defines them with --annotations."
        )
    regions = [LabelRegion(name, "", None) for name in names.values()]
    classes.check_classes([Annotation(str(path), regions=regions, classes=tuple(defined_names.values()))], str(path))
    return {key: classes.get_label(name or "") for key, name in names.items()}


def _build_detections(rows: Sequence[Sequence[float]], sample: Sample) -> Detections:
    table = np.array(sorted(rows, key=lambda row: -row[4]), float).reshape(-1, 6)
    return Detections(xywh_to_xyxy(table[:, :4]), table[:, 4], table[:, 5].astype(int), sample.width, sample.height)
