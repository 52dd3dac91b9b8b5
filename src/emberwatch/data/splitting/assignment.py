"""Assignment of images to the training, validation and test splits, so that no scene is in two of them."""

from collections.abc import Container, Mapping, Sequence

import numpy as np

from emberwatch import CLASSES
from emberwatch.boxes import FloatArray, IntArray
from emberwatch.data.manifest import ManifestEntry
from emberwatch.data.settings import SPLITS, SplitSettings
from emberwatch.data.sources.image_metadata import compute_digest
from emberwatch.data.splitting.clustering import NEAR_COPY_SIMILARITY, find_groups
from emberwatch.data.splitting.similarity import ImageDescriptors

TRAIN, VAL, TEST, UNASSIGNED = 0, 1, 2, -1
_IDENTICAL_SIMILARITY = 0.99
# A group above this fraction of a held-out split would dominate its score, and goes to training if that has room.
_MAX_HELD_OUT_FRACTION = 0.25


def assign_splits(
    entries: Sequence[ManifestEntry],
    descriptors: ImageDescriptors,
    groups: list[list[int]],
    settings: SplitSettings,
    recorded: Mapping[str, str],
    single_split_sources: Container[str] = (),
) -> list[str]:
    """Return the split of each entry, by the first rule that applies.

    1. An image keeps its split in `recorded`, which maps digests to splits.
    2. An image of `single_split_sources` goes to that source's split.
    3. A near-copy of a validation or test image goes to that image's split.
    4. An image goes to the split that its source declares, if that is kept.
    5. An image joins its group. If the group spans several splits, each new scene in it joins its best match.
    6. A new group goes where it best balances the fractions of images, of each class and of negatives.
    """
    split_indices = _to_split_indices([recorded.get(entry.digest) for entry in entries])
    declared_indices = _to_split_indices([entry.split for entry in entries])
    is_fixed = np.array([entry.source in single_split_sources for entry in entries])
    split_indices = np.where(is_fixed & (split_indices == UNASSIGNED), declared_indices, split_indices)
    _assign_near_copies(split_indices, descriptors)
    split_indices = np.where(split_indices == UNASSIGNED, declared_indices, split_indices)
    _assign_near_copies(split_indices, descriptors)
    for group in groups:
        _extend_group(split_indices, np.array(group), entries, descriptors)
    new_groups = _shuffle_groups([g for g in groups if split_indices[g[0]] == UNASSIGNED], entries, settings.seed)
    strata = _compute_strata(entries) * ~is_fixed[:, None]
    _assign_groups(split_indices, new_groups, strata, np.array(settings.fractions))
    return [SPLITS[index] for index in split_indices]


def _to_split_indices(splits: Sequence[str | None]) -> IntArray:
    return np.array([SPLITS.index(split) if split in SPLITS else UNASSIGNED for split in splits])


def _assign_near_copies(split_indices: IntArray, descriptors: ImageDescriptors) -> None:
    """Assign near-copies of held-out images. With one fixed camera in several splits, the nearer split is used."""
    unassigned = np.flatnonzero(split_indices == UNASSIGNED)
    nearest, similarity = descriptors.find_nearest(unassigned, np.flatnonzero(split_indices > TRAIN))
    copies = np.flatnonzero(similarity >= NEAR_COPY_SIMILARITY)
    _, training_similarity = descriptors.find_nearest(unassigned[copies], np.flatnonzero(split_indices == TRAIN))
    copies = copies[similarity[copies] >= training_similarity.clip(max=_IDENTICAL_SIMILARITY)]
    split_indices[unassigned[copies]] = split_indices[nearest[copies]]


def _extend_group(
    split_indices: IntArray, group: IntArray, entries: Sequence[ManifestEntry], descriptors: ImageDescriptors
) -> None:
    unassigned, assigned = group[split_indices[group] == UNASSIGNED], group[split_indices[group] != UNASSIGNED]
    if len(set(split_indices[assigned].tolist())) == 1:
        split_indices[unassigned] = split_indices[assigned[0]]
    elif len(unassigned) and len(assigned):
        nearest, similarity = descriptors.find_nearest(unassigned, assigned)
        for scene in find_groups([entries[index].image for index in unassigned], descriptors.select_subset(unassigned)):
            split_indices[unassigned[scene]] = split_indices[nearest[scene][similarity[scene].argmax()]]


def _shuffle_groups(groups: list[list[int]], entries: Sequence[ManifestEntry], seed: int) -> list[list[int]]:
    """Sort by descending size, then by a hash of content and `seed`, which depends on no name and no library."""

    def get_sort_key(group: list[int]) -> tuple[int, str]:
        return -len(group), compute_digest(f"{seed} {min(entries[index].digest for index in group)}".encode())

    return sorted(groups, key=get_sort_key)


def _compute_strata(entries: Sequence[ManifestEntry]) -> FloatArray:
    """Return the indicators that are balanced: 1 for every image, one for each class, and one for negatives."""
    labels = range(len(CLASSES))
    return np.array([[1, *(label in entry.labels for label in labels), not entry.labels] for entry in entries], float)


def _assign_groups(split_indices: IntArray, groups: list[list[int]], strata: FloatArray, fractions: FloatArray) -> None:
    """Assign each group to the split where it most reduces the chi-squared distance from the target counts."""
    targets = fractions[:, None] * strata.sum(axis=0).clip(min=1)
    counts = np.stack([strata[split_indices == split].sum(axis=0) for split in (TRAIN, VAL, TEST)])
    max_held_out_size = max(1, _MAX_HELD_OUT_FRACTION * targets[VAL:, 0].min())
    for position, group in enumerate(groups):
        group_counts = strata[group].sum(axis=0)
        empty_splits = [split for split in (VAL, TEST) if not counts[split, 0]]
        has_untrained_class = ((counts[TRAIN] == 0) & (group_counts > 0))[:-1].any()
        if has_untrained_class:
            split = TRAIN
        elif len(groups) - position <= len(empty_splits):
            split = empty_splits[0]
        elif len(group) > max_held_out_size and (counts[TRAIN] + group_counts <= targets[TRAIN]).all():
            split = TRAIN
        else:
            split = int((((counts + group_counts / 2) / targets) @ group_counts).argmin())
        split_indices[group] = split
        counts[split] += group_counts
