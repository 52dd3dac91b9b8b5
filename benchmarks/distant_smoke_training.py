"""The recipe of the shipped plume network.

    python benchmarks/distant_smoke_training.py FIGLIB_SMOKE_FREE_DIRECTORY OUTPUT_DIRECTORY [STEP_COUNT [WEIGHTS]]

It writes plumes.safetensors and plumes.onnx. With WEIGHTS, it continues from that file.
"""

import logging
import sys
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors.torch import load_file, save_file

from emberwatch.export.plume_export import export_plume_network
from emberwatch.plumes.model import SHIPPED_PLUME_MODEL, SHIPPED_PLUME_WEIGHTS
from emberwatch.plumes.sequences import TowerSequence, list_sequences
from emberwatch.training.plumes.crops import Scene, build_scenes
from emberwatch.training.plumes.network import PlumeNetwork
from emberwatch.training.plumes.trainer import train_plume_network

TRAINING_NAMES = (
    "Whittier",
    "Lilac",
    "Alisonsps",
    "Bridle",
    "Hope",
    "Benton",
    "West",
    "otay",
    "Cinnamon",
    "Cranstonhp",
)
WHITTIER_MARGIN_PX = 160
"""The left edge of those views shows the smoke of an earlier fire."""
DEFAULT_STEP_COUNT, LEARNING_RATE = 5000, 4e-3


def read_scenes(sequence: TowerSequence) -> Iterator[Scene]:
    """Yield scenes of `sequence` played forwards and backwards."""
    margin = WHITTIER_MARGIN_PX if "Whittier" in sequence.path.name else 0
    images = [(np.ascontiguousarray(image[:, margin:]), time_s) for image, time_s in sequence.read_images()]
    yield from build_scenes(images, step=3)
    yield from build_scenes([(image, -time_s) for image, time_s in reversed(images)], step=4)


def main(directory: str, output_directory: str, step_count: str = "", weights: str = "") -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    cv2.setNumThreads(1)
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    sequences = [item for item in list_sequences(Path(directory)) if any(map(item.path.name.count, TRAINING_NAMES))]
    network = PlumeNetwork()
    if weights:
        network.load_state_dict(load_file(weights))
    scenes = [scene for sequence in sequences for scene in read_scenes(sequence)]
    train_plume_network(network, scenes, int(step_count or DEFAULT_STEP_COUNT), LEARNING_RATE)
    save_file(network.state_dict(), Path(output_directory, SHIPPED_PLUME_WEIGHTS.name))
    Path(output_directory, SHIPPED_PLUME_MODEL.name).write_bytes(export_plume_network(network))


if __name__ == "__main__":
    main(*sys.argv[1:])
