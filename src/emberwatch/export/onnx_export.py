"""Conversion of a network to an ONNX graph that takes images of any shape."""

import hashlib
import logging
import warnings
from contextlib import suppress
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from emberwatch.models.network import DetectionNetwork
from emberwatch.models.source_hash import hash_model_source
from emberwatch.paths import get_cache_directory
from emberwatch.runtime.model_info import INPUT, OUTPUTS
from emberwatch.utils.files import write_atomically

OPSET_VERSION = 18

for _name in ("onnxscript", "onnx_ir", "torch.onnx"):  # they report each node that they leave as it is
    logging.getLogger(_name).setLevel(logging.ERROR)


def export_onnx(network: DetectionNetwork) -> onnx.ModelProto:
    """Return the graph of a model file. Capturing takes seconds, so each variant's graph is cached without weights."""
    key = repr((network.variant, network.fused, torch.__version__, OPSET_VERSION, hash_model_source()))
    cache_path = get_cache_directory() / "graphs" / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.onnx"
    tensors = network.state_dict()
    if cache_path.exists():
        model = onnx.load(cache_path)
    else:
        multiple = network.variant.multiple
        example = torch.zeros(1, 4 * multiple, 6 * multiple, 3, dtype=torch.uint8)
        height, width = make_image_dimensions(multiple)
        model = capture_graph(network, example, OUTPUTS, {1: height, 2: width})
        for initializer in model.graph.initializer:
            if initializer.name in tensors:
                initializer.ClearField("raw_data")
        with suppress(OSError):  # a read-only home directory
            write_atomically(cache_path, model.SerializeToString())
    for initializer in model.graph.initializer:
        if initializer.name in tensors:
            initializer.CopyFrom(onnx.numpy_helper.from_array(tensors[initializer.name].numpy(), initializer.name))
    return optimize_graph(model)


def make_image_dimensions(multiple: int) -> tuple[Any, Any]:
    """Return a symbolic height and width. Declaring them multiples spares `torch.export` most of its solving."""
    return multiple * torch.export.Dim("rows", min=1), multiple * torch.export.Dim("columns", min=1)


def capture_graph(
    module: nn.Module, example: Tensor, output_names: tuple[str, ...], dynamic_axes: dict[int, Any]
) -> onnx.ModelProto:
    """Return the unoptimized graph of `module`, in which weights have the names of its `state_dict`."""
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.eval(),
            (example,),
            input_names=[INPUT],
            output_names=output_names,
            dynamic_shapes=(dynamic_axes,) if dynamic_axes else None,
            opset_version=OPSET_VERSION,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    for entry in (model.graph, *model.graph.node):
        entry.ClearField("metadata_props")  # stack traces, with the paths of the exporting machine
    return model


def optimize_graph(model: onnx.ModelProto) -> onnx.ModelProto:
    import onnxscript.optimizer

    return onnxscript.optimizer.optimize(model)
