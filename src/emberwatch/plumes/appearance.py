"""The verifier's opinion on a candidate plume: does its box look more like smoke than it did minutes ago?

The verifier's logit alone says little, since haze and cloud score high too. Its rise over the same crop of the
background is near 0 for shadows and glints, and 3 to 15 for a plume.
"""

import logging

import numpy as np

from emberwatch.boxes import FloatArray
from emberwatch.images import ImageArray
from emberwatch.runtime.verifier import Verifier

NEUTRAL_RISE = 1.5
EVIDENCE_RANGE = (-1.5, 3.0)
"""The verifier can delay a distinct plume, but not hide it: a speck of smoke may be too small for it."""
MAX_BOX_COUNT = 2
"""For each sample. A box costs two verifications."""

logger = logging.getLogger(__name__)


class AppearanceCheck:
    """Compares one sample's RGB image, `present`, with an earlier one."""

    def __init__(self, verifier: Verifier, present: ImageArray, past: ImageArray) -> None:
        self._verifier, self._images = verifier, (present, past)
        self._remaining_count = MAX_BOX_COUNT

    def compute_evidence(self, box: FloatArray) -> float:
        """Return the evidence for smoke in the normalized xyxy `box`: 0 past `MAX_BOX_COUNT` boxes, or on a failure."""
        if not self._remaining_count:
            return 0.0
        self._remaining_count -= 1
        pixel_box = box * np.tile(self._images[0].shape[1::-1], 2)
        try:
            present_logit, past_logit = (self._verifier.verify_box(image, pixel_box).logit for image in self._images)
        except Exception as error:
            logger.warning("The verifier failed, so a plume is judged without it: %s", error)
            return 0.0
        return float(np.clip(present_logit - past_logit - NEUTRAL_RISE, *EVIDENCE_RANGE))
