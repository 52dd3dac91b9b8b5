"""What learning from marked false alarms cures and what it costs: `python -m benchmarks.loop DATA DATASETS`.

Each site is fire-free footage that no shipped model trained on. In each of five rounds, an operator marks up to four of
the earlier frames that the champion flags; the verifier head is refitted, and the gate decides without any fire image
from the site. False detections are counted on the later frames, and recall and mAP50 on the DFS test split.
"""

import argparse
import shutil
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np

from emberwatch import CLASSES, Detector
from emberwatch.adaptation.features import FeatureCache, stack_features
from emberwatch.adaptation.marks import learn_verdicts, list_base_heads
from emberwatch.adaptation.reference import load_reference
from emberwatch.boxes import FloatArray
from emberwatch.data.sources.reader import open_source
from emberwatch.data.verdicts import Verdict, VerdictFrame
from emberwatch.evaluation.inference import detect_samples
from emberwatch.evaluation.metrics.average_precision import compute_map50
from emberwatch.export.metadata import write_metadata
from emberwatch.images import decode_image, downscale_image, encode_jpeg
from emberwatch.paths import SHIPPED_MODEL, TEMPLATE_DIRECTORY, get_cache_directory
from emberwatch.registry.gate import GateEvidence, evaluate_challenger
from emberwatch.runtime.verifier import MAX_VERIFIED_BOXES, VerifierHead
from emberwatch.sample import Sample
from emberwatch.utils.files import write_atomically
from emberwatch.utils.sampling import sample_evenly
from emberwatch.workspace.config import load_config

SITES = (
    "negatives/amos-day-night",
    "negatives/dashcam-night",
    "negatives/dfire-aof",
    "negatives/forklift",
    "towers/no-fire/figlib-before-ignition",
    "videos/no-fire/fatec-corridor",
    "videos/no-fire/gmdcsa24",
    "videos/no-fire/street-mixed",
)
ROUND_COUNT, MARKS_PER_ROUND, SEED_COUNT = 5, 4, 3
FRAME_STRIDE, MAX_VIDEO_FRAMES, MAX_FRAME_SIZE = 10, 50, 1280
PASTED_FIRE_COUNT = 12
CACHE_DIRECTORY = get_cache_directory() / "benchmark-loop"
FEATURE_CACHE_PATH = CACHE_DIRECTORY / "features.sqlite"
CONFIG = load_config(TEMPLATE_DIRECTORY)


class FrameScorer:
    """Tells which frames a verifier head leaves flagged. A refit keeps the detector, so its boxes are reused."""

    def __init__(self, detector: Detector, cache: FeatureCache) -> None:
        self.detector, self.cache = detector, cache
        self._boxes: dict[Path, FloatArray] = {}
        self._features: dict[tuple[Path, int], FloatArray] = {}

    def find_accepted_box(self, head: VerifierHead | None, path: Path) -> FloatArray | None:
        if path not in self._boxes:
            self._boxes[path] = self.detector.detect(path).boxes[:MAX_VERIFIED_BOXES]
        for index, box in enumerate(self._boxes[path]):
            if head and (path, index) not in self._features:
                (self._features[path, index],) = self.cache.iterate_features(path, box[None])
            if not head or head.compute_logits(self._features[path, index]) >= head.threshold:
                return box
        return None

    def list_flagged(self, model: Detector, paths: Sequence[Path]) -> list[Path]:
        return [path for path in paths if self.find_accepted_box(get_head(model), path) is not None]

    def mark_frames(self, model: Detector, paths: Sequence[Path], rng: np.random.Generator) -> list[Verdict]:
        """Mark up to `MARKS_PER_ROUND` of the frames that `model` flags as false alarms."""
        flagged = (
            (paths[index], box)
            for index in rng.permutation(len(paths))
            if (box := self.find_accepted_box(get_head(model), paths[index])) is not None
        )
        return [make_mark(path, box) for path, box in islice(flagged, MARKS_PER_ROUND)]


@dataclass(frozen=True)
class Site:
    name: str
    earlier_frames: list[Path]
    later_frames: list[Path]


def get_head(detector: Detector) -> VerifierHead | None:
    return detector.verifier.head if detector.verifier else None


def make_mark(path: Path, box: FloatArray) -> Verdict:
    image, alarm_id = decode_image(path), f"{path.parent.name}-{path.stem}"
    frame = CACHE_DIRECTORY / "alarms" / alarm_id / "frame.jpg"
    write_atomically(frame, path.read_bytes())
    frames = [VerdictFrame(frame, 0, True)]
    return Verdict(alarm_id, "camera", "", "false", CLASSES[0], tuple(box.tolist()), image.width, image.height, frames)


def list_frames(path: Path) -> list[Path]:
    """List the images of a directory, or frames of a video, which are extracted once."""
    if path.is_dir():
        return sorted(path.iterdir())
    directory = CACHE_DIRECTORY / "frames" / f"{path.parent.name}-{path.stem}"
    if not directory.exists():
        with av.open(path) as container:
            frames = islice(container.decode(video=0), 0, FRAME_STRIDE * MAX_VIDEO_FRAMES, FRAME_STRIDE)
            images = [encode_jpeg(downscale_image(item.to_ndarray(format="rgb24"), MAX_FRAME_SIZE)) for item in frames]
        for index, image in enumerate(images):
            write_atomically(directory / f"{index:03}.jpg", image)
    return sorted(directory.iterdir())


def load_site(directory: Path) -> Site:
    """Split each recording of a site into halves. An image set is one recording, in file name order."""
    paths = [directory / "images"] if (directory / "images").is_dir() else sorted(directory.iterdir())
    site = Site(directory.name, [], [])
    for frames in map(list_frames, paths):
        site.earlier_frames.extend(frames[: len(frames) // 2])
        site.later_frames.extend(frames[len(frames) // 2 :])
    return site


def refit_and_gate(
    champion: Detector, marks: Sequence[Verdict], scorer: FrameScorer, output: Path, trust_marks: bool = False
) -> tuple[Detector, bool]:
    """Return the last challenger, and whether the gate passed it."""
    settings = CONFIG.verifier.model_copy(update={"trust_marks": trust_marks})
    for base_head in list_base_heads(champion):
        site_head = learn_verdicts(base_head, scorer.detector, marks, settings, scorer.cache)
        write_metadata(champion.path, output, verifier=site_head.to_dict())
        evidence = GateEvidence(verdicts=marks, cache_path=FEATURE_CACHE_PATH)
        if is_promoted := not evaluate_challenger(output, champion.path, evidence, CONFIG.gate).reasons:
            break
    return Detector(output, threads=1), is_promoted


def paste_fires(
    site: Site, start: Detector, scorer: FrameScorer, test: Sequence[Sample], cache: FeatureCache
) -> FloatArray:
    """Return the features of DFS fires that are blended into later frames, right over the false detections."""
    fires = sample_evenly([sample for sample in test if 0 in sample.labels], PASTED_FIRE_COUNT)
    rows = []
    for path, fire in zip(
        sample_evenly(scorer.list_flagged(start, site.later_frames), len(fires)), fires, strict=False
    ):
        image, box = decode_image(path).pixels.copy(), start.detect(path).boxes[0]
        left, top, right, bottom = fire.boxes[fire.labels == 0][0].astype(int)
        patch = decode_image(fire.image).pixels[top:bottom, left:right]
        left, top, right, bottom = box.astype(int)
        alpha = (2 * np.sqrt(np.outer(np.hanning(bottom - top), np.hanning(right - left)))).clip(0, 1)[..., None]
        region = image[top:bottom, left:right]
        region[:] = alpha * cv2.resize(patch, (right - left, bottom - top)) + (1 - alpha) * region
        rows.append(cache.extract_features(image, box))
    return stack_features(rows)


def count_accepted(head: VerifierHead | None, features: FloatArray) -> int:
    return int((head.compute_logits(features) >= head.threshold).sum()) if head else len(features)


def measure_site(
    site: Site, start: Detector, scorer: FrameScorer, test: Sequence[Sample], cache: FeatureCache, directory: Path
) -> Detector:
    """Print the site's row, with a figure for each seed, and return the last champion."""
    positives = [sample.image for sample in test if len(sample.labels)]
    pasted = paste_fires(site, start, scorer, test, cache)
    rows, champion, max_duration_s = [], start, 0.0
    for seed in range(SEED_COUNT):
        rng, champion, false_counts = np.random.default_rng(seed), start, []
        marks: dict[str, Verdict] = {}
        for index in range(ROUND_COUNT):
            if new_marks := scorer.mark_frames(champion, site.earlier_frames, rng):
                marks |= {mark.id: mark for mark in new_marks}
                start_time = time.perf_counter()
                output = directory / f"{site.name}-{seed}-{index}.onnx"
                challenger, is_promoted = refit_and_gate(champion, list(marks.values()), scorer, output)
                max_duration_s = max(max_duration_s, time.perf_counter() - start_time)
                champion = challenger if is_promoted else champion
            false_counts.append(len(scorer.list_flagged(champion, site.later_frames)))
        recall = 100 * len(scorer.list_flagged(champion, positives)) / len(positives)
        rows.append(
            (
                len(marks),
                false_counts[0],
                false_counts[-1],
                round(recall, 1),
                count_accepted(get_head(champion), pasted),
            )
        )
    cells = [site.name, f"{len(scorer.list_flagged(start, site.later_frames))} of {len(site.later_frames)}"]
    cells += ["/".join(map(str, column)) for column in zip(*rows, strict=True)]
    cells += [f"{count_accepted(load_reference().head, pasted)} of {len(pasted)}"]
    print(f"| {' | '.join(cells)} | {max_duration_s:.0f} |", flush=True)
    return champion


def measure_poisoning(videos: Sequence[Path], start: Detector, scorer: FrameScorer, directory: Path) -> None:
    """Mark real fires false, train on the marks regardless of their appearance, and count the gate's refusals."""
    for video in videos:
        frames, refusal_count = list_frames(video), 0
        for seed in range(SEED_COUNT):
            marks = scorer.mark_frames(start, frames, np.random.default_rng(seed))
            refusal_count += not refit_and_gate(start, marks, scorer, directory / "poisoned.onnx", trust_marks=True)[1]
        print(f"Poisoned marks on {video.name}: refused in {refusal_count} of {SEED_COUNT} seeds", flush=True)


def measure_fine_tuning(
    site: Site, start: Detector, scorer: FrameScorer, test: Sequence[Sample], directory: Path
) -> None:
    """Train the detector itself on the flagged earlier frames, with each safeguard against forgetting."""
    from emberwatch.models.serialization import load_network
    from emberwatch.training.loop import train_network
    from emberwatch.training.torch_engine import predict_samples

    def make_negative(path: Path) -> Sample:
        image = decode_image(path)
        return Sample(path, image.width, image.height, np.empty((0, 4), np.float32), np.empty(0, int))

    weights, thresholds = start.path.with_suffix(".safetensors"), start.info.thresholds
    flagged = scorer.list_flagged(start, site.earlier_frames)
    train = [make_negative(path) for path in sample_evenly(flagged, ROUND_COUNT * MARKS_PER_ROUND)]
    later = [make_negative(path) for path in site.later_frames]
    for distill, frozen_stages in ((False, 0), (True, 0), (True, 3)):
        changes = {"distill_start": distill, "frozen_stages": frozen_stages, "epochs": 10, "batch": 8}
        settings = CONFIG.train.model_copy(update=changes | {"start_from": str(weights)})
        output = directory / f"tuned-{distill}-{frozen_stages}.safetensors"
        anchors = np.array(start.info.anchors, np.float32).reshape(-1, 2)
        train_network(load_network(weights).variant, anchors, train, [], settings, output, output.with_suffix(".pt"))
        network = load_network(output)
        detections = predict_samples(network, test)
        flags = [len(item.filter_by_thresholds(thresholds)) > 0 for item in detections]
        recall = np.mean([flag for flag, sample in zip(flags, test, strict=True) if len(sample.labels)])
        false_count = sum(len(item.filter_by_thresholds(thresholds)) > 0 for item in predict_samples(network, later))
        print(f"{changes}: {false_count} false, recall {recall:.1%}, mAP50 {compute_map50(test, detections):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the directory that holds dfs/ and videos/")
    parser.add_argument("datasets", type=Path, help="the directory that holds negatives/, towers/ and videos/")
    parser.add_argument("--model", type=Path, default=SHIPPED_MODEL, help="the first champion")
    parser.add_argument("--fine-tune", choices=SITES, help="instead, train the detector on this site")
    options = parser.parse_args()
    start = Detector(options.model, threads=1)
    with (
        open_source(options.data / "dfs" / "test") as dataset,
        FeatureCache(FEATURE_CACHE_PATH, threads=1) as cache,
        tempfile.TemporaryDirectory() as directory,
    ):
        test, scorer = dataset.list_samples(), FrameScorer(start, cache)
        positives = [sample.image for sample in test if len(sample.labels)]
        recall, map50 = (
            len(scorer.list_flagged(start, positives)) / len(positives),
            compute_map50(test, detect_samples(start, test)),
        )
        print(f"First champion: recall {recall:.1%} of {len(positives)} images, mAP50 {map50:.3f}", flush=True)
        if options.fine_tune:
            measure_fine_tuning(load_site(options.datasets / options.fine_tune), start, scorer, test, Path(directory))
            return
        videos = sorted([*options.datasets.glob("videos/fire/*/*"), *options.data.glob("videos/fire/clip-*")])
        measure_poisoning(videos, start, scorer, Path(directory))
        print(
            "| Site | False before | Marks | After 1 | After 5 | Recall, % "
            "| Pasted fires accepted | By the shipped head | Longest round, s |"
        )
        for name in SITES:
            champion = measure_site(load_site(options.datasets / name), start, scorer, test, cache, Path(directory))
        print(f"Last champion: mAP50 {compute_map50(test, detect_samples(champion, test)):.3f}")
    shutil.rmtree(CACHE_DIRECTORY / "alarms", ignore_errors=True)


if __name__ == "__main__":
    main()
