"""A detector and a verifier with scripted results, for tests of the alarm rule that need exact boxes and scores."""

from types import SimpleNamespace

import numpy as np

from emberwatch import CLASSES, Detections
from emberwatch.runtime.verifier import Verification

WIDTH, HEIGHT = 320, 192


def make_detections(*objects):
    """Each object is (normalized box, label, score)."""
    objects = sorted(objects, key=lambda item: -item[2])
    boxes = np.array([box for box, _, _ in objects]).reshape(-1, 4) * ([WIDTH, HEIGHT] * 2)
    labels = np.array([CLASSES.index(label) for _, label, _ in objects], int)
    return Detections(boxes, np.array([score for _, _, score in objects]), labels, WIDTH, HEIGHT)


def make_detector(verifier=None, threshold=0.2, version="scripted"):
    """Return the attributes of a `Detector` that `AlarmEvaluator` reads."""
    info = SimpleNamespace(thresholds=dict.fromkeys(CLASSES, threshold))
    return SimpleNamespace(info=info, version=version, verifier=verifier)


class ScriptedVerifier:
    """`accepts` maps a normalized box to the verdict. `boxes` records every call."""

    def __init__(self, accepts, margin=5.0):
        self.accepts, self.margin, self.boxes = accepts, margin, []
        self.head = SimpleNamespace(threshold=0.0)

    def verify_box(self, image, box):
        self.boxes.append(tuple(np.round(box / (image.shape[1::-1] * 2), 4).tolist()))
        is_accepted = self.accepts(self.boxes[-1])
        return Verification(is_accepted, self.margin if is_accepted else -self.margin, np.zeros(1, np.float32))
