"""Static INT8 quantization, as quantize and dequantize nodes that both engines turn into integer kernels."""

import itertools
import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

from emberwatch.images import ImageArray
from emberwatch.runtime.model_info import INPUT

MIN_INPUT_CHANNELS = 3
"""A convolution with fewer (CBAM's spatial gate) gains nothing from INT8 and loses precision."""
PASS_THROUGH_OPERATORS = ("Relu", "Add", "Concat", "MaxPool", "Resize")


class _CalibrationReader(quantization.CalibrationDataReader):
    def __init__(self, inputs: Iterable[np.ndarray]) -> None:
        self._feeds = ({INPUT: array} for array in inputs)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def quantize_detector(model: onnx.ModelProto, padded_images: Iterable[ImageArray]) -> onnx.ModelProto:
    """Quantize the graph of a model file, with ranges measured on `padded_images`."""
    white = np.full((128, 128, 3), 255, np.uint8)  # so that dark training images leave range for a flame
    inputs = (image[None] for image in itertools.chain(padded_images, [white]))
    return _dequantize_input(quantize_graph(model, inputs, is_symmetric=False))


def quantize_graph(model: onnx.ModelProto, inputs: Iterable[np.ndarray], is_symmetric: bool) -> onnx.ModelProto:
    """Quantize the convolutions that have fixed kernels. Activations are INT8 if `is_symmetric`, else UINT8."""
    logging.disable(logging.WARNING)  # the quantizer gives advice through the root logger
    try:
        with tempfile.TemporaryDirectory() as directory:
            float_path, int8_path = Path(directory, "float.onnx"), Path(directory, "int8.onnx")
            onnx.save(model, float_path)
            quantization.quantize_static(
                float_path,
                int8_path,
                _CalibrationReader(inputs),
                nodes_to_quantize=_list_integer_nodes(model.graph),
                per_channel=True,
                reduce_range=True,  # the 7-bit grid of `gptq.LEVEL_COUNT`
                activation_type=quantization.QuantType.QInt8 if is_symmetric else quantization.QuantType.QUInt8,
                extra_options={"ActivationSymmetric": True, "QuantizeBias": False} if is_symmetric else None,
            )
            return onnx.load(int8_path)
    finally:
        logging.disable(logging.NOTSET)


def _dequantize_input(model: onnx.ModelProto) -> onnx.ModelProto:
    """Replace the cast and the product that begin the graph, so that pixels are read as quantized values."""
    graph = model.graph
    cast = next(node for node in graph.node if INPUT in node.input and node.op_type == "Cast")
    product = next(node for node in graph.node if cast.output[0] in node.input)
    zero_point = onnx.numpy_helper.from_array(np.zeros((), np.uint8), "input_zero_point")
    graph.initializer.append(zero_point)
    inputs = [INPUT, product.input[1], zero_point.name]
    product.CopyFrom(onnx.helper.make_node("DequantizeLinear", inputs, product.output))
    graph.node.remove(cast)
    return model


def _list_integer_nodes(graph: onnx.GraphProto) -> list[str]:
    """Return the names of the convolutions, and of the nodes between them that can stay in integers."""
    shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
    names, integer_tensors = [], set[str]()
    for node in graph.node:
        data_inputs = node.input[:1] if node.op_type == "Resize" else node.input
        has_kernel = node.op_type == "Conv" and node.input[1] in shapes
        is_fixed_conv = has_kernel and shapes[node.input[1]][1] >= MIN_INPUT_CHANNELS
        if is_fixed_conv or (node.op_type in PASS_THROUGH_OPERATORS and integer_tensors.issuperset(data_inputs)):
            names.append(node.name)
            integer_tensors.update(node.output)
    return names
