"""The evaluation report: a directory of metrics, curves for `dvc plots`, and images."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from emberwatch.evaluation.metrics.average_precision import match_detections
from emberwatch.evaluation.metrics.image_level import find_flagged_images, find_positive_images
from emberwatch.evaluation.metrics.slices import evaluate_slices
from emberwatch.evaluation.metrics.summary import summarize_matches
from emberwatch.evaluation.reports.curves import COLUMNS, OUTCOMES, compute_curve, draw_curves
from emberwatch.evaluation.reports.image_grids import render_contact_sheet, select_examples
from emberwatch.images import encode_jpeg
from emberwatch.runtime.detections import Detections
from emberwatch.sample import Sample
from emberwatch.utils.files import write_atomically, write_json


def write_report(
    samples: Sequence[Sample], detections: Sequence[Detections], thresholds: dict[str, float], directory: Path
) -> dict[str, float]:
    """Write the report into `directory` and return its metrics."""
    matches = match_detections(samples, detections)
    metrics = summarize_matches(matches, thresholds)
    write_json(directory / "metrics.json", {name: round(value, 4) for name, value in metrics.items()})
    write_json(directory / "slices.json", evaluate_slices(samples, matches, thresholds))
    curves = {name: compute_curve(class_matches).round(4) for name, class_matches in matches.items()}
    for name, rows in curves.items():
        _write_csv(directory / f"pr_{name}.csv", COLUMNS, rows.tolist())
    all_rows = ([name, *row] for name, rows in curves.items() for row in rows.tolist())
    _write_csv(directory / "curves.csv", ("class", *COLUMNS), all_rows)
    outcomes = zip(find_positive_images(matches), find_flagged_images(matches, thresholds), strict=True)
    confusion_rows = ([OUTCOMES[not actual], OUTCOMES[not predicted]] for actual, predicted in outcomes)
    _write_csv(directory / "confusion.csv", ("actual", "predicted"), confusion_rows)
    (directory / "pictures").mkdir(exist_ok=True)
    draw_curves(curves, metrics, directory / "pictures" / "curves.png")
    _write_contact_sheets(samples, detections, thresholds, directory / "pictures")
    return metrics


def _write_contact_sheets(
    samples: Sequence[Sample], detections: Sequence[Detections], thresholds: dict[str, float], directory: Path
) -> None:
    for name, indices in select_examples(samples, detections, thresholds).items():
        path = directory / f"{name}.jpg"
        path.unlink(missing_ok=True)
        if indices:
            examples = [(samples[index], detections[index].filter_by_thresholds(thresholds)) for index in indices]
            write_atomically(path, encode_jpeg(render_contact_sheet(examples), quality=85))


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows([header, *rows])
    write_atomically(path, buffer.getvalue())
