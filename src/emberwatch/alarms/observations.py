"""One detection as the alarm rule sees it, and the geometry that relates two of them.

A frame has few boxes, so these functions use plain floats: NumPy's call overhead would exceed the arithmetic.
"""

from collections.abc import Sequence
from dataclasses import dataclass

SAME_BOX_IOU = 0.3
"""Allows for the jitter of a detector's box around one static object."""

NormalizedBox = tuple[float, float, float, float]
"""Left, top, right and bottom, as fractions of the frame."""


@dataclass(frozen=True)
class Observation:
    box: NormalizedBox
    label: str
    score: float
    weight: float = 1.0
    """The evidence that it adds per second. At 0 it can keep an alarm open, but opens none."""
    zone: str | None = None
    is_confirmed: bool = False
    """It comes from a detector that has judged it over time, so it needs neither `hold_s` nor the verifier."""

    def matches_box(self, reference: "Observation", max_growth: float) -> bool:
        """Return True if this is `reference` again: its label, its position, at most `max_growth` times its area."""
        if self.label != reference.label:
            return False
        area, reference_area = compute_area(self.box), compute_area(reference.box)
        overlap = compute_overlap(self.box, reference.box)
        return area <= max_growth * reference_area and overlap >= SAME_BOX_IOU * (area + reference_area - overlap)


def normalize_box(box: Sequence[float], width: int, height: int) -> NormalizedBox:
    return box[0] / width, box[1] / height, box[2] / width, box[3] / height


def scale_box(box: NormalizedBox, width: int, height: int) -> list[float]:
    """Return `box` in pixels."""
    return [box[0] * width, box[1] * height, box[2] * width, box[3] * height]


def compute_area(box: NormalizedBox) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def compute_overlap(first: NormalizedBox, second: NormalizedBox) -> float:
    width = min(first[2], second[2]) - max(first[0], second[0])
    height = min(first[3], second[3]) - max(first[1], second[1])
    return max(width, 0.0) * max(height, 0.0)


def compute_gap(first: NormalizedBox, second: NormalizedBox) -> float:
    """Return the larger of the horizontal and vertical distances between two boxes; negative if they overlap."""
    return max(first[0] - second[2], second[0] - first[2], first[1] - second[3], second[1] - first[3])
