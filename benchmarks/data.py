"""Leakage of the split, detection of copies, and the CPU time and memory of the data stages.

python benchmarks/data.py DATA [--only leakage|copies|speed] [--scale 10]
"""

import argparse
import json
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from emberwatch.data.fingerprints import compute_fingerprints, match_fingerprints
from emberwatch.data.importer import add_source
from emberwatch.data.ingest import ingest_sources
from emberwatch.data.manifest import stack_thumbnails
from emberwatch.data.preview import open_preview
from emberwatch.data.settings import SourceOptions, SplitSettings, ValidateSettings
from emberwatch.data.sources.image_metadata import METADATA_CACHE_FILE, read_image_metadata
from emberwatch.data.splitting.copy_detection import find_copies
from emberwatch.data.splitting.similarity import ImageDescriptors
from emberwatch.data.splitting.splitter import split_dataset
from emberwatch.images import ImageArray
from emberwatch.media.recordings import open_recording, sample_frames

SEEDS = range(3)
VALIDATE_SETTINGS = ValidateSettings(max_set_aside=0.05)
COPY_COUNT = 200
RNG = np.random.default_rng(0)


def compute_leakage(clips: Sequence[str | None], splits: Sequence[str]) -> float:
    """Return the fraction of held-out frames whose clip is also in training. Frames without a clip are ignored."""
    pairs = list(zip(clips, splits, strict=True))
    training_clips = {clip for clip, split in pairs if split == "train"}
    is_leaked = [clip in training_clips for clip, split in pairs if split in ("val", "test") and clip]
    return float(np.mean(is_leaked)) if is_leaked else 0.0


def report_leakage(title: str, directory: Path, clips_by_name: dict[str, str | None]) -> None:
    leakages, random_leakages = [], []
    for seed in SEEDS:
        settings = SplitSettings(val=0.1, test=0.1, seed=seed)
        with open_preview([directory], SourceOptions(negatives=True), settings) as preview:
            clips = [clips_by_name[Path(record["image"]).name] for record in preview.iterate_records()]
            leakages.append(compute_leakage(clips, [record["split"] for record in preview.iterate_records()]))
        random_splits = RNG.choice(["train", "val", "test"], len(clips), p=settings.fractions).tolist()
        random_leakages.append(compute_leakage(clips, random_splits))
    print(
        f"{title}: {len(clips)} frames, {len(set(clips) - {None})} clips; leaked {np.mean(leakages):.1%} "
        f"(worst seed {max(leakages):.1%}), at random {np.mean(random_leakages):.1%}"
    )


def report_renamed_leakage(title: str, frames: Iterator[tuple[str | None, ImageArray]], scratch: Path) -> None:
    directory, clips_by_name = Path(tempfile.mkdtemp(dir=scratch)), {}
    for clip, bgr in frames:
        name = f"{RNG.bytes(8).hex()}.jpg"
        clips_by_name[name] = clip
        cv2.imwrite(str(directory / name), bgr)
    report_leakage(title, directory, clips_by_name)


def iterate_recorded_frames(data: Path) -> Iterator[tuple[str, ImageArray]]:
    for video in sorted(data.glob("videos/*/*.mp4")):
        for frame in sample_frames(video, open_recording(video, 640).duration_s / 25):
            yield video.name, cv2.cvtColor(frame.decode_full_size(), cv2.COLOR_RGB2BGR)
    for path in sorted(data.glob("lookout/*/*.jp*g"))[::3]:
        yield path.parent.name, cv2.imread(str(path))


def iterate_panned_frames(data: Path) -> Iterator[tuple[str, ImageArray]]:
    """Yield a clip for each of 100 photographs, whose view pans, zooms and dims over 12 frames."""
    for path in RNG.permutation(sorted(data.glob("dfs/test/images/*")))[:100]:
        photo, (start, end) = cv2.imread(str(path)), RNG.uniform((0, 0, 260, 0.8), (96, 96, 320, 1.1), (2, 4))
        for left, top, side, gain in np.linspace(start, end, 12):
            view = cv2.resize(photo[int(top) : int(top + side), int(left) : int(left + side)], (320, 240))
            yield path.name, cv2.convertScaleAbs(view, alpha=gain)


def measure_leakage(data: Path, scratch: Path) -> None:
    report_renamed_leakage("Recorded clips, random names", iterate_recorded_frames(data), scratch)
    report_renamed_leakage("Panned photographs, random names", iterate_panned_frames(data), scratch)
    paths = sorted(data.glob("cctv/*/images/*"))
    videos = {path.name: match[1] if (match := re.match(r"(.+)_mp4-", path.name)) else None for path in paths}
    report_leakage("cctv, frames that name their video", data / "cctv", videos)
    print(f"cctv, its own split: leaked {compute_leakage(list(videos.values()), [p.parts[-3] for p in paths]):.1%}")
    report_renamed_leakage("cctv, random names", ((videos[p.name], cv2.imread(str(p))) for p in paths), scratch)


def write_copy(original: Path, path: Path, side_range: tuple[float, float]) -> Path:
    """Write a resized, recompressed crop of `original`, whose sides are in `side_range`. Half are mirrored."""
    image = cv2.imread(str(original))
    size = np.array(image.shape[:2])
    crop_size = (size * RNG.uniform(*side_range, 2)).astype(int)
    top, left = RNG.integers(0, size - crop_size + 1)
    crop = image[top : top + crop_size[0], left : left + crop_size[1]][:, :: RNG.choice([1, -1])]
    cv2.imwrite(str(path), cv2.resize(crop, (320, 320), interpolation=cv2.INTER_AREA), [cv2.IMWRITE_JPEG_QUALITY, 60])
    return path


def measure_copy_detection(data: Path, scratch: Path, split: str) -> None:
    """Search all of DFS for copies of images of `split`. The CCTV set gives the unrelated images."""
    references, originals = sorted(data.glob("dfs/*/images/*")), sorted(data.glob(f"dfs/{split}/images/*"))
    queries = {"unrelated": sorted(data.glob("cctv/*/images/*"))}
    for low, high in [(1, 1), (0.8, 1), (0.6, 0.8)]:
        queries[f"sides {low:.0%} to {high:.0%}"] = [
            write_copy(original, scratch / f"{low}-{original.stem}.jpg", (low, high))
            for original in RNG.permutation(originals)[:COPY_COUNT]
        ]
    paths = references + [path for group in queries.values() for path in group]
    descriptors = ImageDescriptors(stack_thumbnails(read_image_metadata(list(map(str, paths)), None)))
    is_copy = find_copies(descriptors, np.arange(len(references), len(paths)), np.arange(len(references)))
    is_match = match_fingerprints(compute_fingerprints(paths[len(references) :]), compute_fingerprints(references))
    start = 0
    for title, group in queries.items():
        rows, start = slice(start, start + len(group)), start + len(group)
        print(f"{title}: of {len(group)}, {is_copy[rows].sum()} dropped, {is_match[rows].sum()} match a fingerprint")


def write_mosaics(data: Path, directory: Path, count: int) -> None:
    """Write distinct images of the size of DFS's: four of its images each, with the labels of the first."""
    paths = sorted(data.glob("dfs/*/images/*"))[::6]
    tiles = [cv2.imread(str(path), cv2.IMREAD_REDUCED_COLOR_2) for path in paths]
    labels = [(path.parents[1] / "labels" / f"{path.stem}.txt").read_bytes() for path in paths]
    directory.mkdir()
    shutil.copyfile(data / "dfs" / "data.yaml", directory / "data.yaml")
    for number in range(count):
        indices = RNG.integers(len(tiles), size=(2, 2))
        mosaic = np.vstack([np.hstack([tiles[index] for index in row]) for row in indices])
        cv2.imwrite(str(directory / f"{number}.jpg"), mosaic, [cv2.IMWRITE_JPEG_QUALITY, 65])
        (directory / f"{number}.txt").write_bytes(labels[indices[0, 0]])


def run_stages(workspace: Path, source: Path) -> None:
    """Add `source` and run the data stages. This runs in its own process, so that the peak memory is its own."""
    from emberwatch.data.validation import validate_dataset

    data, cache, manifest = workspace / "data", workspace / METADATA_CACHE_FILE, workspace / "manifest"
    split_settings = SplitSettings(val=0.1, test=0.1, seed=0)
    steps = {
        "add": lambda: add_source(source, data, SourceOptions(), VALIDATE_SETTINGS, cache),
        "ingest": lambda: ingest_sources(data, manifest, cache),
        "validate": lambda: validate_dataset(manifest, VALIDATE_SETTINGS, workspace / "docs"),
        "split": lambda: split_dataset(manifest, split_settings, workspace / "record.json", workspace / "splits"),
    }
    figures = {}
    for name, run_step in steps.items():
        start = time.process_time()
        result = run_step()
        figures[f"{name}_s"] = time.process_time() - start
    figures["total_s"] = sum(figures.values())
    figures["images"] = result["dropped"] + sum(result[split]["images"] for split in ("train", "val", "test"))
    figures["dropped"] = result["dropped"]
    print(json.dumps(figures | {"peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}))


def time_stages(title: str, workspace: Path, source: Path) -> dict[str, float]:
    figures = json.loads(subprocess.check_output([sys.executable, __file__, source, "--workspace", workspace]))
    print(f"{title}: " + ", ".join(f"{name} {round(value, 1)}" for name, value in figures.items()), flush=True)
    return figures


def measure_speed(data: Path, scratch: Path, scale: int) -> None:
    small = time_stages("dfs", scratch / "small", data / "dfs")
    write_mosaics(data, scratch / "mosaics", scale * small["images"])
    large = time_stages(f"{scale} times the size", scratch / "large", scratch / "mosaics")
    print(f"ratio: add {large['add_s'] / small['add_s']:.1f}, total {large['total_s'] / small['total_s']:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that contains dfs/, cctv/, videos/ and lookout/")
    parser.add_argument("--only", choices=["leakage", "copies", "speed"])
    parser.add_argument("--scale", type=int, default=10)
    parser.add_argument("--split", default="test", help="the split of DFS whose images are copied")
    parser.add_argument("--workspace", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.workspace:
        run_stages(arguments.workspace, arguments.data)
        return
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.only in (None, "leakage"):
            measure_leakage(arguments.data, Path(scratch))
        if arguments.only in (None, "copies"):
            measure_copy_detection(arguments.data, Path(scratch), arguments.split)
        if arguments.only in (None, "speed"):
            measure_speed(arguments.data, Path(scratch), arguments.scale)


if __name__ == "__main__":
    main()
