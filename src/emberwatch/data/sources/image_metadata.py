"""The digest, size and thumbnail of image files, with a cache so that each file is decoded once."""

import hashlib
import os
import sqlite3
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import cv2

from emberwatch.errors import ImageError
from emberwatch.images import decode_image
from emberwatch.paths import STATE_DIRECTORY
from emberwatch.utils.processes import get_cpu_count

METADATA_CACHE_FILE = STATE_DIRECTORY / "images.sqlite"
THUMBNAIL_SIZE = 32
_BATCH_SIZE = 512
_MAX_THREADS = 8
# A change to the stored values needs new table names, so that an older cache is only a miss.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS files_1 (path BLOB PRIMARY KEY, stamp TEXT, digest TEXT);
CREATE TABLE IF NOT EXISTS pictures_1 (digest TEXT PRIMARY KEY, width INT, height INT, thumbnail BLOB);
"""


class ImageMetadata(NamedTuple):
    digest: str
    width: int
    height: int
    thumbnail: bytes


def compute_digest(content: bytes) -> str:
    """Return the identity of an image in manifests and in the split record."""
    return hashlib.sha256(content).hexdigest()[:32]


def read_image_metadata(paths: Sequence[str], cache_path: Path | None) -> list[ImageMetadata | str]:
    """Return the metadata of each file, or the reason why it is not a readable image."""
    results: list[ImageMetadata | str] = []
    with closing(_open_cache(cache_path)) as cache, ThreadPoolExecutor(min(_MAX_THREADS, get_cpu_count())) as pool:
        for start in range(0, len(paths), _BATCH_SIZE):
            batch = paths[start : start + _BATCH_SIZE]
            signatures = {path: _get_file_signature(path) for path in batch} if cache_path else {}
            cached = {path: _read_cache(cache, path, signature) for path, signature in signatures.items()}
            misses = [path for path in batch if not cached.get(path)]
            decoded = dict(zip(misses, pool.map(_decode_metadata, misses), strict=True))
            results += [cached.get(path) or decoded[path] for path in batch]
            if cache_path:
                _write_cache(cache, [(path, signatures[path], metadata) for path, metadata in decoded.items()])
    return results


def cache_copied_images(copies: Sequence[tuple[str, ImageMetadata]], cache_path: Path) -> None:
    """Record the metadata of files that were just copied, so that the next run does not decode them."""
    with closing(_open_cache(cache_path)) as cache:
        _write_cache(cache, [(path, _get_file_signature(path), metadata) for path, metadata in copies])


def _open_cache(path: Path | None) -> sqlite3.Connection:
    """Open the cache. A damaged one is replaced, and an unwritable one, as on a full disk, is not used."""
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
    connection = sqlite3.connect(path or ":memory:", timeout=60)
    try:
        connection.executescript(_SCHEMA)
    except sqlite3.DatabaseError as error:
        connection.close()
        if not path or isinstance(error, sqlite3.OperationalError):
            return _open_cache(None)
        path.unlink()
        return _open_cache(path)
    return connection


def _get_cache_key(path: str) -> bytes:
    return os.fsencode(os.path.abspath(path))  # noqa: PTH100 (pathlib would double the time of a cached run)


def _get_file_signature(path: str) -> str:
    """Return a value that changes with the file, even if its modification time is restored."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def _read_cache(cache: sqlite3.Connection, path: str, signature: str) -> ImageMetadata | None:
    query = "SELECT pictures_1.* FROM files_1 JOIN pictures_1 USING (digest) WHERE path = ? AND stamp = ?"
    row = cache.execute(query, (_get_cache_key(path), signature)).fetchone()
    return ImageMetadata(*row) if row else None


def _write_cache(cache: sqlite3.Connection, rows: Sequence[tuple[str, str, ImageMetadata | str]]) -> None:
    with suppress(sqlite3.OperationalError), cache:
        for path, signature, metadata in rows:
            if isinstance(metadata, ImageMetadata):
                cache.execute(
                    "REPLACE INTO files_1 VALUES (?, ?, ?)", (_get_cache_key(path), signature, metadata.digest)
                )
                cache.execute("INSERT OR IGNORE INTO pictures_1 VALUES (?, ?, ?, ?)", metadata)


def _decode_metadata(path: str) -> ImageMetadata | str:
    try:
        content = Path(path).read_bytes()
        image = decode_image(content, at_least=THUMBNAIL_SIZE * 3 // 2)
    except OSError as error:
        return f"the image cannot be read: {error.strerror}"
    except ImageError as error:
        return str(error).rstrip(".")
    thumbnail = cv2.resize(image.pixels, (THUMBNAIL_SIZE, THUMBNAIL_SIZE), interpolation=cv2.INTER_AREA)
    return ImageMetadata(compute_digest(content), image.width, image.height, thumbnail.tobytes())
