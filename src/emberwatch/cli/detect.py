"""`emberwatch detect`."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from emberwatch import CLASSES
from emberwatch.cli import options
from emberwatch.errors import EmberwatchError

if TYPE_CHECKING:
    from emberwatch.runtime.batch_detection import FrameResult

app = typer.Typer()


@app.command("detect")
def detect_files(
    sources: Annotated[list[str], typer.Argument(metavar="SOURCE...", help="Images, videos and directories of them.")],
    min_confidence: Annotated[
        float | None,
        typer.Option("--conf", min=0, max=1, help="The lowest score to report. Default: the calibrated thresholds."),
    ] = None,
    output_directory: Annotated[
        Path | None, typer.Option("--out", help="A directory for copies with the boxes drawn in.")
    ] = None,
    verify: Annotated[
        bool, typer.Option("--verify", help="Report only the boxes that the verifier accepts. Slower.")
    ] = False,
    no_tiles: Annotated[
        bool, typer.Option("--no-tiles", help="Do not search large images for small fires in tiles. Faster.")
    ] = False,
    model: options.Model = None,
    size: options.Size = None,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Find fire and smoke in images and videos."""
    from emberwatch.runtime.batch_detection import DetectionOptions, choose_engine, detect_in_files
    from emberwatch.runtime.detector import Detector
    from emberwatch.utils.processes import get_worker_count

    errors: list[EmberwatchError] = []
    files = _list_files(sources, output_directory, errors)
    if files:
        worker_count = get_worker_count(threads)
        engine = choose_engine(files)
        detector = Detector(options.resolve_model_path(model), size, 1, engine)  # one thread: a frame for each core
        detection_options = DetectionOptions(min_confidence, verify, not no_tiles, annotate=bool(output_directory))
        results = _filter_errors(detect_in_files(files, detector, worker_count, detection_options), errors)
        if output_directory:
            results = _write_copies(results, output_directory, files)
        if as_json:
            for result in results:
                options.print_json(result.to_dict())
        else:
            _print_summary(results, output_directory)
    raise typer.Exit(1 if errors else 0)


def _list_files(sources: list[str], output_directory: Path | None, errors: list[EmberwatchError]) -> dict[Path, Path]:
    """Exclude the copies that an earlier run wrote to an `output_directory` inside a source directory."""
    from emberwatch.runtime.batch_detection import list_source_files

    files: dict[Path, Path] = {}
    for source in sources:
        try:
            source_files = list_source_files(source)
        except (EmberwatchError, OSError) as error:
            _report_error(EmberwatchError(error), errors)
            continue
        if output_directory and Path(source).resolve() in output_directory.resolve().parents:
            excluded = output_directory.resolve().relative_to(Path(source).resolve())
            originals = {file: path for file, path in source_files.items() if not path.is_relative_to(excluded)}
            source_files = originals or source_files
        files |= source_files
    return files


def _report_error(error: EmberwatchError, errors: list[EmberwatchError]) -> None:
    """Skip a repeat of the last error: every frame of a video may fail for one reason."""
    if not errors or str(errors[-1]) != str(error):
        errors.append(error)
        print(f"Error: {error}", file=sys.stderr)


def _filter_errors(
    results: "Iterable[FrameResult | EmberwatchError]", errors: list[EmberwatchError]
) -> "Iterator[FrameResult]":
    for result in results:
        if isinstance(result, EmberwatchError):
            _report_error(result, errors)
        else:
            yield result


def _write_copies(
    results: "Iterable[FrameResult]", output_directory: Path, files: dict[Path, Path]
) -> "Iterator[FrameResult]":
    from emberwatch.runtime.annotated_writer import AnnotatedMediaWriter

    with closing(AnnotatedMediaWriter(output_directory, files)) as writer:
        for result in results:
            writer.write_result(result)
            yield result


def _print_summary(results: "Iterable[FrameResult]", output_directory: Path | None) -> None:
    file_count = flagged_count = 0
    for file, file_results in groupby(results, key=lambda result: result.file):
        summarize_results = _summarize_image if file.is_still else _summarize_video
        summary = summarize_results(file_results)
        file_count += 1
        flagged_count += bool(summary)
        text = typer.style(summary, fg="red", bold=True) if summary else "nothing"
        typer.echo(f"{typer.format_filename(file.path)}: {text}")
    if file_count:
        hint = "To see the boxes, add --out DIRECTORY."
        if output_directory:
            hint = f"The annotated copies are in {output_directory}."
        typer.echo(f"\nFire or smoke in {flagged_count} of {file_count} files. {hint}")


def _summarize_image(results: "Iterable[FrameResult]") -> str:
    return ", ".join(
        f"{detection['label']} {detection['score']:.2f} at {[round(edge) for edge in detection['box']]}"
        for result in results
        for detection in result.detections.to_dict()["detections"]
    )


def _summarize_video(results: "Iterable[FrameResult]") -> str:
    frame_counts: Counter[str] = Counter()
    first_times_s: dict[str, float] = {}
    total_count = 0
    is_hidden = not sys.stderr.isatty()
    with typer.progressbar(results, label="Frames", show_pos=True, file=sys.stderr, hidden=is_hidden) as progress_bar:
        for result in progress_bar:
            total_count += 1
            for name in {CLASSES[label] for label in result.detections.labels}:
                frame_counts[name] += 1
                first_times_s.setdefault(name, result.time_s)
    return ", ".join(
        f"{name} in {frame_counts[name]} of {total_count} frames from {first_times_s[name]:.1f} s"
        for name in sorted(frame_counts)
    )
