"""Recognition of text that looks like labels, in files that no reader supports."""

import re
from collections.abc import Container
from pathlib import Path

_GEOMETRY_FIELD = re.compile(
    r"""(^|["'<,;\t ])(\w*b(nd|ounding)?[_-]?box(es)?|box(es|2d)?|points|polygons?|rect(angle)?s?|segmentation"""
    r"""|vertices|x_?min|xtl|x1|x_?center|(region_)?shape_attributes|annotations|regions)"""
    r"""(["']*\s*[:=]|[>,;\t]|["'][,;\t]| \w+=)""",
    re.IGNORECASE | re.MULTILINE,
)
_IMAGE_NAME = re.compile(r"(?<![^\s\"',;<>])[^\s\"',;<>]*\.(jpe?g|png|bmp|webp|tiff?|hei[cf]|avif)\b", re.IGNORECASE)
_LABEL_VALUE = re.compile(r"\b(fire|flames?|smoke)\b|(?<![\d.])(-?[\d.]+[\s,;]+){3}-?[\d.]+", re.IGNORECASE)
_LABELLED_IMAGE = re.compile(  # on the image's line, or below a count, as in WIDER FACE
    rf"{_IMAGE_NAME.pattern}([ \t,;:]+|\s+\d+\s+(?=\d))({_LABEL_VALUE.pattern})", re.IGNORECASE
)
_LABELLED_STEM = re.compile(
    rf"""(?<![\w.-])(?P<name>[\w.-]+)["']?[ \t,;:]+["'\[(]*({_LABEL_VALUE.pattern})""", re.IGNORECASE
)
_SNIFFED_BYTES = 1_000_000


class UnsupportedFormatError(ValueError):
    """A file looks like labels, and no reader supports it."""

    def __init__(self) -> None:
        super().__init__("it looks like labels in an unsupported format")


def check_unread_file(path: str, is_structured: bool = True) -> None:
    """Raise `UnsupportedFormatError` if the file has geometry fields, or image names with classes or coordinates.

    With `is_structured=False` the file may be prose or a list of paths, so only a value after an image name counts.
    """
    text = _read_start(path).replace(b"\0", b"").decode(errors="replace")
    if is_structured:
        remainder, image_count = _IMAGE_NAME.subn(" ", text)
        has_labels = _GEOMETRY_FIELD.search(text) or (image_count and _LABEL_VALUE.search(remainder))
    else:
        has_labels = _LABELLED_IMAGE.search(text)
    if has_labels:
        raise UnsupportedFormatError


def labels_images(path: str, image_names: Container[str], is_sidecar: bool) -> bool:
    """Return True for a text file of any suffix that gives classes or coordinates for one of `image_names`.

    With `is_sidecar` the file is named after such an image, and need not mention it.
    """
    content = _read_start(path)
    if b"\0" in content:
        return False
    text = content.decode(errors="replace")
    if is_sidecar:
        return bool(_LABEL_VALUE.search(_IMAGE_NAME.sub(" ", text)))
    if path.lower().endswith((".yaml", ".yml")) and _IMAGE_NAME.search(text) and _GEOMETRY_FIELD.search(text):
        return True
    return any(match["name"] in image_names for match in _LABELLED_STEM.finditer(text))


def _read_start(path: str) -> bytes:
    with Path(path).open("rb") as stream:
        return stream.read(_SNIFFED_BYTES)
