"""Storage of a model's matches on a test set, so that runs can be compared later without their images."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from emberwatch import CLASSES
from emberwatch.evaluation.metrics.average_precision import Matches
from emberwatch.utils.format_version import check_format_version

FORMAT_VERSION = 1
FILE_NAME = "outcomes.npz"


def write_matches(matches: dict[str, Matches], path: Path) -> None:
    arrays: dict[str, Any] = {f"{name}_{key}": value for name in CLASSES for key, value in vars(matches[name]).items()}
    np.savez_compressed(path, format_version=FORMAT_VERSION, **arrays)


def read_matches(path: Path) -> dict[str, Matches]:
    with np.load(path) as arrays:
        check_format_version(path, int(arrays["format_version"]), FORMAT_VERSION)
        return {name: Matches(*(arrays[f"{name}_{field.name}"] for field in fields(Matches))) for name in CLASSES}
