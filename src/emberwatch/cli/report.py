"""`emberwatch report`."""

from typing import TYPE_CHECKING, Annotated

import typer

from emberwatch.cli import options
from emberwatch.cli.events import open_store

if TYPE_CHECKING:
    from emberwatch.events.site_report import ReportRow

app = typer.Typer()

HEADINGS = ("Camera", "Hours", "Uptime", "Real", "False", "Unreviewed", "Missed", "False per camera-day (95%)")


@app.command("report")
def show_report(
    days: Annotated[int, typer.Option(help="How many UTC days to cover, including today.")] = 30,
    state: options.StateDirectory = None,
    as_json: options.Json = False,
) -> None:
    """Show each camera's hours watched, uptime, alarms by verdict, and false alarms per day."""
    from emberwatch.events.site_report import build_site_report

    with open_store(state) as store:
        report = build_site_report(store, days)
    if as_json:
        options.print_json(report)
        return
    total = report["total"]
    table = [HEADINGS, *map(_format_row, [*report["cameras"], total])]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    typer.echo(f"From {report['since'][:10]} to {report['until'][:16].replace('T', ' ')} UTC")
    for name, *cells in table:
        typer.echo("  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]))
    if total["unreviewed"] and total["max_false_per_day"] is not None:
        typer.echo(
            f"{total['unreviewed']} alarm(s) have no verdict. If all are false, the site's rate may be up to "
            f"{_format_rate(total['max_false_per_day'])} per camera-day."
        )


def _format_row(row: "ReportRow") -> tuple[str, ...]:
    rate = "-"
    if row["false_per_day"] is not None and row["false_per_day_interval"]:
        low, high = map(_format_rate, row["false_per_day_interval"])
        rate = f"{_format_rate(row['false_per_day'])} ({low} to {high})"
    uptime = "-" if row["uptime"] is None else f"{row['uptime']:.1%}"
    counts = (row["real"], row["false"], row["unreviewed"], row["missed"])
    return (row["camera"] or "All cameras", f"{row['hours_watched']:.1f}", uptime, *map(str, counts), rate)


def _format_rate(rate: float) -> str:
    return f"{rate:.0f}" if rate >= 100 else f"{rate:.3g}"
