"""Small flames in 4K frames: the time to alarm, false alarms, and the cost of a quiet camera against a 720p one.

    python benchmarks/distant_flames.py FIRE_CLIP_DIRECTORY FIRE_FREE_FOOTAGE

The footage is a 4K video, or a directory. A directory's clips form a 3x3 mosaic at 720p each, which has native detail
and nine scenes' worth of motion.
"""

import sys
import time
from collections.abc import Iterable, Iterator
from itertools import compress, cycle, islice
from pathlib import Path

import av
import cv2
import numpy as np

from emberwatch.boxes import compute_iou
from emberwatch.cameras.analysis import FrameAnalyser
from emberwatch.cameras.settings import CameraSettings
from emberwatch.images import ImageArray
from emberwatch.media.discovery import list_media_files
from emberwatch.media.frames import ArrayFrame
from emberwatch.media.recordings import sample_frames
from emberwatch.media.video_frame import VideoFrame
from emberwatch.runtime.detector import Detector
from emberwatch.runtime.tiling import FIRE_LABEL

INTERVAL_S = 0.32
FRAME_COUNT, IGNITION_INDEX = 40, 8
FLAME_HEIGHT = 24
POSITION_COUNT = 2
MIN_IN_VIEW_IOU = 0.2


def read_images(path: Path, count: int) -> list[ImageArray]:
    """Return `count` frames. A short clip plays forwards and backwards."""
    images = [frame.decode_full_size() for frame in islice(sample_frames(path, INTERVAL_S), count)]
    return list(islice(cycle(images + images[-2:0:-1]), count))


def build_footage(source: Path) -> list[ImageArray]:
    if source.is_file():
        return read_images(source, FRAME_COUNT)
    paths = list_media_files(source)
    paths = paths[:: max(1, len(paths) // 9)]
    clips = [[cv2.resize(image, (1280, 720)) for image in read_images(path, FRAME_COUNT)] for path in paths[:9]]
    cells = list(islice(cycle(clips), 9))
    return [
        np.vstack([np.hstack([cell[index] for cell in cells[row : row + 3]]) for row in (0, 3, 6)])
        for index in range(FRAME_COUNT)
    ]


def extract_flame(detector: Detector, path: Path) -> list[ImageArray]:
    """Return the surroundings of the clip's most typical fire box, scaled so that the box is `FLAME_HEIGHT` high.

    Frames in which the camera has turned away from that box are left out.
    """
    images = read_images(path, FRAME_COUNT - IGNITION_INDEX)
    fires = [(detections := detector.detect(image, "rgb")).boxes[detections.labels == FIRE_LABEL] for image in images]
    if not any(map(len, fires)):
        return []
    best_boxes = np.array([boxes[0] for boxes in fires if len(boxes)])
    box = best_boxes[compute_iou(best_boxes, best_boxes).sum(axis=1).argmax()]
    is_in_view = [compute_iou(box[None], boxes).max(initial=0) >= MIN_IN_VIEW_IOU for boxes in fires]
    images = list(islice(cycle(compress(images, is_in_view)), len(images)))
    left, top, right, bottom = box
    margin, scale = 0.25 * (bottom - top), FLAME_HEIGHT / (bottom - top)
    rows, columns = (
        slice(max(0, int(low - margin)), int(high + margin)) for low, high in ((top, bottom), (left, right))
    )
    return [cv2.resize(image[rows, columns], None, None, scale, scale, cv2.INTER_AREA) for image in images]


def paste_flame(footage: list[ImageArray], flame: list[ImageArray], left: int, top: int) -> Iterator[ImageArray]:
    height, width = flame[0].shape[:2]
    opacity = cv2.blur(np.pad(np.ones((height - 4, width - 4)), 2), (5, 5), borderType=cv2.BORDER_CONSTANT)[..., None]
    yield from footage[:IGNITION_INDEX]
    for background, patch in zip(footage[IGNITION_INDEX:], flame, strict=True):
        image = background.copy()
        region = image[top : top + height, left : left + width]
        region[:] = opacity * patch + (1 - opacity) * region
        yield image


def iterate_alarms(detector: Detector, images: Iterable[ImageArray]) -> Iterator[tuple[float, str, np.ndarray]]:
    """Yield the time, the label and the pixel box of each alarm."""
    analyser = FrameAnalyser(CameraSettings())
    for index, image in enumerate(images):
        time_s = index * INTERVAL_S
        for _, candidate in analyser.analyse_frame(detector, ArrayFrame(image, detector.size), time_s).changes.opened:
            yield time_s, candidate.observation.label, np.multiply(candidate.observation.box, image.shape[1::-1] * 2)


def measure_delay_s(detector: Detector, images: Iterable[ImageArray], center: np.ndarray) -> float:
    """Return the time from the ignition to an alarm on the flame at `center`. Alarms elsewhere do not count."""
    for time_s, label, box in iterate_alarms(detector, images):
        is_on_flame = np.abs(box - np.tile(center, 2)).max() < 3 * FLAME_HEIGHT
        if label == "fire" and is_on_flame and time_s >= IGNITION_INDEX * INTERVAL_S:
            return time_s - IGNITION_INDEX * INTERVAL_S
    return np.inf


def measure_cost_ms(detector: Detector, image: ImageArray) -> float:
    """Return the CPU time per decoded frame of a static view."""
    decoded = av.VideoFrame.from_ndarray(image, "rgb24").reformat(format="yuv420p")
    analyser, costs_s = FrameAnalyser(CameraSettings()), []
    for index in range(220):
        start_s = time.process_time()
        analyser.analyse_frame(detector, VideoFrame(decoded, detector.size), index * INTERVAL_S)
        costs_s.append(time.process_time() - start_s)
    return 1000 * float(np.mean(costs_s[20:]))


def main() -> None:
    cv2.setNumThreads(1)
    detector, rng = Detector(threads=1), np.random.default_rng(0)
    footage = build_footage(Path(sys.argv[2]))
    fire_free_footage = (footage + footage[::-1]) * 5
    false_alarms = list(iterate_alarms(detector, fire_free_footage))
    print(f"Without a flame: {len(false_alarms)} alarms in {len(fire_free_footage) * INTERVAL_S:.0f} s")
    for time_s, label, box in false_alarms:
        print(f"  {time_s:.1f} s: {label} at {box.round()}")
    for path in list_media_files(Path(sys.argv[1])):
        if not (flame := extract_flame(detector, path)):
            print(f"{path.name}: no fire box to extract")
            continue
        positions = rng.integers((3600, 2100), size=(POSITION_COUNT, 2))
        centers = positions + np.divide(flame[0].shape[1::-1], 2)
        delays_s = [
            measure_delay_s(detector, paste_flame(footage, flame, *position), center)
            for position, center in zip(positions, centers, strict=True)
        ]
        print(f"{path.name}: seconds to alarm {np.round(delays_s, 1)}")
    small_ms, large_ms = (measure_cost_ms(detector, image) for image in (footage[0][:720, :1280].copy(), footage[0]))
    print(f"A quiet frame: 720p {small_ms:.1f} ms, 4K {large_ms:.1f} ms, ratio {large_ms / small_ms:.2f}")


if __name__ == "__main__":
    main()
