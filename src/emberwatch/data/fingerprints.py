"""Perceptual fingerprints, which identify an image after re-encoding, resizing or mirroring.

A fingerprint is the signs of the strongest of the 16×16 lowest DCT coefficients of the gray image. A mirror negates the
coefficients of odd horizontal frequency, so the mirrored fingerprint follows without the image.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from emberwatch.boxes import FloatArray
from emberwatch.images import decode_image
from emberwatch.utils.processes import get_cpu_count

MIN_AGREEMENT = 0.75
"""The dot product of two fingerprints, as a fraction of its maximum. It is near 0 for unrelated images."""
_STRONG_COUNT = 96  # in a smooth image, the signs of the weaker coefficients are noise
_IMAGE_SIZE, _FREQUENCY_COUNT = 64, 16
_COEFFICIENT_COUNT = _FREQUENCY_COUNT**2
_MIRROR_SIGNS = np.resize(np.array([1, -1], np.float32), _COEFFICIENT_COUNT)
_BATCH_SIZE = 256


def compute_fingerprints(paths: Sequence[Path]) -> list[str]:
    """Return 128 hexadecimal digits for each image."""
    with ThreadPoolExecutor(get_cpu_count()) as pool:
        return list(pool.map(_compute_fingerprint, paths))


def match_fingerprints(candidates: Sequence[str], known: Sequence[str]) -> NDArray[np.bool_]:
    """Return for each of `candidates` whether it is a copy of any of `known`."""
    is_match = np.zeros(len(candidates), bool)
    if not known:
        return is_match
    known_signs = _unpack_signs(known).T
    for start in range(0, len(candidates), _BATCH_SIZE):
        signs = _unpack_signs(candidates[start : start + _BATCH_SIZE])
        agreement = np.maximum((signs @ known_signs).max(axis=1), (signs * _MIRROR_SIGNS @ known_signs).max(axis=1))
        is_match[start : start + _BATCH_SIZE] = agreement >= MIN_AGREEMENT * _STRONG_COUNT
    return is_match


def _compute_fingerprint(path: Path) -> str:
    gray = cv2.cvtColor(decode_image(path, at_least=2 * _IMAGE_SIZE).pixels, cv2.COLOR_RGB2GRAY)
    resized = cv2.resize(gray.astype(np.float32), (_IMAGE_SIZE, _IMAGE_SIZE), interpolation=cv2.INTER_AREA)
    coefficients = cv2.dct(resized)[:_FREQUENCY_COUNT, :_FREQUENCY_COUNT].ravel()
    coefficients[np.argsort(np.abs(coefficients))[:-_STRONG_COUNT]] = 0
    return np.packbits([coefficients > 0, coefficients < 0]).tobytes().hex()


def _unpack_signs(fingerprints: Sequence[str]) -> FloatArray:
    bits = np.unpackbits(np.frombuffer(bytes.fromhex("".join(fingerprints)), np.uint8))
    planes = bits.reshape(-1, 2, _COEFFICIENT_COUNT).astype(np.float32)
    return planes[:, 0] - planes[:, 1]
