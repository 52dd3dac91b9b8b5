"""Scores the model and the alarm rule together, on directories of clips with and without fire."""

import itertools
import re
import statistics
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import yaml
from pydantic import NonNegativeFloat, TypeAdapter, ValidationError

from emberwatch.cameras.settings import CamerasConfig, CameraSettings
from emberwatch.errors import EmberwatchError
from emberwatch.evaluation.clip_scoring import ClipScore, score_clip
from emberwatch.media.discovery import is_video, list_entries, list_media_files, list_recordings
from emberwatch.runtime.detector import Detector
from emberwatch.utils.rates import compute_rate_interval

ONSETS_FILE = "onsets.yaml"
THRESHOLD_FACTORS = (0.75, 1.0, 1.5, 2.0)
HOLD_FACTORS = (0.5, 1.0, 2.0, 4.0)
_HAS_FIRE = {"fire": True, "nofire": False, "nonfire": False}
_LABEL_SUFFIXES = (".txt", ".xml", ".json", ".csv")


class ClipSummary(TypedDict):
    recall: float | None
    median_time_to_alarm_s: float | None
    quiet_hours: float
    false_alarms: int
    false_alarms_per_hour: float | None
    false_alarms_per_hour_interval: tuple[float, float] | None
    """The exact Poisson 95% interval."""


class TradeoffPoint(ClipSummary):
    threshold_factor: float
    hold_s: float


class ClipReport(ClipSummary):
    clips: list[dict[str, Any]]
    unread: list[str]
    tradeoff: NotRequired[list[TradeoffPoint]]


def is_clip_directory(path: Path) -> bool:
    """Return True if `fire/` or `no-fire/` in `path` holds videos, or directories of frames without labels."""
    for directory in _find_class_directories(path) if path.is_dir() else {}:
        has_labels = any(file.suffix in _LABEL_SUFFIXES for file in directory.rglob("*"))
        if any(is_video(file) or (file.parent != directory and not has_labels) for file in list_media_files(directory)):
            return True
    return False


def evaluate_clips(
    path: Path, detector: Detector, config: CamerasConfig | None = None, with_tradeoff: bool = False
) -> ClipReport:
    """Run each clip as `watch` would. A clip that cannot be read is left out of the scores and named in `unread`.

    `with_tradeoff` also scores multiples of the thresholds and of `hold_s`.
    """
    config = config or CamerasConfig()
    factors = list(itertools.product(THRESHOLD_FACTORS, HOLD_FACTORS)) if with_tradeoff else []
    scores, errors = [], []
    for clip, onset_s in list_clips(path).items():
        name = clip.relative_to(path)
        settings = _find_camera_settings(config, name)
        variants = [settings, *(scale_rule(settings, detector, *pair) for pair in factors)]
        try:
            scores.append(score_clip(clip, name.as_posix(), onset_s, detector, variants))
        except EmberwatchError as error:
            errors.append(str(error))
    if not scores:
        raise EmberwatchError(errors[0] if errors else f"{path} holds no clips. Put them in fire/ and no-fire/.")
    main_scores, *variant_scores = zip(*scores, strict=True)
    report = ClipReport(**summarize_clips(main_scores), clips=[asdict(score) for score in main_scores], unread=errors)
    if with_tradeoff:
        report["tradeoff"] = [
            TradeoffPoint(**summarize_clips(variant), threshold_factor=factor, hold_s=hold_factor * config.rule.hold_s)
            for (factor, hold_factor), variant in zip(factors, variant_scores, strict=True)
        ]
    return report


def list_clips(path: Path) -> dict[Path, float | None]:
    """Return each clip under `path` with the onset of its fire in seconds, or None if it has no fire."""
    directories = _find_class_directories(path)
    clips = {clip: has_fire for directory, has_fire in directories.items() for clip in list_recordings(directory)}
    onsets_s = _read_onsets(path, [clip for clip, has_fire in clips.items() if has_fire])
    return {clip: onsets_s.get(clip) for clip in clips}


def summarize_clips(scores: Sequence[ClipScore]) -> ClipSummary:
    fire_count = sum(score.fire for score in scores)
    delays_s = [score.time_to_alarm_s for score in scores if score.time_to_alarm_s is not None]
    hours, false_count = sum(score.quiet_s for score in scores) / 3600, sum(score.false_alarms for score in scores)
    return ClipSummary(
        recall=len(delays_s) / fire_count if fire_count else None,
        median_time_to_alarm_s=statistics.median(delays_s) if delays_s else None,
        quiet_hours=hours,
        false_alarms=false_count,
        false_alarms_per_hour=false_count / hours if hours else None,
        false_alarms_per_hour_interval=compute_rate_interval(false_count, hours) if hours else None,
    )


def scale_rule(
    settings: CameraSettings, detector: Detector, threshold_factor: float, hold_factor: float
) -> CameraSettings:
    """Return `settings` with multiples of its thresholds and of its `hold_s`."""
    thresholds = {
        **detector.info.thresholds,
        **{str(label): score for label, score in settings.rule.thresholds.items()},
    }
    scaled = {label: min(1.0, threshold_factor * score) for label, score in thresholds.items()}
    rule = settings.rule.model_copy(update={"thresholds": scaled, "hold_s": hold_factor * settings.rule.hold_s})
    return settings.model_copy(update={"rule": rule})


def _find_camera_settings(config: CamerasConfig, clip_name: Path) -> CameraSettings:
    """Return the settings of the camera whose name is a directory of the clip, or starts its file name.

    Other clips get those of the only camera if there is one, else the site's rule alone.
    """
    for name in sorted(config.cameras, key=len, reverse=True):
        if name in clip_name.parts[1:] or re.match(rf"{re.escape(name)}[\W_]", clip_name.name):
            return config.get_camera_settings(name)
    return config.get_camera_settings(next(iter(config.cameras)) if len(config.cameras) == 1 else "")


def _find_class_directories(path: Path) -> dict[Path, bool]:
    """Return the subdirectories `fire` and `no-fire`, however they are spelt, and whether each shows fire."""
    names = {entry: re.sub(r"[-_ ]", "", entry.name.lower()) for entry in list_entries(path) if entry.is_dir()}
    return {directory: _HAS_FIRE[name] for directory, name in names.items() if name in _HAS_FIRE}


def _read_onsets(path: Path, fire_clips: list[Path]) -> dict[Path, float]:
    """Return when each clip's fire comes into view: at its start, unless `ONSETS_FILE` says otherwise."""
    file = path / ONSETS_FILE
    try:
        content = yaml.load(file.read_bytes(), yaml.BaseLoader) if file.exists() else None
        onsets_s = TypeAdapter(dict[str, NonNegativeFloat]).validate_python(content or {})
    except (yaml.YAMLError, ValidationError):
        raise EmberwatchError(f"{file} cannot be read. Write lines such as `fire/barn.mp4: 12.5`.") from None
    if unknown := [name for name in onsets_s if path / name not in fire_clips]:
        raise EmberwatchError(f"{file} names {unknown[0]}, which is not a clip with fire. Give its path from {path}.")
    return dict.fromkeys(fire_clips, 0.0) | {path / name: onset_s for name, onset_s in onsets_s.items()}
