"""Responses that several groups of routes share."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response

Rows = Sequence[Mapping[str, Any]]


def create_jpeg_response(image: bytes | Path | None) -> Response:
    """Respond with 404 if `image` is None, or is a file that the disk quota has just deleted."""
    with suppress(FileNotFoundError):
        if image is not None:
            return Response(image.read_bytes() if isinstance(image, Path) else image, media_type="image/jpeg")
    raise HTTPException(404, "That image is not stored, or no longer.")


def create_page_response(name: str, rows: Rows, limit: int, id_key: str = "id", extra_rows: Rows = ()) -> Response:
    """Respond with the first `limit` of `rows`. If there are more, `next` is the `before` of the following page."""
    next_cursor = rows[limit - 1][id_key] if len(rows) > limit else None
    return JSONResponse({name: [*rows[:limit], *extra_rows], "next": next_cursor})
