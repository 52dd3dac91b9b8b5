"""Scoring against pycocotools, and what the report and the gate cost beside running the model.

python benchmarks/evaluation.py DATA [--model FILE] [--scale 10]
"""

import argparse
import contextlib
import io
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from emberwatch import CLASSES, Detections, Detector
from emberwatch.boxes import compute_sizes
from emberwatch.data.sources.reader import open_source
from emberwatch.evaluation.corruptions import evaluate_weather
from emberwatch.evaluation.inference import detect_samples
from emberwatch.evaluation.metrics.average_precision import compute_box_metrics, match_detections
from emberwatch.evaluation.metrics.bootstrap import resample_map50
from emberwatch.evaluation.reports.writer import write_report
from emberwatch.sample import Sample


def time_call(call: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(*arguments), time.perf_counter() - start


def convert_to_coco(scenes: Sequence[Sample] | Sequence[Detections]) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    for image, scene in enumerate(scenes):
        boxes = scene.boxes.astype(float)
        for index, (box, size) in enumerate(zip(boxes.tolist(), compute_sizes(boxes).tolist(), strict=True)):
            row = {"id": len(rows) + 1, "image_id": image, "category_id": int(scene.labels[index]), "iscrowd": 0}
            score = float(scene.scores[index]) if isinstance(scene, Detections) else 1
            rows.append(row | {"bbox": box[:2] + size, "area": size[0] * size[1], "score": score})
    return rows


def run_pycocotools(
    images: int, labelled: list[dict[str, Any]], predictions: list[dict[str, Any]]
) -> tuple[float, float]:
    """Return mAP50 and mAP50-95, with the ranges of size and count that Emberwatch does not compute switched off."""
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        listed = {"images": [{"id": n} for n in range(images)], "categories": [{"id": n} for n in range(len(CLASSES))]}
        truth.dataset = listed | {"annotations": labelled}
        truth.createIndex()
        scorer = COCOeval(truth, truth.loadRes(predictions), "bbox")
        scorer.params.areaRng, scorer.params.maxDets = scorer.params.areaRng[:1], [100]
        scorer.evaluate()
        scorer.accumulate()
    return scorer.eval["precision"][0].mean(), scorer.eval["precision"].mean()


def print_scoring(samples: list[Sample], detections: list[Detections]) -> None:
    metrics, duration_s = time_call(lambda: compute_box_metrics(match_detections(samples, detections)))
    reference, reference_s = time_call(
        run_pycocotools, len(samples), convert_to_coco(samples), convert_to_coco(detections)
    )
    difference = max(abs(metrics["map50"] - reference[0]), abs(metrics["map50_95"] - reference[1]))
    print(f"{len(samples)} images, {sum(map(len, detections))} boxes, mAP50 {metrics['map50']:.4f}")
    print(f"  AP: {duration_s:.2f} s, {reference_s / duration_s:.1f} x pycocotools, off by {difference:.0e}")
    print(f"  bootstrap, per model: {time_call(resample_map50, match_detections(samples, detections))[1]:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--scale", type=int, default=10, help="how often the test set is repeated for the large case")
    options = parser.parse_args()
    detector = Detector(options.model)
    thresholds = detector.info.thresholds
    with open_source(options.data / "dfs" / "test") as dataset, tempfile.TemporaryDirectory() as directory:
        samples = dataset.list_samples()
        detections, model_s = time_call(detect_samples, detector, samples)
        print(f"running the model: {model_s:.2f} s")
        costs = {
            "the report": time_call(write_report, samples, detections, thresholds, Path(directory))[1],
            "--weather": time_call(evaluate_weather, detector, samples, thresholds)[1],
        }
    for name, seconds in costs.items():
        print(f"{name}: {seconds:.2f} s, {seconds / model_s:.2f} times that")
    for scale in (1, options.scale):
        print_scoring(samples * scale, detections * scale)


if __name__ == "__main__":
    main()
