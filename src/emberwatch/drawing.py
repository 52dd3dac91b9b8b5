"""Draw detection boxes on images."""

import cv2
import numpy as np

from emberwatch import CLASSES
from emberwatch.boxes import FloatArray, IntArray
from emberwatch.images import ImageArray

COLORS = {"fire": (255, 64, 160), "smoke": (0, 200, 255)}  # each contrasts with the class that it marks
_PIXELS_PER_LINE_WIDTH = 400
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def draw_boxes(rgb: ImageArray, boxes: FloatArray, labels: IntArray, scores: FloatArray | None = None) -> ImageArray:
    """Return a copy of `rgb` with each xyxy box, its class name and its score. The first box is drawn on top."""
    image = np.array(rgb, order="C")
    line_width = max(1, round(max(image.shape[:2]) / _PIXELS_PER_LINE_WIDTH))
    font_scale, font_weight = 0.25 + 0.18 * line_width, max(1, line_width // 2)
    for index in reversed(range(len(boxes))):
        left, top, right, bottom = np.rint(boxes[index]).astype(int).tolist()
        name = CLASSES[labels[index]]
        text = name if scores is None else f"{name} {scores[index]:.2f}"
        (text_width, text_height), descent = cv2.getTextSize(text, _FONT, font_scale, font_weight)
        caption_height = text_height + descent
        caption_bottom = max(top, caption_height)
        caption_corners = (left, caption_bottom - caption_height), (left + text_width, caption_bottom)
        cv2.rectangle(image, (left, top), (right, bottom), COLORS[name], line_width)
        cv2.rectangle(image, *caption_corners, COLORS[name], cv2.FILLED)
        cv2.putText(
            image, text, (left, caption_bottom - descent), _FONT, font_scale, (0, 0, 0), font_weight, cv2.LINE_AA
        )
    return image
