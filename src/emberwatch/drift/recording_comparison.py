"""Drift between two recordings: videos, or directories of frames."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from emberwatch.drift.detector import DriftDetector
from emberwatch.drift.image_set_comparison import compare_image_sets, has_unrelated_images
from emberwatch.drift.labelling_queue import UNCERTAINTY_FACTOR, LabellingQueue, get_labelling_reason
from emberwatch.drift.novelty import FeatureReference
from emberwatch.drift.settings import DriftSettings
from emberwatch.drift.status import Change, DriftStatus, select_changes
from emberwatch.drift.window import FrameSample, SampleWindow, summarize_samples
from emberwatch.errors import EmberwatchError
from emberwatch.images import ImageArray
from emberwatch.media.discovery import classify_file, list_media_files
from emberwatch.media.frames import Frame, ImageFrame
from emberwatch.media.recordings import open_recording
from emberwatch.runtime.detections import Detections
from emberwatch.runtime.detector import Detector
from emberwatch.utils.sampling import sample_evenly
from emberwatch.utils.urls import redact_credentials

MAX_FRAMES = 210
"""A longer recording is sampled evenly."""
MIN_RELIABLE_FRAMES = 50
_SETTINGS = DriftSettings()
_EXAMPLE_COUNT = 3
_MAX_OUTLIER_FRACTION = 0.1


@dataclass(frozen=True, eq=False)
class DriftComparison:
    status: DriftStatus
    frame_counts: dict[str, int]
    examples: dict[str, list[ImageArray]]
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        return self.status.to_dict() | {"frames": self.frame_counts, "notes": self.warnings}


def compare_recordings(baseline_path: Path, current_path: Path, detector: Detector) -> DriftComparison:
    warnings: list[str] = []
    baseline, current = (_read_samples(path, detector, warnings) for path in (baseline_path, current_path))
    reference, windows = FeatureReference.from_detector(detector), _make_windows(current)
    drift_detector = _learn_baselines(baseline, baseline_path)
    if drift_detector is None:
        warnings.append(f"{baseline_path} is not one fixed view: medians were compared, which cannot detect a move.")
        changes = select_changes(compare_image_sets(current, baseline, reference))
        current_images = [sample.image for sample in current]
    else:
        changes, changed_windows = _find_persistent_changes(drift_detector, windows, reference)
        current_images = [window.summary.image for window in changed_windows or windows]
    novelty = (
        float(np.median([reference.compute_novelty(sample.features) for sample in current])) if reference else None
    )
    status = DriftStatus("drift" if changes else "steady", changes, windows[-1].statistics.lighting, novelty)
    examples = {
        "baseline": sample_evenly([sample.image for sample in baseline], _EXAMPLE_COUNT),
        "current": sample_evenly(current_images, _EXAMPLE_COUNT),
    }
    return DriftComparison(status, {"baseline": len(baseline), "current": len(current)}, examples, warnings)


def collect_frames(path: Path, status: DriftStatus, detector: Detector, queue: LabellingQueue) -> int:
    """Queue the frames of `path` that should be labelled, and return the number that `queue` accepted."""
    queued_count, thresholds, camera = 0, detector.info.thresholds, path.resolve().stem
    for frame, image, detections in _analyse_frames(path, detector, []):
        if reason := get_labelling_reason(status, detections, thresholds, image):
            predictions = detections.filter_by_thresholds(thresholds)
            queued_count += bool(
                queue.add_frame(frame.decode_full_size(), predictions, camera, reason, detector.version)
            )
    return queued_count


def _learn_baselines(samples: list[FrameSample], path: Path) -> DriftDetector | None:
    """Return a detector with baselines from `samples`, or None if they are not one fixed view."""
    if has_unrelated_images(samples):
        return None
    fire_free = [sample for sample in samples if not sample.may_show_fire]
    windows = _make_windows(fire_free if len(fire_free) >= len(samples) / 2 else samples)
    windows = [window for window in windows if not window.statistics.is_blank]
    if not windows:
        raise EmberwatchError(f"The baseline {path} is blank, as from a covered camera. Give one that shows the scene.")
    persistence = _SETTINGS.persistence
    drift_detector = DriftDetector(persistence)
    for start in range(0, max(1, len(windows) - persistence + 1), persistence):
        drift_detector.add_baseline(windows[start : start + persistence])
    outlier_count = sum(not drift_detector.matches_baseline(window) for window in windows)
    return drift_detector if outlier_count < max(persistence, _MAX_OUTLIER_FRACTION * len(windows)) else None


def _find_persistent_changes(
    drift_detector: DriftDetector, windows: list[SampleWindow], reference: FeatureReference | None
) -> tuple[tuple[Change, ...], list[SampleWindow]]:
    """Return the majority changes of the longest run of changed windows, and that run, if it is long enough."""
    runs: list[dict[SampleWindow, tuple[Change, ...]]] = [{}]
    for window in windows:
        drift_detector.update_status(window, reference)
        if drift_detector.window_changes:
            runs[-1][window] = drift_detector.window_changes
        else:
            runs.append({})
    longest_run = max(runs, key=len)
    if len(longest_run) < min(_SETTINGS.persistence, len(windows)):
        return (), []
    strengths = defaultdict(list)
    for change in (change for changes in longest_run.values() for change in changes):
        strengths[change.kind].append(change.strength)
    max_count = max(map(len, strengths.values()))
    medians = {kind: float(np.median(values)) for kind, values in strengths.items() if len(values) > max_count / 2}
    return select_changes(medians), list(longest_run)


def _make_windows(samples: list[FrameSample]) -> list[SampleWindow]:
    starts = range(0, max(1, len(samples) - _SETTINGS.window + 1), _SETTINGS.window)
    return [SampleWindow(summarize_samples(samples[start : start + _SETTINGS.window])) for start in starts]


def _read_samples(path: Path, detector: Detector, warnings: list[str]) -> list[FrameSample]:
    samples = [
        FrameSample.from_frame(image, "rgb", detections, detector, has_alarm=False)
        for _, image, detections in _analyse_frames(path, detector, warnings)
    ]
    if not samples:
        raise EmberwatchError(f"{path} contains no readable image or video. Give a video or a directory of frames.")
    if len(samples) < MIN_RELIABLE_FRAMES:
        warnings.append(
            f"{path} has {len(samples)} frame(s). With under {MIN_RELIABLE_FRAMES}, a passer-by may count as drift."
        )
    return samples


def _analyse_frames(
    path: Path, detector: Detector, warnings: list[str]
) -> Iterator[tuple[Frame, ImageArray, Detections]]:
    """Yield up to `MAX_FRAMES` frames with their detections. Each unreadable file adds to `warnings`."""
    if not path.exists():
        raise EmberwatchError(f"{redact_credentials(str(path))} does not exist. Give a video or a directory of frames.")
    min_confidence = min(detector.info.thresholds.values()) / UNCERTAINTY_FACTOR
    files = sample_evenly(list_media_files(path) if path.is_dir() else [path], MAX_FRAMES)
    for file in files:
        try:
            for frame in _sample_file(file, detector.size, MAX_FRAMES // len(files)):
                image = frame.decode_resized()
                yield frame, image.pixels, detector.detect(image, conf=min_confidence)
        except EmberwatchError as error:
            if file == path:
                raise
            warnings.append(f"Skipped: {error}")


def _sample_file(path: Path, size: int, max_count: int) -> Iterator[Frame]:
    if classify_file(path) in ("image", "unsupported"):
        yield ImageFrame(path, size)
        return
    recording, next_time_s = open_recording(path, size, threads=0), -math.inf
    interval_s = recording.duration_s / max_count if recording.duration_s else _SETTINGS.sample_every_s
    for frame in recording.read_frames(lambda: next_time_s):  # noqa: B023 (it must read the current value)
        next_time_s = (frame.time_s // interval_s + 1) * interval_s
        yield frame
