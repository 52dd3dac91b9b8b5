"""The papers' four central comparisons, over several seeds: `python -m benchmarks.study DATA`. See docs/study.md.

Every row trains from scratch on DATA/dfs. For one seed, all rows see the same batches in the same order. Finished rows
are kept in --out, and an interrupted one resumes from its checkpoint.
"""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.paired_comparison import Estimate, compute_change, estimate_image_precision, estimate_map50
from emberwatch.boxes import FloatArray
from emberwatch.data.anchors import fit_anchors
from emberwatch.evaluation.metrics.average_precision import match_detections
from emberwatch.models.serialization import load_network
from emberwatch.models.variants import resolve_variant
from emberwatch.sample import Sample
from emberwatch.training.loop import train_network
from emberwatch.training.settings import TrainSettings
from emberwatch.training.torch_engine import predict_samples

BASELINE = "yolov5s"
CHANGES = ("rbc", "dynamic", "pruned", "stock-anchors")
WIDTH_SUFFIXES = {"quarter": "-quarter", "half": "-half", "full": ""}


class Trial(NamedTuple):
    map50: Estimate
    image_precision: Estimate
    validation_curve: FloatArray


def make_settings(size: int, epochs: int, seed: int) -> TrainSettings:
    schedule = {"size": size, "scales": (0.9, 1.1), "epochs": epochs, "minutes": None, "batch": 64, "seed": seed}
    augmentation = {"mosaic": 0, "paste": 0, "hard_negatives": 0}
    start = {"start_from": "scratch", "distill_start": False, "frozen_stages": 0, "teacher": None}
    return TrainSettings(**schedule, **augmentation, **start, learning_rate=None, device="auto")


def run_trial(name: str, splits: Mapping[str, Sequence[Sample]], settings: TrainSettings, directory: Path) -> Trial:
    """Train one variant with one seed, unless `directory` holds its weights, and score it on the test split."""
    curve_path = directory / f"{name}-{settings.size}px-{settings.epochs}epochs-seed{settings.seed}.npz"
    weights = curve_path.with_suffix(".safetensors")
    if not curve_path.exists():
        variant = resolve_variant(name)
        if variant.anchors == "stock":
            anchors = np.array(variant.get_stock_anchors(settings.size))
        else:
            anchors = fit_anchors(splits["train"], variant.anchor_count, settings.size, settings.seed)
        checkpoint = weights.with_suffix(".checkpoint")
        history = train_network(variant, anchors, splits["train"], splits["val"], settings, weights, checkpoint)
        np.savez(curve_path, validation=[row["val_map50"] for row in history if "val_map50" in row])
    matches = match_detections(splits["test"], predict_samples(load_network(weights), splits["test"]))
    return Trial(estimate_map50(matches), estimate_image_precision(matches), np.load(curve_path)["validation"])


def format_metric(estimates: Sequence[Estimate], references: Sequence[Estimate]) -> str:
    """Return two table cells: the value of each seed, and the change from `references`."""
    values = ", ".join(f"{estimate.value:.3f}" for estimate in estimates)
    return f"{values} | {'' if estimates is references else compute_change(estimates, references).format_points()}"


def print_comparison(trials: Mapping[str, Sequence[Trial]]) -> None:
    """Print each variant's changes from the first one, in points, with their 95% intervals."""
    print("| Variant | mAP50 | Change | Image precision | Change | Validation, by quarter |\n" + "|---" * 6 + "|")
    columns = {name: tuple(zip(*variant_trials, strict=True)) for name, variant_trials in trials.items()}
    baseline_map50, baseline_precision, _ = next(iter(columns.values()))
    for name, (map50, precision, curves) in columns.items():
        metrics = f"{format_metric(map50, baseline_map50)} | {format_metric(precision, baseline_precision)}"
        print(f"| `{name}` | {metrics} | {', '.join(f'{score:.3f}' for score in np.mean(curves, axis=0))} |")


def main() -> None:
    from emberwatch.data.sources.reader import open_source

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the directory that holds dfs/")
    parser.add_argument("--out", type=Path, default=Path("build/study"))
    parser.add_argument("--changes", nargs="+", default=CHANGES, help=f"suffixes of {BASELINE}'s variants")
    parser.add_argument("--width", choices=WIDTH_SUFFIXES, default="quarter")
    parser.add_argument("--size", type=int, default=128)
    parser.add_argument("--epochs", type=int, default=28)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    names = [BASELINE, *(f"{BASELINE}-{change}" for change in options.changes)]
    all_settings = [make_settings(options.size, options.epochs, seed) for seed in options.seeds]
    with open_source(options.data / "dfs") as dataset:
        splits = {split: dataset.list_samples(split) for split in ("train", "val", "test")}
        suffix = WIDTH_SUFFIXES[options.width]
        trials = {
            name: [run_trial(name + suffix, splits, settings, options.out) for settings in all_settings]
            for name in names
        }
    print_comparison(trials)


if __name__ == "__main__":
    main()
