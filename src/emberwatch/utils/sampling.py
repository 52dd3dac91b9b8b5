"""Deterministic subsampling."""

from collections.abc import Sequence
from typing import TypeVar

Item = TypeVar("Item")


def sample_evenly(items: Sequence[Item], count: int) -> list[Item]:
    """Return at most `count` of `items`, evenly spaced and in order."""
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]
