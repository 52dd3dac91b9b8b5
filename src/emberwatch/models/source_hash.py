"""The cache key of results that depend only on the code of this package."""

from pathlib import Path

from emberwatch.utils.files import hash_bytes


def hash_model_source() -> str:
    return hash_bytes(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))))
