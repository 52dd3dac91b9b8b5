"""Atomic writes, JSON files and content hashes."""

import hashlib
import json
import os
import uuid
from pathlib import Path
from typing import Any


def write_atomically(path: Path, content: bytes | str) -> None:
    """Write `path` so that readers see its old content or its new content, even if the writer is killed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with temporary_path.open("wb") as stream:
            stream.write(content.encode() if isinstance(content, str) else content)
            stream.flush()
            os.fsync(stream.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def write_json(path: Path, content: Any) -> None:
    write_atomically(path, json.dumps(content, indent=2) + "\n")


def hash_bytes(content: bytes) -> str:
    """Return the truncated SHA-256 that identifies a file. For a model file it is `Detector.version`."""
    return hashlib.sha256(content).hexdigest()[:12]


def hash_file(path: Path) -> str:
    return hash_bytes(path.read_bytes())
