"""Verifier features of boxes in image files, cached on disk. The backbone is frozen, so they never change."""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np

from emberwatch.boxes import FloatArray
from emberwatch.images import ImageArray, decode_image
from emberwatch.paths import STATE_DIRECTORY, VERIFIER_BACKBONE
from emberwatch.runtime.verifier import FEATURE_COUNT, MAX_VERIFIED_BOXES, FeatureExtractor, VerifierHead, crop_box
from emberwatch.utils.files import hash_file

FEATURE_CACHE_FILE = STATE_DIRECTORY / "verifier-features.sqlite"
MAX_CACHED_CROPS = 50_000
LOCK_TIMEOUT_S = 60


class FeatureCache(FeatureExtractor):
    """A context manager. With `path=None`, features are cached in memory."""

    def __init__(self, path: Path | None = None, threads: int | None = None) -> None:
        super().__init__(threads)
        try:
            self._connection = _open_database(path)
        except sqlite3.DatabaseError:  # a damaged or locked cache must not stop a run
            self._connection = _open_database(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def extract_features(self, image: ImageArray, box: FloatArray) -> FloatArray:
        inputs = b"".join(array.tobytes() for array in crop_box(image, box))
        key = f"{_hash_backbone()} {hashlib.sha256(inputs).hexdigest()}"
        row = self._connection.execute("SELECT value FROM features WHERE key = ?", (key,)).fetchone()
        if row is None:
            row = (super().extract_features(image, box).astype("<f2").tobytes(),)
            self._connection.execute("INSERT OR IGNORE INTO features VALUES (?, ?)", (key, *row))
        return np.frombuffer(row[0], "<f2").astype(np.float32)

    def iterate_features(self, image_path: Path, boxes: FloatArray) -> Iterator[FloatArray]:
        """Yield the features of each xyxy box, in pixels of the image file."""
        if len(boxes):
            image = decode_image(image_path).pixels
            yield from (self.extract_features(image, box) for box in boxes)

    def accepts_any_box(self, head: VerifierHead | None, image_path: Path, boxes: FloatArray) -> bool:
        """Return True if `head` accepts one of `boxes`. Without a head, every box is accepted."""
        if head is None or not len(boxes):
            return bool(len(boxes))
        features = self.iterate_features(image_path, boxes[:MAX_VERIFIED_BOXES])
        return any(head.compute_logits(row) >= head.threshold for row in features)


def stack_features(rows: Iterable[FloatArray]) -> FloatArray:
    """Return an array of shape (n, FEATURE_COUNT), also for no `rows`."""
    return np.array(list(rows), np.float32).reshape(-1, FEATURE_COUNT)


def _open_database(path: Path | None) -> sqlite3.Connection:
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
    connection = sqlite3.connect(path or ":memory:", LOCK_TIMEOUT_S, isolation_level=None)
    connection.execute("PRAGMA synchronous = OFF")
    connection.execute("CREATE TABLE IF NOT EXISTS features (key TEXT PRIMARY KEY, value BLOB)")
    connection.execute("DELETE FROM features WHERE rowid <= (SELECT max(rowid) FROM features) - ?", (MAX_CACHED_CROPS,))
    return connection


@cache
def _hash_backbone() -> str:
    return hash_file(VERIFIER_BACKBONE)
