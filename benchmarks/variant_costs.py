"""The size and time of every variant: `python -m benchmarks.variant_costs`. See docs/study.md."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.speed import time_interleaved
from emberwatch.export.metadata import write_model
from emberwatch.export.onnx_export import export_onnx
from emberwatch.models.complexity_cache import list_variant_costs
from emberwatch.models.network import DetectionNetwork
from emberwatch.models.variants import VARIANTS
from emberwatch.runtime.engines import ENGINES, list_available_engines

BASELINE = "yolov5s"
COST_SIZE = 640


def export_untrained(name: str, output_directory: Path) -> Path:
    """Export `name` with random weights: a network's time does not depend on its weights."""
    if not (model := output_directory / f"{name}-untrained.onnx").exists():
        network = DetectionNetwork(VARIANTS[name], np.ones((VARIANTS[name].anchor_count, 2)), COST_SIZE)
        for parameter in network.parameters():  # the export would store equal tensors once
            parameter.data.add_(parameter.new_empty(parameter.shape).normal_(std=1e-3))
        write_model(export_onnx(network.fuse()), network.get_model_info(), model)
    return model


def print_costs(output_directory: Path) -> None:
    """Time every variant at full width: fused, in float, the network alone, on all cores."""
    files = {name: export_untrained(name, output_directory) for name in VARIANTS}
    image = np.random.default_rng(0).integers(256, size=(COST_SIZE, COST_SIZE, 3), dtype=np.uint8)
    engines = {name: ENGINES[list_available_engines()[0]](path.read_bytes(), None) for name, path in files.items()}
    times_ms = time_interleaved(
        {name: partial(engine.run, image) for name, engine in engines.items()}, rounds=4, calls=1
    )
    print(f"| Variant | Parameters | GFLOPs | MB | ms | Of `{BASELINE}`'s time |\n" + "|---" * 6 + "|")
    for row in list_variant_costs():
        name = row["name"]
        sizes = f"{row['params'] / 1e6:.2f} M | {row['gflops']:.1f} | {files[name].stat().st_size / 1e6:.1f}"
        print(f"| `{name}` | {sizes} | {times_ms[name]:.0f} | {times_ms[name] / times_ms[BASELINE]:.2f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        print_costs(Path(temporary_directory))
