"""`emberwatch data add` and `emberwatch data show`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from emberwatch.cli.options import AnnotatedClasses, ClassMapping, ClassNames, Json, KeepSplit, Negatives, print_json
from emberwatch.errors import EmberwatchError

if TYPE_CHECKING:
    from rich.console import Console

    from emberwatch.data.preview import Preview
    from emberwatch.data.settings import SplitSettings
    from emberwatch.data.sources.dataset import SourceDataset

app, commands = typer.Typer(), typer.Typer(help="Inspect labelled images, and add them.", no_args_is_help=True)
app.add_typer(commands, name="data")

SourcePaths = Annotated[
    list[Path],
    typer.Argument(metavar="PATH...", help="Directories or zip archives of labelled images; with --negatives, videos."),
]
Weight = Annotated[float | None, typer.Option("--weight", help="How often an epoch draws each image. Default: 1.")]
SingleSplit = Annotated[
    str | None, typer.Option("--split", metavar="train|val|test", help="Put all images of the source in this split.")
]


@commands.command("add")
def add_sources(
    paths: SourcePaths,
    names: ClassNames = None,
    mapping: ClassMapping = None,
    negatives: Negatives = False,
    keep_split: KeepSplit = False,
    annotated: AnnotatedClasses = None,
    weight: Weight = None,
    split: SingleSplit = None,
    as_json: Json = False,
) -> None:
    """Copy labelled images into the workspace's data/, and record the new version. The source is not changed."""
    from emberwatch.data.settings import parse_options
    from emberwatch.workspace.data_import import add_data
    from emberwatch.workspace.layout import require_workspace

    options = parse_options(names, mapping, negatives, keep_split, annotated, weight, split)
    workspace, console = require_workspace(), _create_console(stderr=as_json)
    for path in paths:
        try:
            with _create_console(stderr=True).status("Reading and copying"):
                (result,) = add_data(workspace, [path], options)
        except OSError as error:
            raise EmberwatchError(
                f"The new data version cannot be recorded in {workspace}: {error}. Fix that, and repeat the command."
            ) from error
        directory = result.directory.relative_to(workspace).as_posix()
        counts = {"new": result.new, "relabelled": result.relabelled, "known": result.known}
        _print_dataset(result.dataset, console, list_all=as_json)
        if as_json:
            print_json({"source": str(path), "folder": directory if result.changed else None, **counts})
        elif result.changed:
            console.print(f"  Now in {directory}: {_format_counts(counts)}.")
        else:
            console.print("  The workspace has all of this already.")
    if not as_json:
        console.print("Next: emberwatch run")


@commands.command("show")
def show_sources(
    paths: SourcePaths,
    names: ClassNames = None,
    mapping: ClassMapping = None,
    negatives: Negatives = False,
    keep_split: KeepSplit = False,
    annotated: AnnotatedClasses = None,
    weight: Weight = None,
    split: SingleSplit = None,
    report_path: Annotated[
        Path | None, typer.Option("--page", help="Also write an HTML report with sample images and their boxes.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show what the pipeline would read, and how a new workspace would split it. Nothing is added."""
    from emberwatch.data.preview import open_preview
    from emberwatch.data.settings import parse_options

    options = parse_options(names, mapping, negatives, keep_split, annotated, weight, split)
    console = _create_console(stderr=as_json)
    with open_preview(paths, options, _load_default_split_settings()) as preview:
        for dataset in preview.datasets:
            _print_dataset(dataset, console, list_all=as_json)
        for warning in preview.warnings:
            console.print(f"Warning: {warning}")
        if report_path:
            preview.write_html_report(report_path)
            console.print(f"Report: {report_path}")
        if as_json:
            for record in preview.iterate_records():
                print_json(record)
        else:
            _print_splits(preview, console)
            console.print("Next, in a workspace: the same command with `add` in place of `show`")


def _load_default_split_settings() -> "SplitSettings":
    """Read the packaged defaults without the pipeline's dependencies."""
    import yaml

    from emberwatch.data.settings import SplitSettings
    from emberwatch.paths import TEMPLATE_DIRECTORY
    from emberwatch.workspace.layout import PARAMS

    return SplitSettings(**yaml.safe_load((TEMPLATE_DIRECTORY / PARAMS).read_bytes())["split"])


def _create_console(stderr: bool) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def _format_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def _print_dataset(dataset: "SourceDataset", console: "Console", list_all: bool) -> None:
    from emberwatch.data.manifest import count_classes
    from emberwatch.data.sources.dataset import MAX_LISTED_ITEMS, format_list

    lines = [f"{dataset.source}: {_format_counts(count_classes(dataset.entries)).replace('_', ' ')}"]
    if dataset.dropped_boxes:
        lines.append(f"  Boxes dropped: {_format_counts(dict(dataset.dropped_boxes.most_common()))}")
    sections = [
        ("Unlabelled, and not trained on", dataset.unlabelled),
        ("Set aside", list(map(str, dataset.issues))),
        ("Not read", list(map(str, dataset.skipped))),
    ]
    for title, items in sections:
        if items:
            lines.append(f"  {title}: {len(items):,}")
            lines.append(format_list((f"  {item}" for item in items), sys.maxsize if list_all else MAX_LISTED_ITEMS))
    lines += [f"  Warning: {warning}" for warning in dataset.list_warnings("The source")]
    console.print("\n".join(lines))


def _print_splits(preview: "Preview", console: "Console") -> None:
    from rich import box
    from rich.table import Column, Table

    from emberwatch.data.manifest import count_splits

    counts = count_splits(preview.entries)
    columns = [Column(name.replace("_", " "), justify="right") for name in counts["train"]]
    table = Table("split", *columns, box=box.SIMPLE)
    for split, row in counts.items():
        table.add_row(split, *(f"{count:,}" for count in row.values()))
    console.print(table)
    largest_size = max(map(len, preview.groups))
    console.print(
        f"{len(preview.entries):,} distinct images in {len(preview.groups):,} scenes; the largest has {largest_size:,}."
    )
    if not all(row["images"] for row in counts.values()):
        console.print("An empty split is scored on the one above it, so its scores are too high. Add other scenes.")
