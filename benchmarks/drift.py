"""How often drift is reported on unchanged and on changed cameras, and the cost of the checks.

    python -m benchmarks.drift DATA [--model FILE] [--seed N]

Every window is counted separately, before persistence could hide an error.
"""

import argparse
import copy
import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np
import yaml

from emberwatch import Detector
from emberwatch.drift.detector import DriftDetector
from emberwatch.drift.labelling_queue import LabellingQueue
from emberwatch.drift.monitor import DriftMonitor
from emberwatch.drift.novelty import FeatureReference
from emberwatch.drift.settings import DriftSettings
from emberwatch.drift.window import FrameSample, SampleWindow, summarize_samples
from emberwatch.images import decode_image, downscale_image
from tests.support.camera_faults import FAULTS, add_noise, darken_frame, move_frame

SETTINGS = DriftSettings()
TUNING_CAMERAS = ("bottles", "car-park", "room", "rm-w")
FRAMES_PER_CLIP = 98
TIMED_FRAME_COUNT = 1500


def load_cameras(data):
    """Return the frames of each camera: evenly spaced ones of each clip, and those of each tower before ignition."""
    cameras = {}
    for path in sorted((data / "videos" / "no-fire").iterdir()):
        with av.open(path) as video:
            indices = set(np.linspace(0, video.streams.video[0].frames - 1, FRAMES_PER_CLIP).astype(int))
            frames = enumerate(video.decode(video=0))
            cameras[path.stem] = [frame.to_ndarray(format="rgb24") for index, frame in frames if index in indices]
    for directory in sorted((data / "lookout").iterdir()):
        paths = sorted(directory.glob("*_-*.jpg"))
        cameras[directory.name.split("_")[-1][:4]] = [decode_image(path).pixels for path in paths]
    return cameras


def load_stills(data, count, rng):
    """Return `count` photographs without fire, each repeated as the frames of a fixed camera."""
    label_paths = sorted((data / "dfs" / "train" / "labels").glob("*.txt"))
    images = {path.stem: path for path in (data / "dfs" / "train" / "images").iterdir()}
    other_id = str(yaml.safe_load((data / "dfs" / "data.yaml").read_text())["names"].index("other"))
    negatives = [
        path for path in label_paths if all(row.split()[0] == other_id for row in path.read_text().splitlines())
    ]
    return {path.stem: [decode_image(images[path.stem]).pixels] * 28 for path in rng.permutation(negatives)[:count]}


class DriftTrial:
    def __init__(self, detector, rng):
        self.detector, self.rng, self.reference = detector, rng, FeatureReference.from_detector(detector)
        self.counts = defaultdict(Counter)
        self.errors = []

    def feed_frames(self, drift_detector, frames, transform=None, noise=2.0):
        """Return the changes in each window of `frames`."""
        results = []
        for start in range(0, len(frames) - SETTINGS.window + 1, SETTINGS.window):
            samples = []
            for original in frames[start : start + SETTINGS.window]:
                frame = add_noise(transform(original) if transform else original, noise, self.rng)
                sample = FrameSample.from_frame(
                    frame, "rgb", self.detector.detect(frame, "rgb", 0.1), self.detector, False
                )
                samples.append(replace(sample, may_show_fire=False))  # none of these frames shows a fire
            drift_detector.update_status(SampleWindow(summarize_samples(samples)), self.reference)
            results.append({change.kind: round(change.strength, 2) for change in drift_detector.window_changes})
        return results

    def record_results(self, group, condition, results, description):
        """A changed window is correct if its strongest change is the simulated fault."""
        for changes in results:
            is_correct = next(iter(changes), None) == (condition if condition in FAULTS else None)
            self.counts[group, condition].update(windows=1, flagged=bool(changes), correct=is_correct)
            if not is_correct:
                self.errors.append(f"{group} {condition} {description}: {changes}")

    def simulate_faults(self, group, name, drift_detector, frames, case_count, noise=2.0):
        for kind, apply_fault in FAULTS.items():
            for _ in range(case_count):
                amount, variant = self.rng.uniform(), int(self.rng.integers(12))
                start = self.rng.integers(len(frames) - SETTINGS.window + 1)
                window, transform = (
                    frames[start : start + SETTINGS.window],
                    partial(apply_fault, amount=amount, variant=variant),
                )
                results = self.feed_frames(copy.deepcopy(drift_detector), window, transform, noise)
                self.record_results(group, kind, results, f"{name} {amount:.2f} variant {variant} noise {noise}")

    def simulate_camera(self, group, name, frames, case_count):
        baseline_count = max(SETTINGS.window * SETTINGS.persistence, len(frames) // 2)
        for ordered_frames in (frames[::-1], frames):
            drift_detector = DriftDetector(SETTINGS.persistence)
            self.feed_frames(drift_detector, ordered_frames[:baseline_count])
            for offset in (0, 2, 4):
                results = self.feed_frames(drift_detector, ordered_frames[baseline_count + offset :])
                self.record_results(group, "unchanged", results, name)
        self.simulate_faults(group, name, drift_detector, frames[baseline_count:], case_count)
        variant = int(self.rng.integers(3))
        evenings = [
            ("first dusk and night", [0.2, 0.5, 0.8, 1], SETTINGS.persistence),
            ("later dusk and night", [0.1, 0.35, 0.65, 0.9, 1], 1),
        ]
        for condition, amounts, window_count in evenings:
            for step, amount in enumerate(amounts):
                step_frames = (frames * 2)[step * SETTINGS.window :][: SETTINGS.window * window_count]
                transform = partial(darken_frame, amount=amount, variant=variant)
                results = self.feed_frames(drift_detector, step_frames, transform, 2 + 3 * amount)
                self.record_results(group, condition, results, f"{name} {amount} variant {variant}")
        night_frames = [darken_frame(frame, 1, variant) for frame in frames[baseline_count:]]
        self.simulate_faults(group, name, drift_detector, night_frames, case_count // 2, noise=5.0)


def measure_cost(detector, frames, frame_rate, is_moved):
    """Return the monitor's CPU time, disk writes included, relative to the detector's on the same frames."""
    frames = [downscale_image(frame, detector.size) for frame in frames[:20]]  # as cameras deliver them
    later_frames = [move_frame(frame, 0.5) for frame in frames] if is_moved else frames
    detector_s = monitor_s = 0.0
    with tempfile.TemporaryDirectory() as state_directory:
        monitor = DriftMonitor("camera", Path(state_directory), queue=LabellingQueue(Path(state_directory)))
        for index in range(TIMED_FRAME_COUNT):
            frame = (frames if index < TIMED_FRAME_COUNT // 5 else later_frames)[index % len(frames)]
            start = time.thread_time()
            detections = detector.detect(frame, "rgb")
            middle = time.thread_time()
            monitor.observe(frame, "rgb", detections, detector, index / frame_rate, False)
            detector_s, monitor_s = detector_s + middle - start, monitor_s + time.thread_time() - middle
    return f"{monitor_s / detector_s:.1%} of {1000 * detector_s / TIMED_FRAME_COUNT:.1f} ms"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--seed", type=int, default=3)
    parser.add_argument("--only", choices=["tuned", "untuned", "stills", "cost"])
    parser.add_argument("--misses", action="store_true", help="list each wrong window")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    detector, rng = Detector(options.model, threads=1), np.random.default_rng(options.seed)
    trial, cameras = DriftTrial(detector, rng), load_cameras(options.data)
    for name, frames in cameras.items():
        group = "tuned" if name in TUNING_CAMERAS else "untuned"
        if options.only in (None, group):
            trial.simulate_camera(group, name, frames, case_count=8 if group == "tuned" else 16)
    if options.only in (None, "stills"):
        for name, frames in load_stills(options.data, 12, rng).items():
            trial.simulate_camera("stills", name, frames, case_count=2)
    if options.misses:
        print(*trial.errors, sep="\n")
    print("| Cameras | Condition | Windows | Flagged | Correct |\n|---|---|---|---|---|")
    for (group, condition), counts in trial.counts.items():
        print(f"| {group} | {condition} | {counts['windows']} | {counts['flagged']} | {counts['correct']} |")
    if options.only in (None, "cost"):
        for frame_rate, is_moved in ((5, False), (1, False), (5, True)):
            cost = measure_cost(detector, cameras["room"], frame_rate, is_moved)
            print(f"Cost at {frame_rate} frames a second, {'moved' if is_moved else 'steady'}: {cost}")


if __name__ == "__main__":
    main()
