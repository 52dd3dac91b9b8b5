"""The check of each new verdict's frames with the detector, which decides between a negative and a person's review."""

import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from filelock import FileLock

from emberwatch import CLASSES
from emberwatch.boxes import FloatArray, compute_areas, compute_intersection, compute_sizes
from emberwatch.data.verdicts import Verdict, VerdictFrame, VerdictKind
from emberwatch.drift.labelling_queue import LabellingQueue, Reason
from emberwatch.errors import ImageError
from emberwatch.events.snapshots import get_frame_offset_s
from emberwatch.events.store import EventStore
from emberwatch.images import decode_image
from emberwatch.runtime.detections import Detections
from emberwatch.runtime.detector import Detector
from emberwatch.utils.files import write_json
from emberwatch.utils.format_version import check_format_version

FORMAT_VERSION = 1
REVIEWS_FILE = "verdict-reviews.json"
MARK_MARGIN = 0.25
"""A marked box is enlarged by this fraction of its size on each side, since boxes jitter between frames."""
MIN_MARKED_FRACTION = 0.5
"""A detection is the marked object if this fraction of its area is inside an enlarged marked box."""
MISSED_FIRE_THRESHOLD_FACTOR = 0.5
_MAX_VERDICTS = 20_000
_QUEUE_REASONS: dict[VerdictKind, Reason] = {"false": "false_alarm", "real": "confirmed_fire", "missed": "missed_fire"}


@dataclass
class _Review:
    """The result for one verdict. The field names are the keys of `REVIEWS_FILE`."""

    kind: VerdictKind
    mark_count: int
    """The number of boxes that were marked false on its camera at the time."""
    negatives: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    queued_ids: list[str] = field(default_factory=list)
    has_other_objects: bool = False


class ReviewResult(NamedTuple):
    verdicts: list[Verdict]
    """The verdicts that have frames in the event store, with the paths there."""
    withdrawn: set[str]
    """The ids of the reports of missed fires that were withdrawn."""
    queued_count: int


def review_stored_verdicts(store: EventStore, load_detector: Callable[[], Detector]) -> ReviewResult:
    """Review the verdicts in `store` that are new, and take the frames of undone ones out of the labelling queue."""
    path, queue = store.directory / REVIEWS_FILE, LabellingQueue(store.directory)
    with FileLock(path.with_suffix(".lock")):
        previous, withdrawn = _read_reviews(path)
        verdicts, marked_boxes = _list_verdicts(store)
        reviews = {
            verdict.id: review
            for verdict in verdicts
            if (review := previous.get(verdict.id)) and _is_current(review, verdict, len(marked_boxes[verdict.camera]))
        }
        if store.storage_error:  # an unreadable store does not mean that verdicts were undone
            reviews = previous | reviews
        if obsolete := {key: review for key, review in previous.items() if key not in reviews}:
            queue.remove_pending({frame_id for review in obsolete.values() for frame_id in review.queued_ids})
            withdrawn |= {key for key, review in obsolete.items() if review.kind == "missed"}
        new_verdicts = [verdict for verdict in verdicts if verdict.id not in reviews and verdict.frames]
        for verdict in new_verdicts:
            reviews[verdict.id] = _review_frames(
                verdict, np.array(marked_boxes[verdict.camera]), load_detector(), queue
            )
        if reviews != previous:
            rows = {key: asdict(review) for key, review in reviews.items()}
            write_json(path, {"format_version": FORMAT_VERSION, "reviews": rows, "withdrawn": sorted(withdrawn)})
    reviewed = [_apply_review(verdict, reviews[verdict.id]) for verdict in verdicts if verdict.frames]
    queued_count = sum(len(reviews[verdict.id].queued_ids) for verdict in new_verdicts)
    return ReviewResult([verdict for verdict in reviewed if verdict.frames], withdrawn, queued_count)


def _read_reviews(path: Path) -> tuple[dict[str, _Review], set[str]]:
    """Return the reviews by id, and `ReviewResult.withdrawn`. A damaged file only causes the reviews to be repeated."""
    try:
        document = json.loads(path.read_bytes())
        check_format_version(path, document["format_version"], FORMAT_VERSION)
        return {key: _Review(**row) for key, row in document["reviews"].items()}, set(document["withdrawn"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return {}, set()


def _is_current(review: _Review, verdict: Verdict, mark_count: int) -> bool:
    """Return False if the verdict changed, or if the marks that decided its review did."""
    if review.kind != verdict.kind:
        return False
    if verdict.kind != "false" or not verdict.frames:
        return True
    return mark_count == review.mark_count or (mark_count > review.mark_count and not review.has_other_objects)


def _list_verdicts(store: EventStore) -> tuple[list[Verdict], dict[str, list[FloatArray]]]:
    """Return all verdicts, and the normalized boxes that are marked false on each camera."""
    verdicts = []
    marked_boxes: dict[str, list[FloatArray]] = defaultdict(list)
    for kind in ("false", "real"):
        for record in store.alarms.list_alarms(limit=_MAX_VERDICTS, verdict=kind):
            alarm = cast(dict[str, Any], record)
            paths = store.evidence.list_alarm_frames(alarm["alarm"])
            frames = [VerdictFrame(path, get_frame_offset_s(path), False) for path in paths]
            box, size = tuple(alarm["box"]), (alarm["width"], alarm["height"])
            verdicts.append(
                Verdict(alarm["alarm"], alarm["camera"], alarm["at"], kind, alarm["label"], box, *size, frames)
            )
            if kind == "false":
                boxes = {box, *(tuple(detection["box"]) for detection in alarm.get("detections", ()))}
                marked_boxes[alarm["camera"]] += [np.divide(marked_box, size * 2) for marked_box in boxes]
    for report in store.evidence.list_records("missed", limit=_MAX_VERDICTS):
        path = store.evidence.get_record_image_path(report["id"])
        frames = [VerdictFrame(path, 0.0, False)] if path else []
        verdicts.append(Verdict(report["id"], report["camera"], report["at"], "missed", None, None, 0, 0, frames))
    return verdicts, marked_boxes


def _review_frames(verdict: Verdict, marked_boxes: FloatArray, detector: Detector, queue: LabellingQueue) -> _Review:
    review = _Review(verdict.kind, len(marked_boxes))
    factor = MISSED_FIRE_THRESHOLD_FACTOR if verdict.kind == "missed" else 1
    thresholds = {name: threshold * factor for name, threshold in detector.info.thresholds.items()}
    for frame in reversed(verdict.frames):  # of similar frames the queue keeps the first, so start with the alarm's own
        try:
            rgb = decode_image(frame.path).pixels
        except (ImageError, OSError):
            review.unreadable.append(frame.path.name)
            continue
        detections = detector.detect(rgb, "rgb", conf=min(thresholds.values())).filter_by_thresholds(thresholds)
        if verdict.kind == "false":
            detections = detections.select(~_is_marked(detections, marked_boxes))
            if not len(detections):
                review.negatives.append(frame.path.name)
                continue
            review.has_other_objects = True
        elif not len(detections) and frame is verdict.frames[-1]:
            detections = _get_alarm_detection(verdict) or detections
        if queued := queue.add_frame(rgb, detections, verdict.camera, _QUEUE_REASONS[verdict.kind], detector.version):
            review.queued_ids.append(queued.id)
    return review


def _is_marked(detections: Detections, marked_boxes: FloatArray) -> np.ndarray[Any, np.dtype[np.bool_]]:
    margins = MARK_MARGIN * compute_sizes(marked_boxes)
    boxes = detections.boxes / np.array([detections.width, detections.height] * 2)
    overlaps = compute_intersection(boxes, marked_boxes + np.hstack([-margins, margins]))
    return np.asarray(overlaps.max(axis=1) >= MIN_MARKED_FRACTION * compute_areas(boxes))


def _get_alarm_detection(verdict: Verdict) -> Detections | None:
    """Return the alarm's own box as a prediction, for a fire that the current model does not detect."""
    if verdict.box is None or verdict.label not in CLASSES:
        return None
    labels = np.array([CLASSES.index(verdict.label)])
    return Detections(np.array([verdict.box], np.float32), np.ones(1), labels, verdict.width, verdict.height)


def _apply_review(verdict: Verdict, review: _Review) -> Verdict:
    frames = [
        replace(frame, is_negative=frame.path.name in review.negatives)
        for frame in verdict.frames
        if frame.path.name not in review.unreadable
    ]
    return replace(verdict, frames=frames)
