"""Reviewed alarms on generated frames, and a color model with a verifier head."""

import numpy as np
from PIL import Image

from emberwatch.data.verdicts import Verdict, VerdictFrame
from emberwatch.paths import TEMPLATE_DIRECTORY
from emberwatch.runtime.verifier import FEATURE_COUNT, VerifierHead
from emberwatch.workspace.config import load_config
from tests.support.color_model import FIRE, write_color_model

ALARM_BOX = (128, 128, 160, 160)


def make_verifier_settings(**changes):
    return load_config(TEMPLATE_DIRECTORY).verifier.model_copy(update=changes)


def make_constant_head(logit):
    return VerifierHead(np.zeros((FEATURE_COUNT, 1), np.float32), np.zeros(1), np.zeros(1), logit, 0)


def write_verified_model(path, logit=1.0, **info):
    """Write a color model whose head gives every crop the same `logit`, and so accepts all of them or none."""
    return write_color_model(path, verifier=make_constant_head(logit).to_dict(), **info)


def write_alarm(directory, alarm_id, kind, striped):
    """Write two frames with a fire-colored square, on a striped background or on a noisy one."""
    rng = np.random.default_rng(0)
    background = np.tile(np.arange(320) // 8 % 2 * 200, (320, 1)) if striped else rng.integers(0, 60, (320, 320))
    frames = []
    for name, offset_s in (("lead-up-00-1.0s-before.jpg", 1), ("frame.jpg", 0)):
        pixels = np.dstack([background + 10 * offset_s] * 3).astype(np.uint8)
        pixels[128:160, 128:160] = FIRE
        path = directory / alarm_id / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path, quality=95, subsampling=0)
        frames.append(VerdictFrame(path, offset_s, kind == "false"))
    return Verdict(alarm_id, "yard", "2027-01-01T00:00:00Z", kind, "fire", ALARM_BOX, 320, 320, frames)
