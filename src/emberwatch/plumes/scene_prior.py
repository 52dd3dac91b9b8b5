"""Where in a view a plume is unlikely to start. The network sees too small a neighborhood to tell."""

from typing import Any

import cv2
import numpy as np

from emberwatch.boxes import FloatArray
from emberwatch.images import ImageArray
from emberwatch.plumes.model import CELL_SIZE

DARK_LEVEL = 55
"""A cell with no brighter background around it shows the camera's housing, or the night."""
SKY_MARGIN = 0.12
"""A cell this fraction of the height above the horizon is sky. The margin allows for hazy ridges beyond it."""
LOGIT_PENALTY = 2.5
"""Small enough for a distinct plume to be confirmed where the estimate is wrong."""


def compute_logit_penalties(background: ImageArray) -> FloatArray:
    """Return what is subtracted from the logit of each cell of the RGB `background`."""
    brightest = cv2.dilate(_convert_to_gray(background), np.ones((2 * CELL_SIZE + 1,) * 2, np.uint8))
    is_dark = brightest[::CELL_SIZE, ::CELL_SIZE] < DARK_LEVEL
    rows = np.arange(0, len(background), CELL_SIZE)[:, None]
    is_sky = rows < estimate_horizon(background).min() - SKY_MARGIN * len(background)
    return np.float32(LOGIT_PENALTY) * (is_dark | is_sky)


def estimate_horizon(image: ImageArray) -> FloatArray:
    """Return the skyline's row in each column: where brightness falls most from top to bottom."""
    gray = cv2.GaussianBlur(_convert_to_gray(image).astype(np.float32), (0, 0), sigmaX=12, sigmaY=3)
    margin = len(gray) // 5
    rows = np.diff(gray, axis=0)[margin:-margin].argmin(axis=0) + margin
    tolerance = len(gray) / 25  # clouds and masts give outliers
    return rows.clip(np.median(rows) - tolerance, np.median(rows) + tolerance).astype(np.float32)


def _convert_to_gray(image: ImageArray) -> Any:
    return cv2.cvtColor(np.ascontiguousarray(image), cv2.COLOR_RGB2GRAY)
