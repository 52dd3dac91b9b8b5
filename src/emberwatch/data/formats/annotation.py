"""What a label file states about one image, in terms that all formats share."""

from dataclasses import dataclass, field
from typing import NamedTuple

Box = tuple[float, float, float, float]
Location = int | str | None
"""A line number, or a description such as "task 7"."""


class DataIssue(NamedTuple):
    """A file or a box that cannot be used."""

    file: str
    location: Location
    reason: str

    def __str__(self) -> str:
        if isinstance(self.location, int):
            return f"{self.file}:{self.location}: {self.reason}"
        return f"{self.file} ({self.location}): {self.reason}" if self.location else f"{self.file}: {self.reason}"


class Geometry(NamedTuple):
    """Two opposite corners in any order, before a clockwise rotation about their center or about the first corner."""

    box: Box
    rotation_degrees: float = 0.0
    rotates_about_corner: bool = False
    is_ellipse: bool = False


class LabelRegion(NamedTuple):
    """One labelled object. `geometry` is a string, the reason, if the region has no usable geometry."""

    name: str | None
    geometry: Geometry | str
    location: Location
    is_tag: bool = False
    """True for a label of the whole image, such as a Label Studio choice. It matters only if it names a class."""


@dataclass(slots=True)
class Annotation:
    file: str
    location: Location = None
    image: str | None = None
    """The image's name or path as `file` states it."""
    is_sidecar: bool = False
    """True if `file` is named after its image."""
    is_normalized: bool = False
    """True if coordinates are fractions of the image's sides, not pixels."""
    size: tuple[float, float] | None = None
    classes: tuple[str, ...] = ()
    """Every class that the export declares, used or not."""
    regions: list[LabelRegion] = field(default_factory=list)
