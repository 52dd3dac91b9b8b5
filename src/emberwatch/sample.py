"""A labelled image, as the data stages pass it to training and evaluation."""

from dataclasses import dataclass
from pathlib import Path

from emberwatch.boxes import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Sample:
    """`boxes` is (n, 4) xyxy in pixels of the upright image; `labels` indexes `CLASSES`. A negative has no boxes."""

    image: Path
    width: int
    height: int
    boxes: FloatArray
    labels: IntArray
    annotated: tuple[bool, bool] = (True, True)
    """For each of `CLASSES`, whether every instance has a box. Where it is False, a missing box means nothing."""
    weight: float = 1.0
    """The expected number of times that an epoch draws this image."""
    source: str = ""
