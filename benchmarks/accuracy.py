"""The figures of the model card: `python -m benchmarks.accuracy DATA [OPTION...]`."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from emberwatch import CLASSES, Detections, Detector
from emberwatch.data.sources.reader import open_source
from emberwatch.evaluation.metrics.average_precision import SCORING_CONF, compute_map50
from emberwatch.evaluation.metrics.image_level import compute_image_metrics
from emberwatch.images import ImageArray, decode_image
from emberwatch.media.discovery import is_image, list_media_files
from emberwatch.sample import Sample

Transform = Callable[[Sample, ImageArray], tuple[Sample, ImageArray]]


def stretch_image(width: int, height: int, sample: Sample, image: ImageArray) -> tuple[Sample, ImageArray]:
    scale = np.array([width / sample.width, height / sample.height] * 2)
    return replace(sample, width=width, height=height, boxes=sample.boxes * scale), cv2.resize(image, (width, height))


def inset_image(backgrounds: Sequence[Sample], sample: Sample, image: ImageArray) -> tuple[Sample, ImageArray]:
    """Set `image`, at a third of the frame's size, into a 720p frame made from one of `backgrounds`."""
    small_sample, inset = stretch_image(426, 240, sample, image)
    frame = cv2.resize(decode_image(backgrounds[int(image.sum()) % len(backgrounds)].image).pixels, (1280, 720))
    frame[300:540, 600:1026] = inset
    return replace(small_sample, width=1280, height=720, boxes=small_sample.boxes + np.array([600, 300] * 2)), frame


def detect_verified(detector: Detector, image: ImageArray) -> Detections:
    """Return the best box that reaches its threshold and that the verifier accepts, which flags the image."""
    assert detector.verifier is not None
    detections = detector.detect(image, "rgb")
    for index, box in enumerate(detections.boxes):
        if detector.verifier.verify_box(image, box).accepted:
            return detections.select(np.array([index]))
    return detections.select(np.empty(0, int))


def print_row(
    name: str, detector: Detector, samples: Sequence[Sample], transform: Transform | None = None, verify: bool = False
) -> None:
    truths, detections = [], []
    for sample in samples:
        image = decode_image(sample.image).pixels
        truth, frame = transform(sample, image) if transform else (sample, image)
        truths.append(truth)
        detections.append(detect_verified(detector, frame) if verify else detector.detect(frame, "rgb", SCORING_CONF))
    metrics = compute_image_metrics(truths, detections, detector.info.thresholds)
    keys = "image_recall", "false_alarm_rate", "false_alarm_rate_at_95_recall"
    rates = [f"{metrics[key]:.1%}" if key in metrics else "" for key in keys]
    has_map50 = not verify and any(len(sample.labels) for sample in samples)
    map50 = f"{compute_map50(truths, detections):.3f}" if has_map50 else ""
    print(f"| {name} | {len(samples)} | {map50} | {' | '.join(rates)} |", flush=True)


def print_dfs_rows(model: Path | None, data_directory: Path) -> None:
    with open_source(data_directory / "dfs" / "test") as dataset:
        samples, detector = dataset.list_samples(), Detector(model)
        print_row("DFS test", detector, samples)
        if detector.verifier:
            print_row("With the verifier", detector, samples, verify=True)
        for size in (320, 640):
            print_row(f"At size {size}", Detector(model, size), samples)
        print_row("Stretched to 16:9", detector, samples, partial(stretch_image, 1280, 720))
        inset = partial(inset_image, [sample for sample in samples if not len(sample.labels)])
        print_row("A third of the size, in a fire-like 16:9 frame", detector, samples, inset)


def print_other_set_row(detector: Detector, directory: Path, classes: Sequence[str]) -> None:
    """Score the `classes` that the dataset annotates. Remove its copies of training images first."""
    with open_source(directory) as dataset:
        annotated = tuple(name in classes for name in CLASSES)
        samples = [replace(sample, annotated=annotated) for sample in dataset.list_samples()]
        print_row(f"{directory.name} ({' and '.join(classes)})", detector, samples)


def print_negative_rows(detector: Detector, directory: Path) -> None:
    paths = filter(is_image, list_media_files(directory))
    negatives = [Sample(path, 1, 1, np.empty((0, 4)), np.empty(0, int)) for path in paths]
    print_row("Ordinary stills", detector, negatives)
    if detector.verifier:
        print_row("With the verifier", detector, negatives, verify=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that holds dfs/")
    parser.add_argument("--negatives", type=Path, help="images without fire that the model has not trained on")
    parser.add_argument("--other", nargs="+", action="append", default=[], help="a dataset, then the classes it boxes")
    parser.add_argument("--model", type=Path)
    options = parser.parse_args()
    print(
        "| Input | Images | mAP50 | Fire images found | Others flagged | The same at 95% recall |\n" + "|---" * 6 + "|"
    )
    print_dfs_rows(options.model, options.data)
    for directory, *classes in options.other:
        print_other_set_row(Detector(options.model), Path(directory), classes or CLASSES)
    if options.negatives:
        print_negative_rows(Detector(options.model), options.negatives)


if __name__ == "__main__":
    main()
