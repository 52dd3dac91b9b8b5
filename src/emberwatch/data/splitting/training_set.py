"""Corrections of the training split: copies of held-out images are dropped, and near-duplicates share their weight."""

from collections.abc import Sequence

import numpy as np

from emberwatch.data.manifest import ManifestEntry
from emberwatch.data.settings import LABEL_STUDIO_SOURCE, VERDICTS_SOURCE
from emberwatch.data.splitting.copy_detection import find_copies
from emberwatch.data.splitting.similarity import ImageDescriptors

DROPPED = "dropped"
"""The `ManifestEntry.split` of an image that is not used."""
NEAR_DUPLICATE_SIMILARITY = 0.95
_MAX_COMPARED_IMAGES = 4000


def drop_held_out_copies(entries: Sequence[ManifestEntry], descriptors: ImageDescriptors) -> list[str]:
    """Set the split of each training image that matches a validation or test image to `DROPPED`. Return warnings.

    Frames from the site's own cameras are kept: they are no copies, and operators labelled them to be learnt.
    """
    is_training = np.array([entry.split == "train" for entry in entries])
    is_site_frame = np.array([entry.source in (LABEL_STUDIO_SOURCE, VERDICTS_SOURCE) for entry in entries])
    queries = np.flatnonzero(is_training & ~is_site_frame)
    copies = [entries[index] for index in queries[find_copies(descriptors, queries, np.flatnonzero(~is_training))]]
    if not copies:
        return []
    positive_count = sum(bool(entry.boxes) for entry in entries if entry.split == "train")
    if positive_count and positive_count == sum(bool(entry.boxes) for entry in copies):
        return [
            "Every training image with a box matches a validation or test image. They are trained on, "
            "so the scores are too high. Add images of other scenes."
        ]
    for entry in copies:
        entry.split = DROPPED
    return [f"{len(copies):,} training image(s) match a validation or test image, and are dropped."]


def share_duplicate_weights(
    entries: Sequence[ManifestEntry], descriptors: ImageDescriptors, groups: Sequence[Sequence[int]]
) -> None:
    """Divide the weight of each training image by the square root of its number of near-duplicates, itself included."""
    for group in groups:
        members = np.array([index for index in group if entries[index].split == "train"], int)
        if len(members) < 2:
            continue
        sample = members[:: 1 + len(members) // _MAX_COMPARED_IMAGES]
        for rows, similarity in descriptors.iterate_blocks(members, sample):
            is_duplicate = (similarity >= NEAR_DUPLICATE_SIMILARITY) & (rows[:, None] != sample)
            counts = 1 + is_duplicate.sum(axis=1) * len(members) / len(sample)
            for index, count in zip(rows.tolist(), counts.tolist(), strict=True):
                entries[index].weight = round(entries[index].weight / count**0.5, 6)
