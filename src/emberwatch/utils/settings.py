"""The base class and the error messages that all settings files share."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """An immutable, validated section of a settings file. Field names are its keys, and so are public."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        hide_input_in_errors=True,
        defer_build=True,
    )


def suggest_key(unknown_key: str, known_keys: Iterable[str]) -> str:
    """Return a sentence that suggests the nearest of `known_keys`.

    Dotted keys are also compared by their last part, so that a correct name in the wrong section is found.
    """

    def compute_similarity(known_key: str) -> float:
        pairs = (unknown_key, known_key), (unknown_key.rpartition(".")[2], known_key.rpartition(".")[2])
        return sum(difflib.SequenceMatcher(None, *pair).ratio() for pair in pairs)

    return f"Did you mean {max(known_keys, key=compute_similarity)}?"


def format_validation_error(error: Mapping[str, Any]) -> str:
    """Describe one item of `ValidationError.errors()` by its dotted key. The value, which may be secret, is omitted."""
    key = ".".join(str(part) for part in error["loc"])
    reason = error["msg"].removeprefix("Value error, ")
    return f"{key}{': ' if key else ''}{reason}{'' if reason.endswith(('.', '?')) else '.'}"
