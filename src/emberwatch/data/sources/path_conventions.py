"""What the names of files and directories in an export mean: a split, or a role such as `images`."""

import re
import unicodedata
from functools import lru_cache

DirectoryKey = tuple[str, ...]

_ROLE_NAME = re.compile(
    r"(jpeg|jpg|png)?(images?|imgs?)|labels?(txt|me)?|annotations?|anns?|xmls?|txts?|jsons?|yolo|voc|coco|\.*"
)
_SPLIT_NAME = re.compile(r"(?:^|[_\- .])(?:(train)(?:ing)?|(val)(?:id|idation)?|(test)(?:ing)?)(?:\d{4}|[_\- ]?set)?$")


def normalize_name(name: str) -> str:
    """Return the same text for names that differ only in case or in Unicode normalization."""
    return unicodedata.normalize("NFKC", name).casefold()


def parse_split_name(name: str) -> str | None:
    """Return the split that a name such as `valid`, `train2017` or `instances_test` denotes."""
    match = _SPLIT_NAME.search(name.lower())
    return match[match.lastindex or 0] if match else None


@lru_cache(maxsize=4096)
def get_directory_split(directory: str) -> str | None:
    """Return the split that the innermost component of `directory` with such a name denotes."""
    return next(filter(None, map(parse_split_name, reversed(directory.split("/")))), None)


def get_stem_split(stem: str) -> str | None:
    """Return the split that a word of `stem` denotes, as in `instances_val`, `train_labels` or `test-dev2017`."""
    return get_directory_split(re.sub(r"[_\-. ]", "/", stem))


@lru_cache(maxsize=4096)
def get_directory_key(directory: str) -> DirectoryKey:
    """Return the components of `directory` without role names, so that a label and its image have the same key."""
    return tuple(part for part in normalize_name(directory).split("/") if not _ROLE_NAME.fullmatch(part))


def is_layout_directory(name: str) -> bool:
    """Return True if `name`, such as `images` or `valid`, describes the layout of an export and not its content."""
    return not get_directory_key(name) or parse_split_name(name) is not None
