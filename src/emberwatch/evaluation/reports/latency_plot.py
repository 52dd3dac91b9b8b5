"""The plot of accuracy against latency."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter


def draw_latency_plot(rows: Sequence[Mapping[str, Any]], path: Path) -> None:
    """Draw a point and its interval for each comparison row, or a dashed line if its latency is unknown."""
    figure = Figure(figsize=(10, 5.5), layout="constrained")
    axes = figure.subplots()
    for index, row in enumerate(rows):
        color, label = f"C{index}", row["name"].replace("$", r"\$") + (" (champion)" if row["champion"] else "")
        if row["latency_ms"] is None:
            axes.axhline(row["map50"], color=color, linestyle="--", label=label)
        else:
            axes.vlines(row["latency_ms"], *row["map50_interval"], color=color)
            axes.plot(row["latency_ms"], row["map50"], "os^"[index // 10 % 3], color=color, label=label)
    axes.set(xscale="log", xlabel="latency, ms a frame", ylabel="mAP50, with its 95% interval")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.5)))
    axes.grid(alpha=0.3, which="both")
    figure.legend(loc="outside right upper")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
