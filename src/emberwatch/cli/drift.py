"""`emberwatch drift`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from emberwatch.cli import options
from emberwatch.errors import EmberwatchError
from emberwatch.paths import get_default_state_directory

if TYPE_CHECKING:
    from emberwatch.drift.recording_comparison import DriftComparison
    from emberwatch.drift.status import DriftStatus

app = typer.Typer()


@app.command("drift")
def check_drift(
    baseline: Annotated[
        Path | None, typer.Option(help="A video or a directory of frames of the intact camera.")
    ] = None,
    current: Annotated[Path | None, typer.Option(help="A video or a directory of frames to compare with it.")] = None,
    report: Annotated[Path | None, typer.Option(help="Write an HTML report with example frames to this file.")] = None,
    collect: Annotated[
        bool, typer.Option("--collect", help="Queue the current frames that should be labelled, for `label push`.")
    ] = False,
    accept: Annotated[
        str | None, typer.Option(metavar="CAMERA", help="Learn a watched camera's current view as a baseline.")
    ] = None,
    state_directory: options.StateDirectory = None,
    model: options.Model = None,
    size: options.Size = None,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Compare two recordings of a camera for drift. Without recordings, show the status of the watched cameras."""
    state_directory = state_directory or get_default_state_directory()
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise EmberwatchError(f"--report writes a web page, so {report} must end in .html.")
    if baseline and current and accept is None:
        from emberwatch.drift.labelling_queue import LabellingQueue
        from emberwatch.drift.recording_comparison import collect_frames, compare_recordings
        from emberwatch.runtime.detector import Detector

        detector = Detector(options.resolve_model_path(model), size, threads)
        comparison = compare_recordings(baseline, current, detector)
        queue = LabellingQueue(state_directory)
        queued_count = collect_frames(current, comparison.status, detector, queue) if collect else None
        _print_comparison(comparison, str(current), queued_count, report, as_json)
    elif baseline or current or collect:
        raise EmberwatchError("A comparison takes both --baseline and --current, and no --accept.")
    elif accept is not None:
        _accept_view(state_directory, accept, as_json)
    else:
        _print_cameras(state_directory, report, as_json)


def _print_comparison(
    comparison: "DriftComparison", title: str, queued_count: int | None, report_path: Path | None, as_json: bool
) -> None:
    from emberwatch.drift.report import render_page, render_section
    from emberwatch.utils.files import write_atomically

    if report_path:
        section = render_section(title, comparison.status, comparison.examples, comparison.warnings)
        write_atomically(report_path, render_page([section]))
    if as_json:
        options.print_json(comparison.to_dict() | ({} if queued_count is None else {"collected": queued_count}))
        return
    _print_status(title, comparison.status)
    for warning in comparison.warnings:
        typer.echo(f"  Note: {warning}")
    typer.echo(f"Example frames: {report_path}" if report_path else "For example frames, add --report drift.html")
    if queued_count is not None:
        typer.echo(f"{queued_count} frame(s) queued for labelling. Next: emberwatch label push")


def _accept_view(state_directory: Path, camera: str, as_json: bool) -> None:
    from emberwatch.drift.store import request_accept

    request_accept(state_directory, camera)
    if as_json:
        options.print_json({"accepted": camera})
    else:
        typer.echo(f"{camera} will learn its current view as a baseline, unless that is blank or shows a fire.")


def _print_cameras(state_directory: Path, report_path: Path | None, as_json: bool) -> None:
    from emberwatch.drift.report import render_camera_report
    from emberwatch.drift.store import list_records
    from emberwatch.utils.files import write_atomically

    records = list_records(state_directory)
    if not records:
        raise EmberwatchError(
            f"{state_directory} has no live camera's baseline. To compare recordings, give --baseline and --current."
        )
    for record in records:
        if as_json:
            options.print_json({"camera": record.camera, "saved": record.saved_at, **record.status.to_dict()})
        else:
            _print_status(f"{record.camera}, as of {record.saved_at}", record.status)
    if report_path:
        write_atomically(report_path, render_camera_report(state_directory))
    if not as_json and any(record.status.drift for record in records):
        typer.echo("If a camera's new view is correct: emberwatch drift --accept CAMERA")


def _print_status(title: str, status: "DriftStatus") -> None:
    summary = "no drift" if status.state == "steady" else status.state
    typer.echo(f"{title}: {typer.style(summary, fg='yellow' if status.drift else 'green', bold=True)}")
    for sentence in status.format_sentences():
        typer.echo(f"  {sentence}")
