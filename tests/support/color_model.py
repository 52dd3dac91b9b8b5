"""A real model file with hand-set weights, for tests that need exact, known detections.

It detects fire in each 32-pixel cell that has the color `FIRE`, and smoke in each that has the color `SMOKE`.
"""

import numpy as np
import onnx
from onnx import numpy_helper

from emberwatch.runtime.model_info import METADATA_KEY, ModelInfo

FIRE = (255, 80, 0)
SMOKE = (0, 80, 255)

GRAPH = """
<ir_version: 9, opset_import: ["" : 20]>
colour (uint8[1, h, w, 3] images) => (float[1, n, 2] scores, float[1, n, 4] offsets, float[1, 3] features) {
    floats = Cast<to = 1>(images)
    planes = Transpose<perm = [0, 3, 1, 2]>(floats)
    cells = AveragePool<kernel_shape = [32, 32], strides = [32, 32]>(planes)
    last = Transpose<perm = [0, 2, 3, 1]>(cells)
    rows = Reshape(last, shape)
    product = MatMul(rows, weight)
    logits = Add(product, bias)
    scores = Sigmoid(logits)
    offsets = MatMul(rows, zeros)
    features = ReduceMean<keepdims = 0>(rows, axes)
}
"""


def write_color_model(path, **info):
    """Write the model to `path` and return it. Keywords replace fields of its `ModelInfo`."""
    model = onnx.parser.parse_model(GRAPH)
    constants = {
        "shape": np.array([1, -1, 3]),
        "axes": np.array([1]),
        "weight": np.array([[0.04, -0.04], [0, 0], [-0.04, 0.04]], np.float32),
        "bias": np.array([-7, -7], np.float32),
        "zeros": np.zeros((3, 4), np.float32),
    }
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in constants.items())
    fields = {"variant": "colour", "size": 320, "strides": [32], "anchors": [[[32, 32]]]}
    fields |= {"thresholds": {"fire": 0.5, "smoke": 0.5}, **info}
    onnx.helper.set_model_props(model, {METADATA_KEY: ModelInfo(**fields).to_json()})
    onnx.save(model, path)
    return path
