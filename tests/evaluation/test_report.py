import csv
import json
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from emberwatch import Detector
from emberwatch.evaluation.corruptions import EFFECTS
from emberwatch.evaluation.inference import detect_samples
from emberwatch.evaluation.metrics.average_precision import match_detections
from emberwatch.evaluation.metrics.slices import evaluate_slices
from emberwatch.evaluation.reports.image_grids import select_examples
from emberwatch.evaluation.reports.writer import write_report
from tests.support.scored import BOX, OTHER_BOX, make_detections, make_sample, write_yolo_dataset

THRESHOLDS = {"fire": 0.5, "smoke": 0.5}


def read_csv_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_the_report_agrees_with_known_errors(tmp_path, color_model):
    samples, directory = write_yolo_dataset(tmp_path / "scenes", 6), tmp_path / "report"
    right = detect_samples(Detector(color_model), samples)
    metrics = write_report(
        samples, [make_detections((0, BOX, 0.6)), make_detections(), *right[2:]], THRESHOLDS, directory
    )
    assert [metrics[key] for key in ("precision_fire", "recall_fire", "ap50_smoke")] == [0.75, 0.75, 1]
    assert json.loads((directory / "metrics.json").read_text()) == pytest.approx(metrics, abs=1e-4)
    cells = Counter((row["actual"], row["predicted"]) for row in read_csv_rows(directory / "confusion.csv"))
    assert cells["nothing", "fire or smoke"] == cells["fire or smoke", "nothing"] == 1 and cells.total() == 6
    precision = {row["confidence"]: row["precision"] for row in read_csv_rows(directory / "pr_fire.csv")}
    assert (precision["0.6"], precision["0.61"]) == ("0.75", "1.0")
    assert (
        Image.open(directory / "pictures/misses.jpg").size == Image.open(directory / "pictures/false_alarms.jpg").size
    )
    write_report(samples, right, THRESHOLDS, directory)
    assert {path.name for path in (directory / "pictures").iterdir()} == {"curves.png", "samples.jpg"}


def test_the_worst_errors_come_first():
    samples = [make_sample((0, BOX))] * 3 + [make_sample()] * 3
    detections = [make_detections((0, BOX, 0.4)), make_detections((0, OTHER_BOX, 0.9)), make_detections((1, BOX, 0.9))]
    detections += [make_detections((0, BOX, 0.6)), make_detections((1, BOX, 0.8)), make_detections((0, BOX, 0.4))]
    chosen = select_examples(samples, detections, THRESHOLDS)
    assert (chosen["misses"], chosen["false_alarms"]) == ([1, 0], [4, 3])


def test_results_by_size_count_and_brightness(tmp_path):
    dark, bright, tiny, huge = tmp_path / "dark.jpg", tmp_path / "bright.jpg", (0, 0, 9, 9), (0, 0, 200, 200)
    Image.new("L", (320, 320), 20).save(dark)
    Image.new("L", (320, 320), 200).save(bright)
    samples = [
        make_sample((0, tiny), image=dark),
        make_sample((0, huge), (0, BOX), image=bright),
        make_sample(image=dark),
    ]
    parts = evaluate_slices(
        samples,
        match_detections(
            samples, [make_detections(), make_detections((0, huge, 0.9), (0, BOX, 0.8)), make_detections((0, BOX, 0.6))]
        ),
        THRESHOLDS,
    )
    results = {row["part"]: (row["images"], row["map50"], row.get("false_alarm_rate")) for row in parts}
    lost, right = (1, 0, None), (1, 1, None)
    expected = {"under 1%": lost, "over 10%": right, "one": lost, "two or three": right}
    assert results == expected | {"dark": (2, 0, 1), "bright": right}


def test_weather_effects_change_image_statistics():
    scene = np.full((90, 160, 3), 60, np.uint8)
    scene[:, 80:] = 160
    rain, fog, night = (effect(scene, np.random.default_rng(0)) for effect in EFFECTS.values())
    assert rain[:, :70].std() > 5 and abs(rain.mean() - scene.mean()) < 15
    assert fog.std() < 0.7 * scene.std() and fog.mean() > scene.mean()
    assert night.mean() < 0.5 * scene.mean() and night[:, 90:].std() > 4
    assert scene.min() == 60 and all(effect(scene[:1], np.random.default_rng(0)).size for effect in EFFECTS.values())
