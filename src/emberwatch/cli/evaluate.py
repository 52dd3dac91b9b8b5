"""`emberwatch evaluate`: score a model, or any detector's predictions, against labels."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from emberwatch import CLASSES
from emberwatch.cli.options import (
    AnnotatedClasses,
    ClassMapping,
    ClassNames,
    Json,
    Model,
    Negatives,
    Size,
    Threads,
    print_json,
    resolve_model_path,
)
from emberwatch.errors import EmberwatchError

if TYPE_CHECKING:
    from emberwatch.data.sources.dataset import SourceDataset
    from emberwatch.runtime.detections import Detections
    from emberwatch.runtime.detector import Detector
    from emberwatch.sample import Sample

app = typer.Typer()
Split = Literal["train", "val", "test", "all"]
MAX_PRINTED_ISSUES = 5


@app.command("evaluate")
def evaluate_model(
    path: Annotated[Path, typer.Argument(help="Labelled images, or a directory with fire/ and no-fire/ clips.")],
    model: Model = None,
    predictions: Annotated[Path | None, typer.Option(help="A COCO predictions file, in place of a model.")] = None,
    annotations: Annotated[Path | None, typer.Option(help="The COCO file that defines the predictions' ids.")] = None,
    category: Annotated[list[str] | None, typer.Option(help="A category id of the predictions: 1=fire.")] = None,
    split: Annotated[Split | None, typer.Option(help="Default: the dataset's test split, if any, else all.")] = None,
    conf: Annotated[float | None, typer.Option(min=0.001, max=1, help="Default: the model's thresholds.")] = None,
    weather: Annotated[bool, typer.Option("--weather", help="Also in simulated rain, fog and low light.")] = False,
    cameras: Annotated[Path | None, typer.Option(help="For clips: a cameras.yaml with masks and the rule.")] = None,
    output_directory: Annotated[
        Path | None, typer.Option("--out", help="Write plots and the worst errors here.")
    ] = None,
    log_as: Annotated[str | None, typer.Option(help="Log the result to MLflow by this name, for `compare`.")] = None,
    size: Size = None,
    threads: Threads = None,
    names: ClassNames = None,
    mapping: ClassMapping = None,
    negatives: Negatives = False,
    annotated: AnnotatedClasses = None,
    json: Json = False,
) -> None:
    """Score a model or a COCO predictions file on labelled images, or a model's alarms on clips."""
    from emberwatch.cli.tables import print_evaluation
    from emberwatch.data.settings import parse_options
    from emberwatch.data.sources.reader import open_source
    from emberwatch.evaluation.calibration import DEFAULT_THRESHOLD
    from emberwatch.evaluation.clips import is_clip_directory
    from emberwatch.evaluation.evaluator import evaluate_detections
    from emberwatch.runtime.detector import Detector
    from emberwatch.utils.urls import redact_credentials

    if not path.exists():
        raise EmberwatchError(f"{redact_credentials(str(path))} does not exist. Give a local file or directory.")
    if predictions:
        _reject_options("with --predictions, which replaces a model", model=model, size=size, weather=weather)
    else:
        _reject_options("without --predictions", annotations=annotations, category=category)
    if is_clip_directory(path):
        _reject_options("on clips", predictions=predictions, split=split, conf=conf, weather=weather, log_as=log_as)
        _evaluate_clips(path, Detector(resolve_model_path(model), size, threads), cameras, output_directory, json)
        return
    _reject_options("on labelled images", cameras=cameras)
    if log_as:
        from emberwatch.registry.run_logging import log_results
        from emberwatch.workspace.registry_access import open_registry

        registry = open_registry()
    detector = None if predictions else Detector(resolve_model_path(model), size, threads)
    thresholds = (
        detector.info.thresholds if detector and not conf else dict.fromkeys(CLASSES, conf or DEFAULT_THRESHOLD)
    )
    options = parse_options(names, mapping, negatives, keep_split=False, annotated=annotated)
    with open_source(path, options, only_split=None if split == "all" else split or "test") as dataset:
        samples = _select_samples(dataset, split)
        if detector:
            detections = _run_detector(detector, samples)
        elif predictions:
            detections = _load_predictions(predictions, dataset, samples, annotations, category)
        result = evaluate_detections(samples, detections, thresholds, detector, weather)
        if output_directory:
            from emberwatch.evaluation.reports.writer import write_report

            write_report(samples, detections, thresholds, output_directory)
            _print_notice(f"Curves and images are in {output_directory}.")
        if log_as:
            log_results(registry, log_as, dict(zip(samples, detections, strict=True)), thresholds, result.costs)
            _print_notice("Logged. See it beside other runs with `emberwatch compare`.")
    if json:
        print_json(result.to_dict())
    else:
        print_evaluation(result)


def _select_samples(dataset: "SourceDataset", split: Split | None) -> "list[Sample]":
    from emberwatch.data.sources.dataset import format_list

    splits = {entry.split for entry in dataset.entries}
    if not split and "test" in splits:
        split = "test"
        _print_notice(f"Scoring the test split of {dataset.source}. Choose another with --split.")
    samples = dataset.list_samples(None if split == "all" else split)
    if not samples:
        raise EmberwatchError(f"{dataset.source} has no {split} split. Pass --split all.")
    if dataset.issues:
        _print_notice(f"Skipped:\n{format_list(dataset.issues, MAX_PRINTED_ISSUES)}")
    if count := len(dataset.unlabelled):
        _print_notice(f"{count} images have no labels and are left out. If they show no fire: --negatives.")
    return samples


def _run_detector(detector: "Detector", samples: "list[Sample]") -> "list[Detections]":
    from rich.console import Console
    from rich.progress import track

    from emberwatch.evaluation.inference import detect_samples
    from emberwatch.evaluation.training_digests import find_held_out_samples

    if count := len(samples) - find_held_out_samples(samples, detector.path).sum():
        _print_notice(f"The model trained on {count} of these {len(samples)} images, so its scores are too high.")
    progress = track(
        samples, "Detecting", console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    )
    return detect_samples(detector, progress)


def _load_predictions(
    path: Path, dataset: "SourceDataset", samples: "list[Sample]", annotations: Path | None, pairs: list[str] | None
) -> "list[Detections]":
    from emberwatch.evaluation.coco_predictions import read_predictions

    categories = {}
    for pair in (pair for text in pairs or () for pair in text.split(",")):
        key, _, name = (part.strip() for part in pair.partition("="))
        if name.lower() not in CLASSES:
            raise EmberwatchError(f"--category {pair} is not valid. Write ID=fire or ID=smoke.")
        categories[key] = name
    detections, unmatched_count = read_predictions(path, dataset, samples, annotations, categories)
    if unmatched_count:
        _print_notice(f"{unmatched_count} images in {path} are not among the {len(samples)} that are scored.")
    return detections


def _evaluate_clips(
    path: Path, detector: "Detector", cameras: Path | None, output_directory: Path | None, json: bool
) -> None:
    from emberwatch.cameras.settings_loader import load_cameras_config
    from emberwatch.evaluation.clip_report import plot_tradeoff, print_clips
    from emberwatch.evaluation.clips import evaluate_clips

    config = load_cameras_config(cameras) if cameras else None
    report = evaluate_clips(path, detector, config, with_tradeoff=bool(output_directory))
    if json:
        print_json(report)
    else:
        print_clips(report)
    if output_directory:
        output_directory.mkdir(parents=True, exist_ok=True)
        plot_tradeoff(report["tradeoff"], output_directory / "alarm-tradeoff.png")
        _print_notice(f"False alarms against time to alarm: {output_directory / 'alarm-tradeoff.png'}")
    raise typer.Exit(1 if report["unread"] else 0)


def _reject_options(context: str, **options: object) -> None:
    for name, value in options.items():
        if value:
            raise EmberwatchError(f"--{name.replace('_', '-')} has no meaning {context}. Leave it out.")


def _print_notice(text: str) -> None:
    print(text, file=sys.stderr)
