"""Writing of `ModelInfo` into a model file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx

from emberwatch.runtime.model_info import METADATA_KEY, ModelInfo
from emberwatch.utils.files import write_atomically


def write_model(model: onnx.ModelProto, info: ModelInfo, path: Path) -> None:
    onnx.helper.set_model_props(model, {METADATA_KEY: info.to_json()})
    write_atomically(path, model.SerializeToString())


def write_metadata(model: Path, output_path: Path, **changes: Any) -> None:
    """Copy a model file, with some fields of its `ModelInfo` changed."""
    proto = onnx.load(model)
    info = ModelInfo.from_json({entry.key: entry.value for entry in proto.metadata_props}[METADATA_KEY])
    write_model(proto, replace(info, **changes), output_path)
