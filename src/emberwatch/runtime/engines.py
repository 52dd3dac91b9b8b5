"""The two inference libraries behind one call. Each may be used from several threads at once."""

import functools
import importlib.util
import platform
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from emberwatch.boxes import FloatArray
from emberwatch.errors import EmberwatchError
from emberwatch.images import ImageArray
from emberwatch.runtime.model_info import INPUT, METADATA_KEY, OUTPUTS
from emberwatch.utils.processes import get_cpu_count

EngineName = Literal["openvino", "onnxruntime"]
Shape = tuple[int, ...]
RECENT_USE_S = 120.0


class Engine(Protocol):
    metadata: str

    def run(self, padded_image: ImageArray) -> Sequence[FloatArray]:
        """Return `OUTPUTS` for one letterboxed image."""


@functools.cache
def _get_openvino_core() -> Any:
    """Return the one `Core` of this process.

    Its CPU plugin gives the loading thread an alternate signal stack. Destroying the `Core` on another thread, as a
    model reload would, unmaps that stack while it is installed, and the next signal kills the process with SIGSEGV.
    """
    import openvino

    return openvino.Core()


class _CompiledRequest(NamedTuple):
    request: Any
    input_buffer: ImageArray
    output_buffers: list[FloatArray]


class OpenVinoEngine:
    """Compiles the model for each input shape, since a fixed shape runs markedly faster than a dynamic one.

    The requests of one compiled model queue on its single stream, so each concurrent call takes a compilation of its
    own from a pool.
    """

    def __init__(self, model: bytes, threads: int | None) -> None:
        self._core = _get_openvino_core()
        self._model = self._core.read_model(model)
        self.metadata: str = self._model.get_rt_info(["framework", METADATA_KEY]).astype(str)
        # Without the hint, CPUs with bf16 would give other scores than the ones that were calibrated.
        self._config: dict[str, Any] = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
        self._config |= {"INFERENCE_NUM_THREADS": threads or 0, "ENABLE_CPU_PINNING": False}
        self._pools: dict[Shape, queue.LifoQueue[_CompiledRequest]] = {}
        self._compiled_counts: Counter[Shape] = Counter()
        self._used_at_s: dict[Shape, float] = {}
        self._max_pool_size = get_cpu_count()
        self._compile_lock = threading.Lock()

    def run(self, padded_image: ImageArray) -> Sequence[FloatArray]:
        shape = padded_image.shape
        self._used_at_s[shape] = time.monotonic()
        count = self._compiled_counts[shape]
        if not count or (count < self._max_pool_size and self._pools[shape].empty()):
            self._compile_requests(shape, count + 1)
        request, input_buffer, output_buffers = compiled = self._pools[shape].get()
        try:
            input_buffer[...] = padded_image
            request.infer(share_outputs=True, decode_strings=False)
            return [output.copy() for output in output_buffers]
        finally:
            self._pools[shape].put(compiled)

    def prepare_like(self, other: "OpenVinoEngine") -> None:
        """Compile what `other` has needed in the last `RECENT_USE_S`, so that no call waits for the compiler."""
        for shape, used_at_s in other._used_at_s.copy().items():
            if time.monotonic() - used_at_s < RECENT_USE_S:
                self._compile_requests(shape, other._compiled_counts[shape])
                self._used_at_s[shape] = used_at_s

    def _compile_requests(self, shape: Shape, total_count: int) -> None:
        with self._compile_lock:
            while self._compiled_counts[shape] < total_count:
                model = self._model.clone()
                model.reshape([1, *shape])
                request = self._core.compile_model(model, "CPU", self._config).create_infer_request()
                buffers = request.get_tensor(INPUT).data[0], [request.get_tensor(name).data for name in OUTPUTS]
                self._pools.setdefault(shape, queue.LifoQueue()).put(_CompiledRequest(request, *buffers))
                self._compiled_counts[shape] += 1


class OnnxRuntimeEngine:
    def __init__(self, model: bytes, threads: int | None) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        options.log_severity_level = 3
        preferred_providers = ("CUDAExecutionProvider", "CPUExecutionProvider")
        providers = [name for name in preferred_providers if name in onnxruntime.get_available_providers()]
        self._session = onnxruntime.InferenceSession(model, options, providers)
        self.metadata: str = self._session.get_modelmeta().custom_metadata_map[METADATA_KEY]

    def run(self, padded_image: ImageArray) -> Sequence[FloatArray]:
        return self._session.run(OUTPUTS, {INPUT: padded_image[None]})


ENGINES: dict[EngineName, Callable[[bytes, int | None], Engine]] = {
    "openvino": OpenVinoEngine,
    "onnxruntime": OnnxRuntimeEngine,
}


def list_available_engines() -> list[EngineName]:
    """Return the engines for this machine, fastest on its CPU first."""
    has_openvino = platform.machine().lower() in ("x86_64", "amd64") and importlib.util.find_spec("openvino")
    return ["openvino", "onnxruntime"] if has_openvino else ["onnxruntime"]


def select_engine(name: str | None) -> EngineName:
    """Return the engine called `name`, by default the fastest."""
    available_names = list_available_engines()
    for available_name in available_names:
        if name in (None, available_name):
            return available_name
    raise EmberwatchError(f"engine must be {' or '.join(map(repr, available_names))} on this machine, got {name!r}.")
