"""Detection of copies between two sets of images, also after cropping, mirroring, resizing or re-encoding.

1. Color and structure descriptors shortlist a few candidates for each image.
2. Each candidate, and its mirror image, is compared at 8×8 pixels with a grid of crops of the image.
3. The best crop is aligned at the thumbnail's resolution, where the fine detail must agree.
"""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from emberwatch.boxes import FloatArray, IntArray
from emberwatch.data.sources.image_metadata import THUMBNAIL_SIZE
from emberwatch.data.splitting.similarity import ImageDescriptors

_CANDIDATE_COUNT = 32
_COARSE_SIZE = 8
_MIN_COARSE_CORRELATION = 0.88
_MIN_DETAIL_CORRELATION = 0.9
_MIN_DETAIL_LEVEL = 0.5  # in gray levels; a flatter image has nothing to identify it
_MAX_ALIGNMENTS_PER_IMAGE = 4
_MAX_IDENTITY_SHIFT_PX = 0.3
_MAX_REENCODING_ERROR = 8  # in gray levels of the thumbnail
_MAX_RESAMPLING_ERROR = 0.25  # as a fraction of the range of gray levels around a pixel
_ECC_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 1e-3)
_WINDOWS = np.array(
    [
        (start, length)
        for length in (1, 0.92, 0.84, 0.76, 0.68, 0.6, 0.52)
        for start in np.linspace(0, 1 - length, 1 + round((1 - length) / 0.06))
    ]
)
"""The (start, length) of each crop along one axis, as fractions of the side."""


def find_copies(descriptors: ImageDescriptors, queries: IntArray, references: IntArray) -> NDArray[np.bool_]:
    """Return for each of `queries` whether it is a copy or a crop of one of `references`, or one of those of it."""
    is_copy = np.zeros(len(descriptors.thumbnails), bool)
    if not (len(queries) and len(references)):
        return is_copy[queries]
    matcher = _CropMatcher(descriptors)
    for query, candidates in _shortlist_candidates(descriptors, queries, references):
        is_copy[query] = next(matcher.find_crops(query, candidates), None) is not None
    for reference, candidates in _shortlist_candidates(descriptors, references, queries):
        is_copy[list(matcher.find_crops(reference, candidates[~is_copy[candidates]]))] = True
    return is_copy[queries]


def _shortlist_candidates(
    descriptors: ImageDescriptors, rows: IntArray, columns: IntArray
) -> Iterator[tuple[int, IntArray]]:
    """Yield each of `rows` with its most similar `columns`. Color has full weight, since a crop keeps no structure."""
    count = min(_CANDIDATE_COUNT, len(columns))
    for batch, similarity in descriptors.iterate_blocks(rows, columns, color_weight=1):
        yield from zip(batch.tolist(), columns[np.argpartition(similarity, -count)[:, -count:]], strict=True)


def _compute_resampling_matrix() -> FloatArray:
    """Return the matrix that averages the pixels of one axis into `_COARSE_SIZE` cells for each of `_WINDOWS`."""
    edges = THUMBNAIL_SIZE * (_WINDOWS[:, :1] + _WINDOWS[:, 1:] * np.linspace(0, 1, _COARSE_SIZE + 1))
    overlaps = np.diff((edges[..., None] - np.arange(THUMBNAIL_SIZE)).clip(0, 1), axis=1)
    return (overlaps / overlaps.sum(axis=2, keepdims=True)).astype(np.float32)


class _CropMatcher:
    def __init__(self, descriptors: ImageDescriptors) -> None:
        thumbnails = np.asarray(descriptors.thumbnails)
        self._grays = np.stack([cv2.cvtColor(thumbnail, cv2.COLOR_RGB2GRAY) for thumbnail in thumbnails])
        # Removing the mean of each row and column leaves what is particular to a scene, without its horizon.
        resampling = _compute_resampling_matrix()
        resampling -= resampling.mean(axis=1, keepdims=True)
        self._resampling = resampling.reshape(-1, THUMBNAIL_SIZE)
        coarse = resampling[0] @ self._grays @ resampling[0].T
        coarse = np.stack([coarse, coarse[..., ::-1]], axis=1).reshape(len(coarse), 2, -1)
        self._coarse = coarse / np.linalg.norm(coarse, axis=2, keepdims=True).clip(min=1e-3)
        lengths = _WINDOWS[:, 1]
        self._rows, self._columns = np.nonzero(np.abs(lengths[:, None] - lengths) < 0.33)

    def find_crops(self, image: int, candidates: IntArray) -> Iterator[int]:
        """Yield those of `candidates` that show `image` or a part of it."""
        if not len(candidates):
            return
        gray = self._grays[image].astype(np.float32)
        cells = (self._resampling @ gray @ self._resampling.T).reshape(len(_WINDOWS), _COARSE_SIZE, len(_WINDOWS), -1)
        crops = cells[self._rows, :, self._columns].reshape(len(self._rows), -1)
        correlations = self._coarse[candidates].reshape(-1, _COARSE_SIZE**2) @ crops.T
        correlations /= np.sqrt(np.einsum("ij,ij->i", crops, crops)) + 1e-3
        best_correlations = correlations.max(axis=1)
        for row in np.argsort(-best_correlations)[:_MAX_ALIGNMENTS_PER_IMAGE].tolist():
            if best_correlations[row] < _MIN_COARSE_CORRELATION:
                return
            candidate, is_mirrored, crop = int(candidates[row // 2]), bool(row % 2), correlations[row].argmax()
            part = self._grays[candidate, :, :: -1 if is_mirrored else 1].astype(np.float32)
            if _verify_crop(gray, part, _WINDOWS[self._rows[crop]], _WINDOWS[self._columns[crop]], is_mirrored):
                yield candidate


def _verify_crop(
    image: FloatArray, part: FloatArray, vertical: FloatArray, horizontal: FloatArray, is_mirrored: bool
) -> bool:
    """Return True if `part` shows approximately the windows `vertical` and `horizontal` of `image`."""
    (top, height), (left, width) = vertical, horizontal
    warp = np.array(
        [[width, 0, left * THUMBNAIL_SIZE + (width - 1) / 2], [0, height, top * THUMBNAIL_SIZE + (height - 1) / 2]],
        np.float32,
    )
    try:
        _, warp = cv2.findTransformECC(part, image, warp, cv2.MOTION_AFFINE, _ECC_CRITERIA, None, 1)  # type: ignore[call-overload]
    except cv2.error:  # raised when the alignment does not converge
        return False
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    aligned = cv2.warpAffine(image, warp, part.shape, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    first, second = _extract_detail(np.asarray(aligned, np.float32)), _extract_detail(part)
    first_level, second_level = float(first.std()), float(second.std())
    if min(first_level, second_level) < _MIN_DETAIL_LEVEL:
        return False
    if float((first * second).mean()) < _MIN_DETAIL_CORRELATION * first_level * second_level:
        return False
    corner_shift = np.abs((warp - np.eye(2, 3)) @ [[0, THUMBNAIL_SIZE], [0, THUMBNAIL_SIZE], [1, 1]]).max()
    return bool(is_mirrored or corner_shift > _MAX_IDENTITY_SHIFT_PX or _is_same_frame(image, part))


def _extract_detail(image: FloatArray) -> FloatArray:
    """Return a band-passed image, compressed so that no single bright edge decides the correlation."""
    detail = cv2.GaussianBlur(image, (3, 3), 0.8) - cv2.GaussianBlur(image, (7, 7), 1.6)
    return np.asarray(detail / np.sqrt(np.abs(detail) + 1))


def _is_same_frame(first: FloatArray, second: FloatArray) -> bool:
    """Distinguish a re-encoded copy from another frame of a fixed camera, in which something differs locally."""
    first, second = first - first.mean(), second - second.mean()
    errors = np.abs(first * (second.std() / first.std()) - second)
    local_ranges = np.minimum(
        *(cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((3, 3))) for image in (first, second))
    )
    return bool((errors <= _MAX_REENCODING_ERROR + _MAX_RESAMPLING_ERROR * local_ranges).all())
