"""Contact sheets: typical results, the worst misses and the worst false alarms. Labelled boxes are white."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from emberwatch.boxes import compute_iou
from emberwatch.drawing import draw_boxes
from emberwatch.evaluation.metrics.average_precision import match_detections
from emberwatch.evaluation.metrics.image_level import compute_image_scores, find_flagged_images, find_positive_images
from emberwatch.images import ImageArray, compute_resized_size, decode_image
from emberwatch.runtime.detections import Detections
from emberwatch.sample import Sample
from emberwatch.utils.sampling import sample_evenly

TILE_SIZE, CAPTION_HEIGHT, COLUMN_COUNT, IMAGES_PER_SHEET = 400, 20, 4, 12
WHITE = (255, 255, 255)


def select_examples(
    samples: Sequence[Sample], detections: Sequence[Detections], thresholds: dict[str, float]
) -> dict[str, list[int]]:
    """Return the image indices for each sheet, worst first.

    A miss is an image in which no reported box overlaps a labelled one; the worst has the lowest score there.
    A false alarm is a box in an image without fire or smoke; the worst has the highest score.
    """
    overlapping = [
        item.select(compute_iou(item.boxes, sample.boxes).sum(axis=1) > 0)
        for sample, item in zip(samples, detections, strict=True)
    ]
    matches, overlapping_matches = match_detections(samples, detections), match_detections(samples, overlapping)
    positive = find_positive_images(matches)
    misses = np.flatnonzero(positive & ~find_flagged_images(overlapping_matches, thresholds))
    false_alarms = np.flatnonzero(~positive & find_flagged_images(matches, thresholds))
    examples = {
        "samples": np.array(sample_evenly(range(len(samples)), IMAGES_PER_SHEET)),
        "misses": misses[np.argsort(compute_image_scores(overlapping_matches)[misses], kind="stable")],
        "false_alarms": false_alarms[np.argsort(-compute_image_scores(matches)[false_alarms], kind="stable")],
    }
    return {name: indices[:IMAGES_PER_SHEET].tolist() for name, indices in examples.items()}


def render_contact_sheet(examples: Sequence[tuple[Sample, Detections]]) -> ImageArray:
    tiles = [(sample.image.name, _render_tile(sample, detections)) for sample, detections in examples]
    return render_captioned_grid(tiles, min(len(tiles), COLUMN_COUNT))


def render_captioned_grid(tiles: Sequence[tuple[str, ImageArray]], column_count: int) -> ImageArray:
    """Arrange (caption, image) `tiles` of at most `TILE_SIZE` pixels a side in a grid."""
    sheet = np.zeros(
        (math.ceil(len(tiles) / column_count) * (TILE_SIZE + CAPTION_HEIGHT), column_count * TILE_SIZE, 3), np.uint8
    )
    for index, (caption, tile) in enumerate(tiles):
        top, left = index // column_count * (TILE_SIZE + CAPTION_HEIGHT), index % column_count * TILE_SIZE
        sheet[top + CAPTION_HEIGHT : top + CAPTION_HEIGHT + tile.shape[0], left : left + tile.shape[1]] = tile
        cv2.putText(sheet, caption[:50], (left + 4, top + 15), cv2.FONT_HERSHEY_SIMPLEX, 0.4, WHITE)
    return sheet


def _render_tile(sample: Sample, detections: Detections) -> ImageArray:
    scale = TILE_SIZE / max(sample.width, sample.height)
    size = compute_resized_size(sample.width, sample.height, TILE_SIZE)
    pixels = np.asarray(
        cv2.resize(decode_image(sample.image, TILE_SIZE).pixels, size, interpolation=cv2.INTER_AREA), np.uint8
    )
    for left, top, right, bottom in np.rint(sample.boxes * scale).astype(int).tolist():
        cv2.rectangle(pixels, (left, top), (right, bottom), WHITE, 2)
    return draw_boxes(pixels, detections.boxes * scale, detections.labels, detections.scores)
