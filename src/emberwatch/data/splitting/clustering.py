"""Grouping of the images of one scene: copies, near-copies and frames of one recording.

Joining two unrelated images costs a little balance, while separating two frames of one video inflates every score.
The similarity threshold is therefore as low as chance matches allow.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from emberwatch.boxes import IntArray
from emberwatch.data.splitting.filename_groups import IndexPairs, find_name_links
from emberwatch.data.splitting.similarity import ImageDescriptors

NEAR_COPY_SIMILARITY = 0.85
_MIN_THRESHOLD = 0.65
_THRESHOLD_STEP = 0.015
_THRESHOLD_DISCOUNT = 0.08  # for consecutively numbered images, and for outliers
_MIN_RECORDING_SIZE = 5
_MAX_COMPARED_FRAMES = 4000
# A group above both fractions, of its source and of all images, may be a chain of chance matches.
_MAX_SOURCE_FRACTION, _MAX_TOTAL_FRACTION = 0.6, 0.25
_MIN_CORE_FRACTION = 0.7  # a group is one scene if near-copies connect this fraction of it


class _NameLinks(NamedTuple):
    """Pairs of image indices, each array of shape (n, 2)."""

    certain: IntArray
    consecutive: IntArray

    def drop_consecutive(self) -> "_NameLinks":
        return _NameLinks(self.certain, self.consecutive[:0])


def find_groups(names: Sequence[str], descriptors: ImageDescriptors) -> list[list[int]]:
    """Return the image indices of each scene. `names` are paths that begin with the source's directory.

    Each source is first grouped alone, because fewer scenes allow a lower threshold.
    """
    links = _NameLinks(*map(_to_pair_array, find_name_links(names)))
    sources = np.unique([name.partition("/")[0] if "/" in name else "" for name in names], return_inverse=True)[1]
    groups: list[IntArray] = []
    for source in range(sources.max() + 1):
        groups += _cluster_images(np.flatnonzero(sources == source), descriptors, links, len(names))
    if sources.any():
        links = _NameLinks(_to_pair_array([pair for group in groups for pair in pairwise(group)]), _to_pair_array([]))
        groups = _cluster_images(np.arange(len(names)), descriptors, links, len(names))
    return sorted(group.tolist() for group in groups)


def _to_pair_array(pairs: IndexPairs) -> IntArray:
    return np.array(pairs, int).reshape(-1, 2)


def _cluster_images(
    images: IntArray, descriptors: ImageDescriptors, links: _NameLinks, total_count: int
) -> list[IntArray]:
    scenes, threshold = _DisjointSet(images, descriptors, links), math.inf
    while (next_threshold := _compute_threshold(len(scenes))) < threshold - _THRESHOLD_STEP:
        threshold = next_threshold
        scenes.join_similar(threshold)
    *groups, largest = sorted(scenes.list_groups(), key=len)
    is_oversized = len(largest) > max(_MAX_SOURCE_FRACTION * len(images), _MAX_TOTAL_FRACTION * total_count)
    groups += _split_oversized_group(largest, descriptors, links, threshold) if is_oversized else [largest]
    return _attach_outliers(groups, descriptors, threshold - _THRESHOLD_DISCOUNT)


def _compute_threshold(scene_count: int) -> float:
    """Return a threshold above the best chance match, which rises with `scene_count`."""
    return min(NEAR_COPY_SIMILARITY, max(_MIN_THRESHOLD, 0.57 + 0.065 * math.log10(scene_count)))


def _split_oversized_group(
    group: IntArray, descriptors: ImageDescriptors, links: _NameLinks, threshold: float
) -> list[IntArray]:
    """Split `group` by raising the threshold for its largest part, unless it has a core of near-copies."""

    def partition_images(images: IntArray, min_similarity: float) -> list[IntArray]:
        used_links = links if min_similarity < NEAR_COPY_SIMILARITY else links.drop_consecutive()
        partition = _DisjointSet(images, descriptors, used_links)
        partition.join_similar(min_similarity)
        return partition.list_groups()

    if max(map(len, partition_images(group, NEAR_COPY_SIMILARITY))) >= _MIN_CORE_FRACTION * len(group):
        return [group]
    parts = [group]
    while len(parts[-1]) > len(group) / 3 and threshold < NEAR_COPY_SIMILARITY:
        threshold += _THRESHOLD_STEP
        parts = sorted(parts[:-1] + partition_images(parts[-1], min(threshold, NEAR_COPY_SIMILARITY)), key=len)
    return parts


def _attach_outliers(groups: list[IntArray], descriptors: ImageDescriptors, threshold: float) -> list[IntArray]:
    """If most images are frames of recordings, join each small group to the most similar recording."""
    recordings = [group for group in groups if len(group) >= _MIN_RECORDING_SIZE]
    outliers = [group for group in groups if len(group) < _MIN_RECORDING_SIZE]
    if not outliers or sum(map(len, recordings)) < 2 * sum(map(len, outliers)):
        return groups
    recording_indices = {image: index for index, group in enumerate(recordings) for image in group.tolist()}
    frames = np.array(list(recording_indices)[:: 1 + len(recording_indices) // _MAX_COMPARED_FRAMES])
    nearest, similarity = descriptors.find_nearest(np.concatenate(outliers), frames)
    for outlier, end in zip(outliers, np.cumsum([len(outlier) for outlier in outliers]), strict=True):
        best = end - len(outlier) + similarity[end - len(outlier) : end].argmax()
        if similarity[best] >= threshold:
            index = recording_indices[nearest[best]]
            recordings[index] = np.union1d(recordings[index], outlier)
        else:
            recordings.append(outlier)
    return recordings


class _DisjointSet:
    """Disjoint sets of images. Each image stores the id of its set, so a block of pairs is checked at once."""

    def __init__(self, images: IntArray, descriptors: ImageDescriptors, links: _NameLinks) -> None:
        self._images, self._descriptors = images, descriptors
        self._set_ids = np.arange(images.max() + 1, dtype=np.int32)
        self._members = {index: [index] for index in images.tolist()}
        certain_pairs, self._consecutive_pairs = (pairs[np.isin(pairs, images).all(axis=1)] for pairs in links)
        for pair in certain_pairs:
            self._join_images(pair)

    def __len__(self) -> int:
        return len(self._members)

    def list_groups(self) -> list[IntArray]:
        return [np.sort(members) for members in self._members.values()]

    def join_similar(self, threshold: float) -> None:
        pairs = self._consecutive_pairs
        for pair in pairs[self._descriptors.compare_pairs(*pairs.T) >= threshold - _THRESHOLD_DISCOUNT]:
            self._join_images(pair)
        for neighborhood in self._descriptors.iterate_neighborhoods(self._images):
            for rows, similarity in self._descriptors.iterate_blocks(neighborhood):
                columns = neighborhood[: similarity.shape[1]]
                is_linked = (similarity >= threshold) & (self._set_ids[rows, None] != self._set_ids[columns])
                for row in np.flatnonzero(is_linked.any(axis=1)):
                    self._join_images(np.append(columns[is_linked[row]], rows[row]))

    def _join_images(self, images: IntArray) -> None:
        set_ids = set(self._set_ids[images].tolist())
        *smaller_ids, largest_id = sorted(set_ids, key=lambda set_id: len(self._members[set_id]))
        for set_id in smaller_ids:
            self._set_ids[self._members[set_id]] = largest_id
            self._members[largest_id] += self._members.pop(set_id)
