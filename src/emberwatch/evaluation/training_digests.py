"""The record of a model's training images, stored beside the model as `<name>.seen.json`.

File digests identify exact copies. Fingerprints identify re-encoded, resized and mirrored copies.
"""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from emberwatch.data.fingerprints import compute_fingerprints, match_fingerprints
from emberwatch.evaluation.metrics.average_precision import BoolArray
from emberwatch.sample import Sample
from emberwatch.utils.files import hash_file, read_json, write_atomically
from emberwatch.utils.format_version import check_format_version

FORMAT_VERSION = 1
SUFFIX = ".seen.json"


def write_training_digests(model: Path, images: Iterable[Path], *ancestors: Path | None) -> None:
    """Record `images` and the training images of `ancestors`: the starting weights and the teacher."""
    digests, fingerprints = _read_records(ancestors)
    if unique_images := list(set(images)):
        digests.update(map(hash_file, unique_images))
        fingerprints.update(compute_fingerprints(unique_images))
    record = {"format_version": FORMAT_VERSION, "images": sorted(digests), "fingerprints": sorted(fingerprints)}
    write_atomically(model.with_suffix(SUFFIX), json.dumps(record))


def read_training_digests(model: Path) -> set[str]:
    """Return the file digests of the training images of `model`, which are empty if it has no record."""
    return _read_records([model])[0]


def find_held_out_samples(samples: Sequence[Sample], *models: Path | None) -> BoolArray:
    """Return a mask of the `samples` that are not training images of any of `models`, nor copies of one."""
    digests, fingerprints = _read_records(models)
    is_trained = np.array([bool(digests) and hash_file(sample.image) in digests for sample in samples], bool)
    if fingerprints and samples:
        is_trained |= match_fingerprints(compute_fingerprints([sample.image for sample in samples]), list(fingerprints))
    return ~is_trained


def _read_records(models: Iterable[Path | None]) -> tuple[set[str], set[str]]:
    """Return the union of the file digests, and that of the fingerprints, which 0.2.0 did not write."""
    digests: set[str] = set()
    fingerprints: set[str] = set()
    for model in models:
        if model and (path := model.with_suffix(SUFFIX)).exists():
            record = read_json(path)
            check_format_version(path, record["format_version"], FORMAT_VERSION)
            digests.update(record["images"])
            fingerprints.update(record.get("fingerprints", ()))
    return digests, fingerprints
