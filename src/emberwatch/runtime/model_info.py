"""The description of a model file, as JSON under one key of its ONNX metadata.

A model takes `images`, uint8 RGB of shape (1, height, width, 3), both sides a multiple of `multiple`. It
gives `scores` (1, priors, classes), `offsets` (1, priors, 4) and `features` (1, n); `postprocessing` has their order.
Format 2 adds `verifier` and `plumes`. A model with neither is written as format 1.
"""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from emberwatch import CLASSES
from emberwatch.utils.format_version import check_format_version

FORMAT_VERSION = 2
INPUT_SIZES = range(64, 4097)
METADATA_KEY = "emberwatch"
INPUT = "images"
OUTPUTS = ("scores", "offsets", "features")


@dataclass(frozen=True)
class ModelInfo:
    variant: str
    size: int
    """The longer side that the network sees, unless the caller chooses another."""
    strides: list[int]
    anchors: list[list[list[float]]]
    """[width, height] in network pixels, for each anchor of each stride."""
    thresholds: dict[str, float]
    """Per class, the score from which a box is reported."""
    multiple: int = 32
    """Both sides of the input are padded to a multiple of this."""
    precision: str = "float32"
    data_version: str = ""
    run_id: str = ""
    """The MLflow run that made the file."""
    commit: str = ""
    reference: dict[str, Any] = field(default_factory=dict)
    """A summary of the training images, for drift checks."""
    verifier: dict[str, Any] = field(default_factory=dict, repr=False)
    """The JSON form of the `VerifierHead` that was trained for this model, if any."""
    plumes: dict[str, Any] = field(default_factory=dict, repr=False)
    """A site's own plume network: `network` (base64 ONNX) and `gain`, what it improved. Empty means the shipped one."""
    classes: list[str] = field(default_factory=lambda: list(CLASSES))
    format_version: int = 1

    def to_json(self) -> str:
        fields = asdict(self)
        if self.verifier or self.plumes:
            return json.dumps(fields | {"format_version": FORMAT_VERSION})
        del fields["verifier"], fields["plumes"]
        return json.dumps(fields)

    @classmethod
    def from_json(cls, text: str) -> "ModelInfo":
        fields = json.loads(text)
        check_format_version("it", fields["format_version"], FORMAT_VERSION)
        return cls(**fields)
