"""Labelled images and detections, written as rows."""

from pathlib import Path

import numpy as np
from PIL import Image

from emberwatch.runtime.detections import Detections
from emberwatch.sample import Sample
from emberwatch.utils.files import write_atomically
from tests.support.color_model import FIRE, SMOKE

IMAGE_SIZE = 320
BOX = (32, 32, 64, 64)
OTHER_BOX = (128, 128, 160, 160)


def make_sample(*rows, image="none.jpg"):
    """Build a sample from rows of (label, xyxy)."""
    boxes = np.array([row[1] for row in rows], np.float32).reshape(-1, 4)
    return Sample(Path(image), IMAGE_SIZE, IMAGE_SIZE, boxes, np.array([row[0] for row in rows], int))


def make_detections(*rows):
    """Build detections from rows of (label, xyxy, score)."""
    sample = make_sample(*rows)
    return Detections(
        sample.boxes, np.array([row[2] for row in rows], np.float32), sample.labels, IMAGE_SIZE, IMAGE_SIZE
    )


def write_yolo_dataset(directory, count, seed=0):
    """Write scenes that the color model gets right. A third are negatives; the rest show a fire, or smoke too."""
    random = np.random.default_rng(seed)
    write_atomically(directory / "classes.txt", "fire\nsmoke\n")
    (directory / "images").mkdir()
    samples = []
    for index in range(count):
        # Gray blocks give each scene its own fingerprint.
        pixels = np.kron(random.integers(20, 200, (10, 10, 1)), np.ones((32, 32, 3))).astype(np.uint8)
        rows, lines = [], ""
        for label, cell in enumerate(random.choice(np.arange(10, 100), index % 3, replace=False)):
            top, left = 32 * (cell // 10), 32 * (cell % 10)
            pixels[top : top + 32, left : left + 32] = (FIRE, SMOKE)[label]
            rows.append((label, (left, top, left + 32, top + 32)))
            lines += f"{label} {(left + 16) / IMAGE_SIZE} {(top + 16) / IMAGE_SIZE} 0.1 0.1\n"
        path = directory / "images" / f"scene{index}.png"
        Image.fromarray(pixels).save(path, compress_level=1)
        write_atomically(directory / "labels" / f"scene{index}.txt", lines)
        samples.append(make_sample(*rows, image=path))
    return samples
