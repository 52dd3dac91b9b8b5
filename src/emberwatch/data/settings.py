"""The settings of the data stages, and the options of a source."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from pydantic import Field, model_validator

from emberwatch import CLASSES
from emberwatch.errors import EmberwatchError
from emberwatch.utils.settings import Settings

SPLITS = ("train", "val", "test")
DROP = "none"
MAX_WEIGHT = 100
SOURCE_METADATA_FILE = "emberwatch.json"
VERDICTS_FILE = "emberwatch-verdicts.json"
LABEL_STUDIO_SOURCE, VERDICTS_SOURCE = "label-studio", "verdicts"
"""The directories of `data/` that hold frames of the site's own cameras."""


class ValidateSettings(Settings):
    max_set_aside: float = Field(
        ge=0, le=1, description="The fraction of a source that may be unusable before the source is refused."
    )


class SplitSettings(Settings):
    val: float = Field(gt=0, description="The fraction of the images that goes to the validation split.")
    test: float = Field(gt=0, description="The fraction of the images that goes to the test split.")
    seed: int = Field(description="The seed for assigning new scenes. An image that has a split keeps it.")

    @model_validator(mode="after")
    def _check_training_fraction(self) -> Self:
        if self.val + self.test >= 1:
            raise ValueError("val and test must add up to less than 1")
        return self

    @property
    def fractions(self) -> tuple[float, float, float]:
        """The fraction of each of `SPLITS`."""
        return 1 - self.val - self.test, self.val, self.test


@dataclass(frozen=True)
class SourceOptions:
    """How a source is read. The field names are the keys of `SOURCE_METADATA_FILE`. None means not stated."""

    names: tuple[str, ...] = ()
    """The class names, by id."""
    classes: Mapping[str, str] = field(default_factory=dict)
    """From the source's class names to fire, smoke or `DROP`."""
    negatives: bool = False
    keep_split: bool = False
    annotated: tuple[str, ...] | None = None
    """The classes of which every instance has a box. The default is all."""
    weight: float | None = None
    """How often an epoch draws each image. The default is 1."""
    split: str | None = None
    """The one split that all images go to."""

    @property
    def annotated_mask(self) -> tuple[bool, bool]:
        has_fire, has_smoke = (name in (self.annotated or CLASSES) for name in CLASSES)
        return has_fire, has_smoke


def parse_options(
    names: str | None,
    mapping: Sequence[str] | None,
    negatives: bool,
    keep_split: bool,
    annotated: str | None = None,
    weight: float | None = None,
    split: str | None = None,
) -> SourceOptions:
    """Parse and validate command-line values such as `--names smoke,fire` and `--map flame=fire`."""
    if weight is not None and not (math.isfinite(weight) and 0 < weight <= MAX_WEIGHT):
        raise EmberwatchError(f"--weight must be above 0 and at most {MAX_WEIGHT}, got {weight:g}.")
    if split is not None and split.lower() not in SPLITS:
        raise EmberwatchError(f"--split must be one of {', '.join(SPLITS)}, got {split}.")
    if split and keep_split:
        raise EmberwatchError("--split and --keep-split contradict each other. Give one of them.")
    class_names = tuple(name.strip() for name in names.split(",")) if names else ()
    return SourceOptions(
        class_names,
        _parse_class_mapping(mapping or ()),
        negatives,
        keep_split,
        None if annotated is None else _parse_annotated_classes(annotated),
        weight,
        split and split.lower(),
    )


def _parse_class_mapping(texts: Sequence[str]) -> dict[str, str]:
    classes = {}
    for pair in (pair for text in texts for pair in text.split(",")):
        name, _, target = (part.strip() for part in pair.rpartition("="))
        if not name or target.lower() not in (*CLASSES, DROP):
            raise EmberwatchError(f"--map {pair} is invalid. Write NAME=fire, NAME=smoke or NAME={DROP}.")
        classes[name] = target.lower()
    return classes


def _parse_annotated_classes(text: str) -> tuple[str, ...]:
    names = {name.strip().lower() for name in text.split(",")}
    if not names <= set(CLASSES):
        raise EmberwatchError(f"--annotated must be fire, smoke or fire,smoke, got {text!r}.")
    return tuple(name for name in CLASSES if name in names)
