"""Replay of a site's reviewed alarms under the champion and a challenger."""

from collections.abc import Sequence

import numpy as np

from emberwatch.adaptation.alarm_outcomes import AlarmOutcome
from emberwatch.adaptation.candidates import scale_alarm_box
from emberwatch.adaptation.features import FeatureCache
from emberwatch.adaptation.marks import is_firelike_mark
from emberwatch.boxes import compute_intersection
from emberwatch.cameras.replay import replay_alarm
from emberwatch.cameras.settings import CamerasConfig
from emberwatch.data.verdicts import Verdict
from emberwatch.runtime.detector import Detector

MAX_REPLAYED_FALSE_ALARMS = 200


def replay_verdicts(
    champion: Detector, challenger: Detector, verdicts: Sequence[Verdict], cameras: CamerasConfig, cache: FeatureCache
) -> dict[str, AlarmOutcome]:
    """Return the outcome of every fire and of the newest `MAX_REPLAYED_FALSE_ALARMS` false alarms.

    Stored frames are a second apart, so a replay may not satisfy the alarm rule. Where it does not under the
    champion, both models are judged on the alarm's own frame instead.
    """
    for detector in (champion, challenger):
        if detector.verifier:
            detector.verifier.extractor = cache
    false_alarms = [item for item in verdicts if item.kind == "false"][-MAX_REPLAYED_FALSE_ALARMS:]
    outcomes = {}
    for verdict in (*(item for item in verdicts if item.kind != "false"), *false_alarms):
        if not verdict.frames:
            continue
        if _replay_rule(champion, verdict, cameras):
            raised_before, still_raised = True, _replay_rule(challenger, verdict, cameras)
        else:
            raised_before, still_raised = (_flags_alarm_frame(item, verdict, cache) for item in (champion, challenger))
        outcomes[verdict.id] = AlarmOutcome(
            camera=verdict.camera,
            verdict=verdict.kind,
            raised_before=raised_before,
            still_raised=still_raised,
            firelike=verdict.kind == "false" and is_firelike_mark(champion, verdict, cache),
        )
    return outcomes


def _replay_rule(detector: Detector, verdict: Verdict, cameras: CamerasConfig) -> bool:
    box = None if verdict.box is None else tuple(np.divide(verdict.box, [verdict.width, verdict.height] * 2).tolist())
    paths = [frame.path for frame in verdict.frames]
    return replay_alarm(detector, paths, cameras.get_camera_settings(verdict.camera), box)


def _flags_alarm_frame(detector: Detector, verdict: Verdict, cache: FeatureCache) -> bool:
    path = verdict.frames[-1].path
    detections = detector.detect(path)
    boxes = detections.boxes
    if verdict.box is not None:
        boxes = boxes[compute_intersection(boxes, scale_alarm_box(verdict, detections))[:, 0] > 0]
    return cache.accepts_any_box(detector.verifier.head if detector.verifier else None, path, boxes)
