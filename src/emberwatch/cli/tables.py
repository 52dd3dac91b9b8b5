"""Results as tables for a terminal."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from emberwatch import CLASSES

if TYPE_CHECKING:
    from emberwatch.evaluation.evaluator import EvaluationResult

BOX_COLUMNS = {"AP50": "ap50", "AP50-95": "ap50_95", "precision": "precision", "recall": "recall", "F1": "f1"}
IMAGE_COLUMNS = {
    "TP": "tp",
    "TN": "tn",
    "FP": "fp",
    "FN": "fn",
    "precision": "precision",
    "recall": "recall",
    "F1": "f1",
}
SLICE_COLUMNS = {"images": "images", "mAP50": "map50", "recall": "image_recall", "false alarms": "false_alarm_rate"}


def print_evaluation(evaluation: "EvaluationResult") -> None:
    metrics = evaluation.metrics | evaluation.costs
    keys = (*BOX_COLUMNS.values(), "threshold")
    per_class = [[name, *(metrics.get(f"{key}_{name}") for key in keys)] for name in CLASSES]
    mean = ["mean", *(metrics.get(f"m{key}", metrics.get(key)) for key in BOX_COLUMNS.values()), ""]
    _print_table(["Boxes", *BOX_COLUMNS, "threshold"], [*per_class, mean])
    low, high = evaluation.map50_interval
    print(f"mAP50 {metrics['map50']:.3f} on {metrics['images']} images; its 95% interval is {low:.3f} to {high:.3f}.")
    rates = [metrics.get("false_alarm_rate"), metrics.get("false_alarm_rate_at_95_recall")]
    per_image = ["all", *(metrics.get(f"image_{key}") for key in IMAGE_COLUMNS.values()), *rates]
    _print_table(["Images", *IMAGE_COLUMNS, "false alarms", "at 95% recall"], [per_image])
    parts = ([f"{row['by']}: {row['part']}", *map(row.get, SLICE_COLUMNS.values())] for row in evaluation.slices)
    _print_table(["Parts", *SLICE_COLUMNS], parts)
    if "latency_ms" in metrics:
        print(f"{metrics['latency_ms']:.1f} ms a frame; the file has {metrics['size_mb']:.2f} MB.")


def print_comparison(rows: Sequence[Mapping[str, Any]]) -> None:
    scores = ["mAP50", "95%\ninterval", "mAP\n50-95", "recall", "false\nalarms"]
    _print_table(["Run", *scores, "M\nparams", "GFLOPs", "MB", "ms"], map(_get_comparison_cells, rows))
    print(f"On the same {rows[0]['images']:.0f} held-out images. Rates are per image. * is the champion.")
    for index, row in enumerate(rows):
        if ties := [other["name"] for other in rows[index + 1 :] if other["name"] in row["cannot_be_told_from"]]:
            print(f"{row['name']} cannot be told apart from {', '.join(ties)}.")
    if any(len(row["cannot_be_told_from"]) < len(rows) - 1 for row in rows):
        print("Every other difference in mAP50 is beyond chance, by a paired bootstrap over the images.")


def _get_comparison_cells(row: Mapping[str, Any]) -> list[Any]:
    costs = (row["params"] and row["params"] / 1e6, row["gflops"], row["size_mb"], row["latency_ms"])
    return [
        row["name"] + (" *" if row["champion"] else ""),
        row["map50"],
        "{:.3f}-{:.3f}".format(*row["map50_interval"]),
        *(row[key] for key in ("map50_95", "image_recall", "false_alarm_rate")),
        *(cost and f"{cost:.2f}" for cost in costs),
    ]


def _print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a table at its full width, since a narrow terminal would truncate numbers."""
    columns = [Column(header[0]), *(Column(title, justify="right") for title in header[1:])]
    table = Table(*columns, box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)
    for row in rows:
        table.add_row(*map(_format_cell, row))
    Console(width=1000, markup=False, emoji=False).print(table)


def _format_cell(value: object) -> str:
    if value is None:
        return "-"
    return f"{value:.3f}" if isinstance(value, float) else str(value)
