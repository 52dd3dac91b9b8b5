"""Options that several commands share."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

Model = Annotated[
    str | None,
    typer.Option(help="An ONNX file or an MLflow URI. Default: the workspace's champion, else the shipped model."),
]
Size = Annotated[int | None, typer.Option(help="The longer side that the network sees. Default: the model's own.")]
Threads = Annotated[int | None, typer.Option(help="The number of cores to use. Default: all.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON only, one object a line.")]
ClassNames = Annotated[str | None, typer.Option(help="The class names in the order of their ids, as in smoke,fire.")]

ClassMapping = Annotated[
    list[str] | None, typer.Option("--map", help="Read a class as fire, smoke or none, as in flame=fire. Repeatable.")
]

Negatives = Annotated[
    bool, typer.Option("--negatives", help="The videos, and the images without labels, show no fire and no smoke.")
]

AnnotatedClasses = Annotated[
    str | None, typer.Option(help="The classes of which every instance has a box, as in fire. Default: fire,smoke.")
]

KeepSplit = Annotated[bool, typer.Option("--keep-split", help="Keep the source's own train, val and test sets.")]
StateDirectory = Annotated[
    Path | None,
    typer.Option("--state", help="Where events and snapshots go. Default: .emberwatch in the workspace or home."),
]


def resolve_model_path(model: str | None, follow: bool = False) -> Path | None:
    """Return the file that `--model` names, downloaded if it is an MLflow URI, or None for the default.

    With `follow`, the file keeps following the URI's alias until this process ends.
    """
    if model and model.startswith(("models:/", "runs:/")):
        from emberwatch.workspace.registry_access import download_model

        return download_model(model, follow)
    return Path(model) if model else None


def print_json(record: Any) -> None:
    print(json.dumps(record, allow_nan=False), flush=True)
