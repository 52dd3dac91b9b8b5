"""Training from scratch, against Ultralytics' trainer with YOLO11n: `python -m benchmarks.training DATA`."""

import argparse
import shutil
import tempfile
from pathlib import Path

import matplotlib
import numpy as np
import yaml

from benchmarks.peer import DEFAULT_PEER_DIRECTORY, run_peer
from emberwatch import CLASSES
from emberwatch.boxes import compute_sizes
from emberwatch.data.anchors import fit_anchors
from emberwatch.data.sources.reader import open_source
from emberwatch.evaluation.metrics.average_precision import compute_map50
from emberwatch.models.serialization import load_network
from emberwatch.models.variants import VARIANTS
from emberwatch.sample import Sample
from emberwatch.training.loop import train_network
from emberwatch.training.settings import TrainSettings
from emberwatch.training.torch_engine import predict_samples

SIZE, PEER_IMAGES = 320, 320
PEER_EPOCHS = 10
"""YOLO11n reaches an mAP50 of 0.35 on dfs in this many."""


def write_peer_dataset(samples: list[Sample], work_directory: Path) -> None:
    for split, part in (("train", samples), ("val", samples[:2])):
        for kind in ("images", "labels"):
            (work_directory / split / kind).mkdir(parents=True)
        for sample in part:
            shutil.copyfile(sample.image, work_directory / split / "images" / sample.image.name)
            normalized_boxes = sample.boxes / np.array([sample.width, sample.height] * 2)
            rows = np.column_stack(
                [
                    sample.labels,
                    normalized_boxes[:, :2] + compute_sizes(normalized_boxes) / 2,
                    compute_sizes(normalized_boxes),
                ]
            )
            np.savetxt(work_directory / split / "labels" / f"{sample.image.stem}.txt", rows, "%g")
    (work_directory / "data.yaml").write_text(yaml.safe_dump({"train": "train", "val": "val", "names": list(CLASSES)}))
    (work_directory / "Ultralytics").mkdir()  # without a font there, the trainer tries to download one
    shutil.copyfile(
        Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), work_directory / "Ultralytics/Arial.ttf"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that holds dfs/")
    parser.add_argument(
        "--peer", type=Path, default=DEFAULT_PEER_DIRECTORY, help="the directory of the peer's environment"
    )
    arguments = parser.parse_args()
    defaults = TrainSettings(**yaml.safe_load((Path(__file__).parents[1] / "params.yaml").read_text())["train"])
    settings = defaults.model_copy(update={"size": SIZE, "start_from": "scratch", "device": "cpu"})
    with open_source(arguments.data / "dfs") as dataset, tempfile.TemporaryDirectory() as name:
        work_directory, variant = Path(name), VARIANTS["ember"]
        samples, test = dataset.list_samples("train"), dataset.list_samples("test")
        write_peer_dataset(samples[:: len(samples) // PEER_IMAGES][:PEER_IMAGES], work_directory)
        peer_rate = run_peer("training", work_directory, arguments.peer)
        settings = settings.model_copy(update={"minutes": PEER_EPOCHS * len(samples) / peer_rate / 60 / 10})
        anchors = fit_anchors(samples, variant.anchor_count, SIZE, settings.seed)
        history = train_network(
            variant, anchors, samples, [], settings, work_directory / "weights", work_directory / "checkpoint"
        )
        own_rate = np.median([row["images_per_second"] for row in history])
        score = compute_map50(test, predict_samples(load_network(work_directory / "weights"), test))
    print(f"Images a second: {own_rate:.0f}, against {peer_rate:.1f} ({own_rate / peer_rate:.1f}×).")
    print(
        f"mAP50 on test after {settings.minutes:.1f} minutes, a tenth of the peer's {PEER_EPOCHS} epochs: {score:.3f}."
    )


if __name__ == "__main__":
    main()
