"""Frame in, boxes out, against YOLO26n: `python -m benchmarks.speed VIDEO`. See docs/benchmarks.md."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks.peer import DEFAULT_PEER_DIRECTORY, run_peer
from emberwatch import Detector


def time_interleaved(functions: dict[str, Callable[[], object]], rounds: int = 10, calls: int = 8) -> dict[str, float]:
    """Return the median milliseconds of each function. They alternate, so that load affects all equally."""
    times: dict[str, list[float]] = {name: [] for name in functions}
    for _ in range(rounds):
        for name, call in functions.items():
            time.sleep(0.05)  # until the other engine's threads have stopped spinning
            call()
            for _ in range(calls):
                start = time.perf_counter()
                call()
                times[name].append(1000 * (time.perf_counter() - start))
    return {name: statistics.median(values) for name, values in times.items()}


def make_timed_calls(
    work_directory: Path, frame: np.ndarray, size: int, threads: int
) -> dict[str, Callable[[], object]]:
    import onnxruntime
    import openvino

    calls: dict[str, Callable[[], object]] = {}
    for engine in ("openvino", "onnxruntime"):
        calls[engine] = partial(Detector(size=size, threads=threads, engine=engine).detect, frame, channels="bgr")
    config = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    request = openvino.Core().compile_model(work_directory / f"peer{size}.xml", "CPU", config).create_infer_request()
    pixels = request.input_tensors[0].data
    pixels[...] = cv2.resize(frame, pixels.shape[:1:-1]).transpose(2, 0, 1) / 255
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(work_directory / f"peer{size}.onnx", options)
    calls["peer openvino"] = partial(request.infer, share_outputs=True)
    calls["peer onnxruntime"] = partial(session.run, None, {"images": pixels.copy()})
    return calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path, help="its frame at 2 s, scaled to 720p, is the input; it should show fire")
    parser.add_argument(
        "--peer", type=Path, default=DEFAULT_PEER_DIRECTORY, help="the directory of the peer's environment"
    )
    arguments = parser.parse_args()
    with av.open(str(arguments.video)) as video:
        frame = next(decoded for decoded in video.decode(video=0) if decoded.time >= 2).to_ndarray(
            width=1280, height=720, format="bgr24"
        )
    print(f"The frame gives {len(Detector().detect(frame, channels='bgr'))} boxes.\n")
    print("| Size | Threads | Emberwatch | YOLO26n INT8, bare | YOLO26n `predict` | ONNX Runtime | YOLO26n on it |")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as name:
        work_directory = Path(name)
        cv2.imwrite(str(work_directory / "frame.png"), frame)
        for setting, seconds in run_peer("speed", work_directory, arguments.peer).items():
            size, threads = map(int, setting.split())
            cv2.setNumThreads(threads)
            ms = time_interleaved(make_timed_calls(work_directory, frame, size, threads))
            own_ms, onnxruntime_ms = ms["openvino"], ms["onnxruntime"]
            cells = [
                f"{own_ms:.2f} ms",
                format_ratio(ms["peer openvino"], own_ms),
                format_ratio(1000 * seconds, own_ms),
            ]
            cells += [f"{onnxruntime_ms:.2f} ms", format_ratio(ms["peer onnxruntime"], onnxruntime_ms)]
            print(f"| {size} | {threads} | {' | '.join(cells)} |")


def format_ratio(peer_ms: float, own_ms: float) -> str:
    return f"{peer_ms:.1f} ms, **{peer_ms / own_ms:.1f}×**"


if __name__ == "__main__":
    main()
