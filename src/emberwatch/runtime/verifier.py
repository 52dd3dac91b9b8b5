"""The verifier: a second, slower opinion on one box.

A frozen DINOv2-S (Oquab et al., 2023) describes a crop around the box, and a small head classifies that description.
The backbone ships with the package. The head is stored in a detector's metadata, so that the two are judged together.
"""

import base64
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from emberwatch.boxes import FloatArray
from emberwatch.images import ImageArray
from emberwatch.paths import VERIFIER_BACKBONE
from emberwatch.runtime.detections import Detections
from emberwatch.runtime.tiling import get_logit_margin

CROP_SIZE, PATCH_SIZE = 224, 16
GRID_SIZE = CROP_SIZE // PATCH_SIZE
FEATURE_COUNT = 1536
INPUT_NAMES, OUTPUT_NAME = ("images", "box_mask"), "features"
CONTEXT_FACTOR = 2.0
"""The side of a crop, as a multiple of the longer side of its box."""
MIN_CROP_SIDE = 96
MAX_VERIFIED_BOXES = 8
"""Bounds the cost of one still image. Further boxes follow the verdict on the best ones."""
_SESSION_LOCK = threading.Lock()
_ARRAY_FIELDS = ("hidden_weight", "hidden_bias", "output_weight")


def crop_box(image: ImageArray, box: FloatArray) -> tuple[ImageArray, FloatArray]:
    """Return the backbone's inputs for an xyxy `box` in pixels: the crop, and a 0/1 mask of the box's patches."""
    image_size, corners = np.array(image.shape[1::-1]), np.asarray(box, np.float64).reshape(2, 2)
    side = max(MIN_CROP_SIDE, CONTEXT_FACTOR * (corners[1] - corners[0]).max())
    crop_size = np.minimum(side, image_size).astype(int)
    origin = np.clip(corners.mean(0) - crop_size / 2, 0, image_size - crop_size).astype(int)
    crop = image[origin[1] : origin[1] + crop_size[1], origin[0] : origin[0] + crop_size[0]]
    interpolation = cv2.INTER_AREA if crop_size.min() > CROP_SIZE else cv2.INTER_LINEAR
    cells = (corners - origin) / crop_size * GRID_SIZE
    first = np.floor(cells[0]).clip(0, GRID_SIZE - 1).astype(int)
    end = np.maximum(np.ceil(cells[1]).astype(int), first + 1)
    mask = np.zeros((GRID_SIZE, GRID_SIZE), np.float32)
    mask[first[1] : end[1], first[0] : end[0]] = 1
    return cv2.resize(crop, (CROP_SIZE, CROP_SIZE), interpolation=interpolation), mask.ravel()  # type: ignore[return-value]


class FeatureExtractor:
    """Runs the frozen backbone, which loads on first use. Several threads may call it at once."""

    def __init__(self, threads: int | None = 1, path: Path = VERIFIER_BACKBONE) -> None:
        self._threads, self._path = threads, path

    def extract_features(self, image: ImageArray, box: FloatArray) -> FloatArray:
        """Return `FEATURE_COUNT` values for an xyxy `box` in pixels of the RGB `image`."""
        inputs = {name: array[None] for name, array in zip(INPUT_NAMES, crop_box(image, box), strict=True)}
        with _SESSION_LOCK:
            session = _load_session(self._path, self._threads)
        return session.run([OUTPUT_NAME], inputs)[0][0]


@cache
def _load_session(path: Path, threads: int | None) -> Any:
    """Return the backbone's session, which all models of a process share."""
    import onnxruntime  # OpenVINO has no fast kernel for the backbone's dynamic quantization

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or 0
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


@dataclass(frozen=True, eq=False)
class VerifierHead:
    """A perceptron with one hidden ReLU layer. A box is accepted if its logit reaches `threshold`."""

    hidden_weight: FloatArray  # (FEATURE_COUNT, hidden)
    hidden_bias: FloatArray  # (hidden,)
    output_weight: FloatArray  # (hidden,)
    output_bias: float
    threshold: float

    def compute_logits(self, features: FloatArray) -> FloatArray:
        """Map features of shape (..., FEATURE_COUNT) to logits of shape (...)."""
        return np.maximum(features @ self.hidden_weight + self.hidden_bias, 0) @ self.output_weight + self.output_bias

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form, with each array as base64 of little-endian float16."""
        arrays = {
            name: base64.b64encode(getattr(self, name).astype("<f2").tobytes()).decode() for name in _ARRAY_FIELDS
        }
        return {**arrays, "output_bias": float(self.output_bias), "threshold": float(self.threshold)}

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> "VerifierHead":
        weight, bias, output_weight = (
            np.frombuffer(base64.b64decode(fields[name]), "<f2").astype(np.float32) for name in _ARRAY_FIELDS
        )
        return cls(weight.reshape(-1, len(bias)), bias, output_weight, fields["output_bias"], fields["threshold"])


@dataclass(frozen=True, eq=False)
class Verification:
    accepted: bool
    logit: float
    features: FloatArray


class Verifier:
    def __init__(self, head: VerifierHead, threads: int | None = 1) -> None:
        self.head, self.extractor = head, FeatureExtractor(threads)

    def verify_box(self, image: ImageArray, box: FloatArray) -> Verification:
        """Judge an xyxy `box` in pixels of the RGB `image`."""
        features = self.extractor.extract_features(image, box)
        logit = float(self.head.compute_logits(features))
        threshold = self.head.threshold + get_logit_margin(box, *image.shape[1::-1])
        return Verification(logit >= threshold, logit, features)

    def filter_detections(self, image: ImageArray, detections: Detections) -> Detections:
        """Return the accepted `detections`. The RGB `image` may be a downscaled copy of theirs."""
        scale = np.tile(np.divide(image.shape[1::-1], (detections.width, detections.height)), 2)
        accepted = [self.verify_box(image, box * scale).accepted for box in detections.boxes[:MAX_VERIFIED_BOXES]]
        accepted += [any(accepted)] * (len(detections) - len(accepted))
        return detections.select(np.array(accepted, bool))
