"""The `python_function` flavor of a registered model, for `mlflow.pyfunc.load_model` and `mlflow models serve`.

Registered models name this module as their loader, so its path and `_load_pyfunc` must not change.
"""

import json
import platform
from importlib import metadata
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import numpy as np
import pandas as pd
from mlflow.models import Model, ModelSignature
from mlflow.models.utils import _save_example
from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import Array, Object, Property

from emberwatch.images import encode_jpeg
from emberwatch.runtime.detector import Detector

IMAGE_COLUMN = "image"
MODEL_THRESHOLDS = -1.0
"""The value of `conf` that selects the model's own thresholds. MLflow's parameters cannot be null."""


class DetectorModel:
    def __init__(self, path: str) -> None:
        self._detector = Detector(path)

    def predict(self, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> list[dict[str, Any]]:
        """Return `Detections.to_dict()` for each encoded image in the `image` column."""
        params = params or {}
        conf = params.get("conf", MODEL_THRESHOLDS)
        conf, verify = None if conf == MODEL_THRESHOLDS else float(conf), bool(params.get("verify"))
        images = model_input[IMAGE_COLUMN]
        return [self._detector.detect(bytes(image), conf=conf, verify=verify).to_dict() for image in images]


def _load_pyfunc(path: str) -> DetectorModel:
    return DetectorModel(path)


def write_mlflow_model(model_path: Path, run_id: str) -> None:
    """Make the directory of `model_path` an MLflow model with the `onnx` and `python_function` flavors."""
    directory = model_path.parent
    model = Model(run_id=run_id, artifact_path=directory.name, signature=_build_signature())
    model.add_flavor("onnx", data=model_path.name, onnx_version=metadata.version("onnx"))
    mlflow.pyfunc.add_to_model(model, __name__, data=model_path.name, python_env="python_env.yaml")
    example = pd.DataFrame({IMAGE_COLUMN: [encode_jpeg(np.zeros((32, 32, 3), np.uint8))]})
    _save_example(model, example, str(directory))
    model.save(str(directory / "MLmodel"))
    requirements = "".join(f"{name}=={metadata.version(name)}\n" for name in ("emberwatch", "mlflow"))
    (directory / "requirements.txt").write_text(requirements)
    environment = {"python": platform.python_version(), "dependencies": ["-r requirements.txt"]}
    (directory / "python_env.yaml").write_text(json.dumps(environment))


def _build_signature() -> ModelSignature:
    detection = Object(
        [Property("label", "string"), Property("score", "double"), Property("box", Array(DataType.double))]
    )
    return ModelSignature(
        inputs=Schema([ColSpec("binary", IMAGE_COLUMN)]),
        outputs=Schema([ColSpec("long", "width"), ColSpec("long", "height"), ColSpec(Array(detection), "detections")]),
        params=ParamSchema([ParamSpec("conf", "double", MODEL_THRESHOLDS), ParamSpec("verify", "boolean", False)]),
    )
