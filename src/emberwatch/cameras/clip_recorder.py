"""Alarm clips made of analysed frames, for cameras that have no packet buffer: posted frames and recordings."""

import logging
from collections import deque
from concurrent.futures import Executor
from dataclasses import dataclass

from emberwatch.events.evidence import EvidenceStore
from emberwatch.images import ImageArray

FRAME_INTERVAL_S = 0.5
FRAME_COUNT = 10
"""Before an alarm's start, and again after it."""

logger = logging.getLogger(__name__)


@dataclass
class _Clip:
    alarm_id: str
    frames: list[tuple[float, ImageArray]]
    started_s: float
    deadline_s: float


class ClipRecorder:
    """`time_s` is the time of a frame. `clock_s` is the camera's clock, which also runs while no frame arrives."""

    def __init__(self, evidence: EvidenceStore, executor: Executor) -> None:
        self._evidence, self._executor = evidence, executor
        self._frames: deque[tuple[float, ImageArray]] = deque(maxlen=FRAME_COUNT)
        self._clips: list[_Clip] = []

    def add_frame(self, image: ImageArray, time_s: float) -> None:
        if not self._frames or time_s // FRAME_INTERVAL_S != self._frames[-1][0] // FRAME_INTERVAL_S:
            self._frames.append((time_s, image))
            for clip in self._clips:
                if clip.started_s < time_s and len(clip.frames) <= 2 * FRAME_COUNT:
                    clip.frames.append((time_s, image))

    def start_clip(self, alarm_id: str, image: ImageArray, time_s: float, clock_s: float) -> None:
        frames = [frame for frame in self._frames if frame[0] < time_s] + [(time_s, image)]
        self._clips.append(_Clip(alarm_id, frames, time_s, clock_s + FRAME_COUNT * FRAME_INTERVAL_S))

    def save_due_clips(self, clock_s: float) -> None:
        for clip in [clip for clip in self._clips if clock_s >= clip.deadline_s]:
            self._clips.remove(clip)
            self._executor.submit(self._save_clip, clip)

    def close(self) -> None:
        self.save_due_clips(float("inf"))
        self._frames.clear()

    def _save_clip(self, clip: _Clip) -> None:
        try:
            from emberwatch.media.clips import encode_clip

            self._evidence.save_clip(clip.alarm_id, encode_clip(clip.frames))
        except Exception as error:  # the executor would discard it
            logger.warning("Cannot save the clip of alarm %s: %s", clip.alarm_id, error)
