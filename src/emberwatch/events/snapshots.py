"""The images of an alarm: the frame that opened it, with and without boxes, and the seconds before."""

import re
from collections import deque
from pathlib import Path

from emberwatch.drawing import draw_boxes
from emberwatch.events.evidence import FRAME_NAME, PRE_ALARM_PREFIX, SNAPSHOT_NAME
from emberwatch.images import ImageArray, encode_jpeg
from emberwatch.runtime.detections import Detections

PRE_ALARM_FRAME_COUNT = 10
PRE_ALARM_INTERVAL_S = 1.0


class PreAlarmBuffer:
    """Keeps the last frames, at most one per `PRE_ALARM_INTERVAL_S`, as JPEG to save memory."""

    def __init__(self) -> None:
        self._frames: deque[tuple[float, bytes]] = deque(maxlen=PRE_ALARM_FRAME_COUNT)

    def add(self, image: ImageArray, time_s: float) -> None:
        if not self._frames or time_s // PRE_ALARM_INTERVAL_S != self._frames[-1][0] // PRE_ALARM_INTERVAL_S:
            self._frames.append((time_s, encode_jpeg(image)))

    def encode_alarm_images(self, full_size: ImageArray, detections: Detections, time_s: float) -> dict[str, bytes]:
        """Return the JPEG content of each file of an alarm that opens at `time_s` on the RGB frame `full_size`."""
        boxes = detections.boxes * (full_size.shape[1] / detections.width)
        images = {
            SNAPSHOT_NAME: encode_jpeg(draw_boxes(full_size, boxes, detections.labels, detections.scores)),
            FRAME_NAME: encode_jpeg(full_size),
        }
        for index, (frame_time_s, jpeg) in enumerate(self._frames):
            images[f"{PRE_ALARM_PREFIX}{index:02}-{time_s - frame_time_s:.1f}s-before.jpg"] = jpeg
        return images


def get_frame_offset_s(path: Path) -> float:
    """Return how many seconds before its alarm the frame at `path` was taken."""
    match = re.search(r"-([\d.]+)s-before", path.name)
    return float(match[1]) if match else 0.0
