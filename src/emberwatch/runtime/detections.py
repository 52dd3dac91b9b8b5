"""The detections in one image."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emberwatch import CLASSES
from emberwatch.boxes import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Detections:
    """Boxes as xyxy in pixels of the upright original, best first. `labels` indexes `CLASSES`."""

    boxes: FloatArray
    scores: FloatArray
    labels: IntArray
    width: int
    height: int
    features: FloatArray = field(default_factory=lambda: np.empty(0, np.float32), repr=False)
    """The network's pooled description of the whole image, for drift checks."""

    def __post_init__(self) -> None:
        count = len(self.scores)
        if self.boxes.shape != (count, 4) or self.labels.shape != (count,):
            raise ValueError(f"{count} scores do not fit boxes {self.boxes.shape} and labels {self.labels.shape}")

    def __len__(self) -> int:
        return len(self.scores)

    def select(self, keep: NDArray[Any]) -> "Detections":
        """Return the detections that `keep`, a mask or indices, selects."""
        return replace(self, boxes=self.boxes[keep], scores=self.scores[keep], labels=self.labels[keep])

    def filter_by_thresholds(self, thresholds: dict[str, float]) -> "Detections":
        """Return the detections that reach their class's threshold."""
        return self.select(self.scores >= np.array([thresholds[name] for name in CLASSES], np.float32)[self.labels])

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form that the command line and the service share."""
        rows = zip(self.labels.tolist(), self.scores.tolist(), self.boxes.tolist(), strict=True)
        detections = [
            {"label": CLASSES[label], "score": round(score, 4), "box": [round(edge, 1) for edge in box]}
            for label, score, box in rows
        ]
        return {"width": self.width, "height": self.height, "detections": detections}
