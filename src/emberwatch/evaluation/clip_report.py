"""Presents the result of `evaluate_clips`: a table in the terminal, and a plot of the trade-off."""

import itertools
from pathlib import Path

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from emberwatch.evaluation.clips import ClipReport, TradeoffPoint


def print_clips(report: ClipReport) -> None:
    table = Table(Column("Clip", overflow="fold"), "Seconds", "Alarms", "False", "Time to alarm, s", "Frames/s")
    for clip in report["clips"]:
        delay = _format_value(clip["time_to_alarm_s"], ".2f", "[red]missed[/]" if clip["fire"] else "")
        counts = str(clip["alarms"]), str(clip["false_alarms"])
        table.add_row(
            Text(clip["clip"]), f"{clip['duration_s']:.1f}", *counts, delay, f"{clip['frames_per_second']:.0f}"
        )
    console = Console(highlight=False)
    console.print(table)
    console.print(f"Recall: {_format_value(report['recall'], '.0%')}")
    console.print(f"Median time to alarm, s: {_format_value(report['median_time_to_alarm_s'], '.2f')}")
    rate = _format_value(report["false_alarms_per_hour"], ".1f")
    console.print(f"False alarms per hour: {rate}, over {report['quiet_hours'] * 60:.1f} minutes without fire")
    if interval := report["false_alarms_per_hour_interval"]:
        console.print(f"95% interval: {24 * interval[0]:,.1f} to {24 * interval[1]:,.1f} per camera-day")
    for error in report["unread"]:
        console.print(Text(f"Left out: {error}", "red"))


def plot_tradeoff(points: list[TradeoffPoint], path: Path) -> None:
    """Plot false alarms against time to alarm: a line for each `hold_s`, a point for each threshold factor."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    for hold_s, group in itertools.groupby(sorted(points, key=_get_hold_s), _get_hold_s):
        positions: dict[tuple[float, float], list[str]] = {}
        for point in group:
            delay_s, rate, recall = point["median_time_to_alarm_s"], point["false_alarms_per_hour"], point["recall"]
            if delay_s is not None and rate is not None and recall is not None:
                label = f"x{point['threshold_factor']:g}" + (f" (recall {recall:.0%})" if recall < 1 else "")
                positions.setdefault((delay_s, rate), []).append(label)
        for position, labels in positions.items():
            axes.annotate(", ".join(labels), position, (3, 5), textcoords="offset points", fontsize=7, rotation=60)
        axes.plot([x for x, _ in positions], [y for _, y in positions], "o-", label=f"hold_s {hold_s:g}")
    if points[0]["recall"] is None or points[0]["false_alarms_per_hour"] is None:
        axes.text(0.5, 0.5, "This plot needs clips with and without fire.", ha="center", transform=axes.transAxes)
    axes.set(xlabel="Median time to alarm, s", ylabel="False alarms per hour")
    axes.set_title("Each point is a multiple of the thresholds")
    axes.margins(0.15)
    axes.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)


def _get_hold_s(point: TradeoffPoint) -> float:
    return point["hold_s"]


def _format_value(value: float | None, format_spec: str, absent: str = "none to measure") -> str:
    return absent if value is None else format(value, format_spec)
