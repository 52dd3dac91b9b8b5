"""The plume network as an ONNX graph: the shipped one, or a site's own, which is stored in its detector's metadata."""

import base64
from functools import lru_cache

from emberwatch.boxes import FloatArray
from emberwatch.images import ImageArray
from emberwatch.paths import SHIPPED_MODEL

SHIPPED_PLUME_MODEL = SHIPPED_MODEL.with_name("plumes.onnx")
SHIPPED_PLUME_WEIGHTS = SHIPPED_PLUME_MODEL.with_suffix(".safetensors")
INPUT_NAME, OUTPUT_NAME = "stacks", "logits"
CELL_SIZE = 8
"""The side, in pixels of a stack, of the cell that one logit describes."""


class PlumeModel:
    """Several threads may call it at once."""

    def __init__(self, content: bytes) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_cpu_mem_arena = False  # it runs once a minute, so its buffers need not stay allocated
        self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])

    def compute_logits(self, stack: ImageArray) -> FloatArray:
        """Return a logit for each cell of one stack of `FrameHistory.build_stack`."""
        return self._session.run([OUTPUT_NAME], {INPUT_NAME: stack[None]})[0][0]


@lru_cache(maxsize=2)
def load_plume_model(encoded_network: str | None = None) -> PlumeModel:
    """Return the model of `ModelInfo.plumes["network"]`, which is base64, or else the shipped one."""
    return PlumeModel(base64.b64decode(encoded_network) if encoded_network else SHIPPED_PLUME_MODEL.read_bytes())
