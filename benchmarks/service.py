"""The service's rate and latency, beside `Detector` alone and a plain BentoML service around YOLO26n.

    python -m benchmarks.service VIDEO [--model FILE] [--peer DIRECTORY | --no-peer] [--seconds 10]

Eight clients post the video's frames as 720p JPEGs, each waiting for its response. They share the servers' cores.
"""

import argparse
import asyncio
import itertools
import re
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import av
import cv2
import httpx
import numpy as np
import psutil

from benchmarks.peer import DEFAULT_PEER_DIRECTORY, PEER_ENV, get_peer_python
from emberwatch import Detector
from emberwatch.export.metadata import write_metadata
from emberwatch.images import encode_jpeg
from emberwatch.paths import SHIPPED_MODEL
from emberwatch.utils.files import write_atomically
from emberwatch.utils.processes import get_cpu_count
from tests.service.harness import SERVE_COMMAND, run_service

CLIENT_COUNT = 8
FRAME_COUNT = 64
WARMUP_S = 2
SWAP_INTERVAL_S = 2.5
CAMERA_PATH = "/v1/detect?camera={client}"


@dataclass
class Measurement:
    duration_s: float = 0
    latencies_s: list[float] = field(default_factory=list)
    error_count: int = 0

    @property
    def rate(self) -> float:
        return len(self.latencies_s) / self.duration_s


def read_jpegs(video: Path) -> list[bytes]:
    with av.open(video) as container:
        frames = itertools.islice(container.decode(video=0), FRAME_COUNT)
        return [encode_jpeg(frame.to_ndarray(width=1280, height=720, format="rgb24"), 85) for frame in frames]


def measure_detector_rate(model: Path, jpegs: list[bytes], caller_count: int, duration_s: float) -> float:
    detector = Detector(model, threads=get_cpu_count() // caller_count)

    def measure_caller_rate(_: int) -> float:
        detector.detect(jpegs[0])
        start_s, image_count = time.perf_counter(), 0
        while time.perf_counter() - start_s < duration_s:
            detector.detect(jpegs[image_count % len(jpegs)])
            image_count += 1
        return image_count / (time.perf_counter() - start_s)

    with ThreadPoolExecutor(caller_count) as pool:
        return sum(pool.map(measure_caller_rate, range(caller_count)))


def encode_request(path: str, jpeg: bytes, as_form: bool) -> bytes:
    body = {"files": {"image": ("frame.jpg", jpeg)}} if as_form else {"content": jpeg}
    request = httpx.Request("POST", f"http://127.0.0.1{path}", **body)
    headers = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    return f"POST {path} HTTP/1.1\r\n{headers}\r\n".encode() + request.read()


async def post_requests(port: int, requests: list[bytes], end_s: float, measurement: Measurement) -> None:
    """Use a bare socket, since an HTTP library would take much of the CPU time that is being measured."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    for request in itertools.cycle(requests):
        start_s = time.perf_counter()
        if start_s > end_s:
            break
        writer.write(request)
        headers = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(re.findall(rb"content-length: (\d+)", headers.lower())[0]))
        if headers.startswith(b"HTTP/1.1 200"):
            measurement.latencies_s.append(time.perf_counter() - start_s)
        else:
            measurement.error_count += 1
    writer.close()


def measure_route(port: int, path: str, jpegs: list[bytes], duration_s: float, as_form: bool = False) -> Measurement:
    """`path` may contain {client}. The errors of the warm-up count too."""
    paths = [path.format(client=index) for index in range(CLIENT_COUNT)]
    client_requests = [[encode_request(client_path, jpeg, as_form) for jpeg in jpegs] for client_path in paths]

    async def run_clients(run_s: float, measurement: Measurement) -> Measurement:
        start_s = time.perf_counter()
        await asyncio.gather(*(post_requests(port, batch, start_s + run_s, measurement) for batch in client_requests))
        measurement.duration_s = time.perf_counter() - start_s
        return measurement

    warmup = asyncio.run(run_clients(WARMUP_S, Measurement()))
    return asyncio.run(run_clients(duration_s, Measurement(error_count=warmup.error_count)))


@contextmanager
def swap_model_repeatedly(model: Path) -> Iterator[None]:
    """Replace `model` every `SWAP_INTERVAL_S`, as a promotion does."""
    other_model = model.with_name("other.onnx")
    write_metadata(model, other_model, run_id="other")
    contents, stop = itertools.cycle([other_model.read_bytes(), model.read_bytes()]), threading.Event()

    def swap_until_stopped() -> None:
        while not stop.wait(SWAP_INTERVAL_S):
            write_atomically(model, next(contents))

    with ThreadPoolExecutor(1) as pool:
        pool.submit(swap_until_stopped)
        try:
            yield
        finally:
            stop.set()


def measure_emberwatch(model: Path, jpegs: list[bytes], duration_s: float, directory: Path) -> dict[str, Measurement]:
    served_model = Path(shutil.copy(model, directory / "served.onnx"))
    with run_service([*SERVE_COMMAND, "--model", served_model], directory, EMBERWATCH_TOKEN="") as service:
        port = service.base_url.port
        measurements = {
            "Raw body": measure_route(port, "/v1/detect", jpegs, duration_s),
            "Form": measure_route(port, "/v1/detect", jpegs, duration_s, as_form=True),
        }
        with swap_model_repeatedly(served_model):
            swapped = measure_route(port, "/v1/detect", jpegs, duration_s)
        measurements[f"A new model every {SWAP_INTERVAL_S} s"] = swapped
        for phase in ("as its alarms open", "from then on"):  # each alarm costs a verification and a clip
            measurements[f"With `camera`, {phase}"] = measure_route(port, CAMERA_PATH, jpegs, duration_s)
        version_count = len({event.get("model") for event in service.get("/v1/events").json()["events"]} - {None})
        memory_mb = psutil.Process(service.process.pid).memory_info().rss / 1e6
        print(f"The service holds {memory_mb:.0f} MB, and reported {version_count} model versions.")
    return measurements


def measure_peer(python: Path, size: int, jpegs: list[bytes], duration_s: float, directory: Path) -> Measurement:
    """Return the faster of BentoML with one worker and with one for each core."""
    shutil.copy(Path(__file__).with_name("service_peer.py"), directory)
    command = [python, "-m", "bentoml", "serve", "service_peer:Peer", "--host", "127.0.0.1"]
    measurements = []
    for worker_count in sorted({1, get_cpu_count()}):
        settings = {"PEER_WORKERS": worker_count, "PEER_SIZE": size, "OMP_NUM_THREADS": get_cpu_count() // worker_count}
        with run_service(
            command, directory, **PEER_ENV, **{name: str(value) for name, value in settings.items()}
        ) as peer:
            measure_route(peer.base_url.port, "/detect", jpegs, WARMUP_S, as_form=True)  # sets up its predictor
            measurements.append(measure_route(peer.base_url.port, "/detect", jpegs, duration_s, as_form=True))
    return max(measurements, key=lambda measurement: measurement.rate)


def print_table(measurements: dict[str, Measurement], detector_rate: float) -> None:
    print("\n| Service | Images/s | Of `Detector` | p50, ms | p99, ms | Errors |\n" + "|---" * 6 + "|")
    for name, measurement in measurements.items():
        p50, p99 = np.percentile(measurement.latencies_s, [50, 99]) * 1000
        rates = f"{measurement.rate:.0f} | {measurement.rate / detector_rate:.0%}"
        print(f"| {name} | {rates} | {p50:.0f} | {p99:.0f} | {measurement.error_count} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("video", type=Path)
    parser.add_argument("--model", type=Path, default=SHIPPED_MODEL)
    parser.add_argument("--peer", type=Path, default=DEFAULT_PEER_DIRECTORY, help="the peer's virtual environment")
    parser.add_argument("--no-peer", action="store_true", help="do not install or measure the peer")
    parser.add_argument("--seconds", type=float, default=10, help="the duration of each measurement")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    jpegs, size = read_jpegs(args.video), Detector(args.model).size
    print(f"{get_cpu_count()} cores, {size} px, JPEGs of {np.mean([len(jpeg) for jpeg in jpegs]) / 1000:.0f} kB.")
    rates = {count: measure_detector_rate(args.model, jpegs, count, args.seconds) for count in {1, get_cpu_count()}}
    for caller_count, rate in rates.items():
        print(f"Detector on the same JPEGs, from {caller_count} thread(s): {rate:.0f} images/s.")
    with tempfile.TemporaryDirectory() as directory:
        measurements = measure_emberwatch(args.model, jpegs, args.seconds, Path(directory))
        if not args.no_peer:
            python = get_peer_python(args.peer.absolute())
            measurements["YOLO26n in BentoML"] = measure_peer(python, size, jpegs, args.seconds, Path(directory))
    print_table(measurements, max(rates.values()))


if __name__ == "__main__":
    main()
