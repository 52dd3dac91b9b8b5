"""Confirms regions that persist at a fixed point as plumes, and follows each while it is in view."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from emberwatch.boxes import FloatArray, compute_intersection

REGION_LOGIT = -1.0
"""Cells from this logit form a region. One keeps a confirmed plume in view."""
CONFIRM_EVIDENCE = 8.5
MAX_EVIDENCE_PER_SAMPLE = 4.0
"""Under half of `CONFIRM_EVIDENCE`, so that a plume needs three samples, which a puff of dust does not last."""
MIN_EVIDENCE_LOGIT = 1.0
"""Only the excess over this logit is evidence, so that a faint, lasting change confirms nothing."""
MIN_CHECKED_EVIDENCE = 1.0
"""From this evidence on, a track's appearance is checked too."""
MISS_PENALTY = 2.0
PLUME_TIMEOUT_S = 420.0
"""A plume that has had no region for this long is gone."""
CLUTTER_SAMPLE_COUNT = 10

BoxEvidence = Callable[[FloatArray], float]


@dataclass(frozen=True, eq=False)
class Region:
    box: FloatArray
    """Xyxy, as fractions of the frame."""
    logit: float


@dataclass(eq=False)
class PlumeTrack:
    origin: FloatArray
    """The first box. A plume stays attached to it, whereas a cloud or its shadow drifts away."""
    box: FloatArray
    logit: float
    seen_at_s: float
    evidence: float = 0.0
    is_confirmed: bool = False


def find_regions(logits: FloatArray, cell_size: FloatArray) -> list[Region]:
    """Return the connected regions of `logits`. `cell_size` is a cell's (width, height) as fractions of the frame."""
    count, labels, statistics, _ = cv2.connectedComponentsWithStats((logits >= REGION_LOGIT).astype(np.uint8))
    regions = []
    for label in range(1, count):
        left, top, width, height = statistics[label, :4]
        box = np.array([left, top, left + width, top + height]) * np.tile(cell_size, 2)
        regions.append(Region(box.clip(0, 1).astype(np.float32), float(logits[labels == label].max())))
    return regions


class PlumeTracker:
    def __init__(self) -> None:
        self.tracks: list[PlumeTrack] = []
        self._clutter_logits: deque[float] = deque([0.0] * CLUTTER_SAMPLE_COUNT, CLUTTER_SAMPLE_COUNT)

    def list_plumes(self) -> list[PlumeTrack]:
        return [track for track in self.tracks if track.is_confirmed]

    def update_tracks(
        self,
        regions: Sequence[Region],
        time_s: float,
        mature_regions: Sequence[Region] = (),
        check_appearance: BoxEvidence | None = None,
    ) -> None:
        """Take one sample's `regions`. `mature_regions`, found against an older background, start no track.

        `check_appearance` gives further evidence for a box, and is called for the most advanced tracks first.
        """
        unclaimed = sorted(regions, key=lambda region: -region.logit)
        for plume in self.list_plumes():
            if matches := _select_overlapping([*unclaimed, *mature_regions], plume.box):
                _extend_track(plume, matches, time_s)
                unclaimed = [region for region in unclaimed if region not in matches]
        clutter_logit = self._update_clutter(unclaimed)
        for track in sorted(self.tracks, key=lambda track: -track.evidence):
            if not track.is_confirmed:
                matches = _select_overlapping(unclaimed, track.origin)
                unclaimed = [region for region in unclaimed if region not in matches]
                _add_evidence(track, matches, clutter_logit, time_s, check_appearance)
        while unclaimed:
            first = unclaimed[0]
            matches = _select_overlapping(unclaimed, first.box)
            unclaimed = [region for region in unclaimed[1:] if region not in matches]
            self.tracks.append(PlumeTrack(first.box, first.box, first.logit, time_s))
            _add_evidence(self.tracks[-1], matches, clutter_logit, time_s, check_appearance)
        self.tracks = [
            track
            for track in self.tracks
            if (abs(time_s - track.seen_at_s) <= PLUME_TIMEOUT_S if track.is_confirmed else track.evidence > 0)
        ]

    def _update_clutter(self, regions: Sequence[Region]) -> float:
        """Return the recent logit of the best region apart from the very best one.

        It is 0 in a quiet scene, with or without one plume. Broken cloud raises it, and so the logit that counts.
        """
        others = [region for region in regions if region not in _select_overlapping([region], regions[0].box)]
        self._clutter_logits.append(max(0.0, others[0].logit) if others else 0.0)
        return float(np.mean(self._clutter_logits))


def _select_overlapping(regions: Sequence[Region], box: FloatArray) -> list[Region]:
    return [region for region in regions if compute_intersection(region.box[None], box[None]).item() > 0]


def _add_evidence(
    track: PlumeTrack,
    matches: Sequence[Region],
    clutter_logit: float,
    time_s: float,
    check_appearance: BoxEvidence | None,
) -> None:
    if not matches:
        track.evidence -= MISS_PENALTY
        return
    _extend_track(track, matches, time_s)
    evidence = track.logit - MIN_EVIDENCE_LOGIT - clutter_logit
    if check_appearance and track.evidence + evidence >= MIN_CHECKED_EVIDENCE:
        evidence += check_appearance(track.box)
    track.evidence += min(evidence, MAX_EVIDENCE_PER_SAMPLE)
    track.is_confirmed = track.evidence >= CONFIRM_EVIDENCE


def _extend_track(track: PlumeTrack, matches: Sequence[Region], time_s: float) -> None:
    boxes = np.stack([track.origin, *(region.box for region in matches)])
    track.box = np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])
    track.logit, track.seen_at_s = max(region.logit for region in matches), time_s
