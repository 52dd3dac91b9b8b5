"""The cost of every built-in variant. Counting takes seconds, so it is cached until the code changes."""

import json
from contextlib import suppress
from typing import Any

from emberwatch.models.source_hash import hash_model_source
from emberwatch.models.variants import VARIANTS
from emberwatch.paths import get_cache_directory
from emberwatch.utils.files import write_atomically


def list_variant_costs() -> list[dict[str, Any]]:
    cache_path = get_cache_directory() / f"variants-{hash_model_source()}.json"
    if cache_path.exists():
        return json.loads(cache_path.read_bytes())
    from emberwatch.models.complexity import compute_complexity

    rows = [{"name": name, **compute_complexity(variant)} for name, variant in VARIANTS.items()]
    with suppress(OSError):  # a read-only home
        write_atomically(cache_path, json.dumps(rows))
    return rows
