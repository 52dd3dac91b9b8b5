"""Precision, recall and F1 against the threshold, as rows and as a figure with the confusion matrix."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from emberwatch.boxes import FloatArray
from emberwatch.evaluation.metrics.average_precision import SCORING_CONF, Matches, compute_f_score

COLUMNS = ("confidence", "precision", "recall", "f1")
CONFIDENCES = np.append(SCORING_CONF, np.arange(1, 101) / 100)
OUTCOMES = ("fire or smoke", "nothing")
LINE_COLORS = {"fire": "tab:red", "smoke": "tab:blue"}


def compute_curve(matches: Matches) -> FloatArray:
    """Return rows of `COLUMNS`, at IoU 0.5."""
    precision, recall = matches.compute_precision_recall(CONFIDENCES)
    return np.stack([CONFIDENCES, precision, recall, compute_f_score(precision, recall)], axis=1)


def draw_curves(curves: dict[str, FloatArray], metrics: dict[str, float], path: Path) -> None:
    """Draw the curves and the confusion matrix to `path`. Dots mark the thresholds."""
    figure = Figure(figsize=(13, 4.2))
    figure.subplots_adjust(left=0.05, right=0.99, bottom=0.13, top=0.91, wspace=0.25)
    recall_axes, threshold_axes, confusion = figure.subplots(1, 3)
    for name, rows in curves.items():
        if f"ap50_{name}" in metrics:
            confidence, precision, recall, f1 = rows.T
            color = LINE_COLORS[name]
            recall_axes.plot(recall, precision, color=color, label=f"{name}: AP50 {metrics[f'ap50_{name}']:.3f}")
            recall_axes.plot(metrics[f"recall_{name}"], metrics[f"precision_{name}"], "o", color=color)
            threshold_axes.plot(confidence, f1, color=color)
            threshold_axes.plot(metrics[f"threshold_{name}"], metrics[f"f1_{name}"], "o", color=color)
            recall_axes.legend(loc="lower left")
    recall_axes.set(title="Boxes at IoU 0.5", xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.02))
    threshold_axes.set(title="F1 of boxes", xlabel="threshold", ylabel="F1", xlim=(0, 1), ylim=(0, 1.02))
    _draw_confusion(confusion, metrics)
    figure.savefig(path, dpi=100)


def _draw_confusion(axes: Axes, metrics: dict[str, float]) -> None:
    counts = np.array([[metrics["image_tp"], metrics["image_fn"]], [metrics["image_fp"], metrics["image_tn"]]])
    axes.imshow(counts / counts.sum(axis=1, keepdims=True).clip(min=1), cmap="Blues", vmin=0, vmax=1.6)
    for (row, column), count in np.ndenumerate(counts):
        axes.text(column, row, str(count), ha="center", va="center", size=16)
    axes.set_xticks((0, 1), OUTCOMES)
    axes.set_yticks((0, 1), OUTCOMES, rotation=90, va="center")
    axes.set(title="Images", xlabel="detected", ylabel="labelled")
