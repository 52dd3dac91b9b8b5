"""Inference on labelled images, for detections and for latency."""

import statistics
import time
from collections.abc import Iterable, Sequence

import numpy as np

from emberwatch.evaluation.metrics.average_precision import SCORING_CONF
from emberwatch.images import DecodedImage, decode_image
from emberwatch.runtime.detections import Detections
from emberwatch.runtime.detector import BaseDetector
from emberwatch.sample import Sample
from emberwatch.utils.sampling import sample_evenly

TIMED_IMAGE_COUNT = 4
TIMED_CALL_COUNT = 5


def detect_samples(detector: BaseDetector, samples: Iterable[Sample]) -> list[Detections]:
    conf = min(SCORING_CONF, *detector.info.thresholds.values())
    return [detector.detect(sample.image, conf=conf) for sample in samples]


def measure_latency_ms(detector: BaseDetector, samples: Sequence[Sample]) -> float:
    """Return the median time from decoded pixels to boxes, on a few of `samples`, or on a blank frame without any."""
    images = [decode_image(sample.image, detector.size) for sample in sample_evenly(samples, TIMED_IMAGE_COUNT)]
    durations_s = []
    for image in images or [DecodedImage(np.zeros((360, 640, 3), np.uint8), 640, 360)]:
        detector.detect(image)  # the first call on a shape compiles for it
        for _ in range(TIMED_CALL_COUNT):
            start = time.perf_counter()
            detector.detect(image)
            durations_s.append(time.perf_counter() - start)
    return 1000 * statistics.median(durations_s)
