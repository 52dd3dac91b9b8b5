"""The peer's half of `benchmarks.speed` and `benchmarks.training`. It runs in the peer's environment.

The networks are built from their definitions, with two classes and random weights: neither needs a download, and
neither's time depends on its weights, since YOLO26 has no NMS.
"""

import json
import sys
import time
from pathlib import Path

import cv2
import nncf
import numpy as np
import openvino
import torch
import ultralytics
import yaml
from ultralytics import YOLO


def build_two_class_model(family: str, directory: Path) -> YOLO:
    definition = next(Path(ultralytics.__file__).parent.glob(f"cfg/models/*/{family}.yaml"))
    (directory / definition.name).write_text(yaml.safe_dump(yaml.safe_load(definition.read_text()) | {"nc": 2}))
    return YOLO(f"{family}n.yaml")  # in the working directory: Ultralytics reads a scale from a path such as tmp83x


def export_peer(directory: Path, height: int, width: int) -> None:
    """Write the network as ONNX, and as OpenVINO's INT8 with every layer quantized."""
    path = Path(build_two_class_model("yolo26", directory).export(format="onnx", imgsz=(height, width)))
    frame = cv2.resize(cv2.imread(str(directory / "frame.png")), (width, height))
    inputs = nncf.Dataset([frame.transpose(2, 0, 1)[None].astype(np.float32) / 255])
    quantized = nncf.quantize(openvino.Core().read_model(path), inputs, preset=nncf.QuantizationPreset.MIXED)
    openvino.save_model(quantized, directory / f"peer{width}.xml")
    path.rename(directory / f"peer{width}.onnx")


def time_predict(directory: Path, size: int, threads: int) -> float:
    """Return the median seconds of `predict` on the frame."""
    model, frame, seconds = build_two_class_model("yolo26", directory), cv2.imread(str(directory / "frame.png")), []
    model.predict(frame, imgsz=size, verbose=False, device="cpu")
    torch.set_num_threads(threads)  # after the first call, which sets its own
    cv2.setNumThreads(threads)
    for _ in range(20):
        start = time.perf_counter()
        model.predict(frame, imgsz=size, verbose=False, device="cpu")
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds))


def measure_speed(directory: Path) -> dict[str, float]:
    for height, width in ((192, 320), (384, 640)):
        export_peer(directory, height, width)
    return {f"{size} {threads}": time_predict(directory, size, threads) for size in (320, 640) for threads in (1, 2)}


def measure_training(directory: Path, size: int = 320, batch: int = 32, threads: int = 2) -> float:
    """Return the images a second of YOLO11n in Ultralytics' trainer, after its first two steps."""
    model, ends = build_two_class_model("yolo11", directory), []

    def record_step(trainer: object) -> None:
        torch.set_num_threads(threads)  # the trainer would leave a core idle
        ends.append(time.perf_counter())

    model.add_callback("on_train_batch_end", record_step)
    options = {"epochs": 1, "imgsz": size, "batch": batch, "device": "cpu", "cache": "ram", "close_mosaic": 0}
    model.train(data=directory / "data.yaml", project=directory, plots=False, val=False, pretrained=False, **options)
    return batch * (len(ends) - 2) / (ends[-1] - ends[1])


if __name__ == "__main__":
    task, work_directory = sys.argv[1], Path(sys.argv[2])
    (work_directory / "peer.json").write_text(
        json.dumps({"speed": measure_speed, "training": measure_training}[task](work_directory))
    )
