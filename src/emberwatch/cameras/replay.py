"""Replays the frames of a stored alarm, to tell whether another model would raise it."""

from collections.abc import Sequence
from pathlib import Path

from emberwatch.alarms.observations import NormalizedBox, compute_gap
from emberwatch.alarms.tracker import PENDING_RATE
from emberwatch.cameras.analysis import FrameAnalyser
from emberwatch.cameras.settings import CameraSettings
from emberwatch.events.snapshots import get_frame_offset_s
from emberwatch.media.frames import ImageFrame
from emberwatch.runtime.detector import Detector

LAST_FRAME_HOLD_FACTOR = 3
"""The last frame is repeated for this multiple of `hold_s`: a fire may be younger than the newest pre-alarm frame."""


def replay_alarm(
    detector: Detector,
    frame_paths: Sequence[Path],
    settings: CameraSettings | None = None,
    box: NormalizedBox | None = None,
) -> bool:
    """Return True if `detector` and its verifier raise an alarm on `frame_paths`, oldest first.

    With `box`, only an alarm that overlaps it counts.
    """
    if not frame_paths:
        return False
    analyser = FrameAnalyser(settings or CameraSettings())
    analyser.focus_boxes = [box] if box else []
    frames = [ImageFrame(path, detector.size, time_s=-get_frame_offset_s(path)) for path in frame_paths]
    repeat_count = round(LAST_FRAME_HOLD_FACTOR * analyser.settings.rule.hold_s * PENDING_RATE) + 1
    for frame in frames:
        detections = analyser.detect_whole_frame(detector, frame)
        for repeat_index in range(repeat_count if frame is frames[-1] else 1):
            analyser.analyse_frame(detector, frame, frame.time_s + repeat_index / PENDING_RATE, detections)
            if any(
                box is None or compute_gap(observed_box, box) < 0
                for alarm in analyser.evaluator.tracker.alarms
                for observed_box in alarm.list_recent_boxes()
            ):
                return True
    return False
