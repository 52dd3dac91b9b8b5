"""Reading an uploaded image and its options, within limits of size, time and memory."""

import asyncio
import json
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from emberwatch.service.executor import OverloadError

MAX_BODY_BYTES = 25_000_000
MAX_BUFFERED_BYTES = 10 * MAX_BODY_BYTES  # of all requests together
UPLOAD_TIMEOUT_S = 30
MAX_FORM_FIELDS = 8

_TEXT_PREFIXES = (b"http", b"file:", b"{", b"image=", b"url=")
_USAGE = "Send the image itself, as the body or as the file field `image` of a form."
_URL_HINT = f"A URL or a path is never fetched. {_USAGE}"


@dataclass(frozen=True)
class Upload:
    content: bytes
    filename: str | None
    options: list[tuple[str, Any]]
    """The query parameters and the other form fields."""


class BodyReader:
    """Reads bodies on the event loop. It limits bytes, not requests, so that stalled uploads block no other client."""

    def __init__(self) -> None:
        self._sizes: dict[int, int] = {}

    @contextmanager
    def track_body(self, request: Request) -> Iterator[None]:
        """Count the body of `request` as buffered for the duration of the block."""
        self._sizes[id(request)] = 0
        try:
            yield
        finally:
            del self._sizes[id(request)]

    async def read_body(self, request: Request) -> bytes:
        _check_size(int(request.headers.get("content-length", 0)))
        chunks = []
        try:
            async with asyncio.timeout(UPLOAD_TIMEOUT_S):
                async for chunk in request.stream():
                    chunks.append(chunk)
                    self._sizes[id(request)] += len(chunk)
                    _check_size(self._sizes[id(request)])
                    if sum(self._sizes.values()) > MAX_BUFFERED_BYTES:
                        raise OverloadError
        except (TimeoutError, ClientDisconnect):
            raise HTTPException(408, f"The body was incomplete after {UPLOAD_TIMEOUT_S} s. Send it again.") from None
        return b"".join(chunks)


async def parse_upload(request: Request, body: bytes, has_json_fields: bool = False) -> Upload:
    """Treat any body but a form as the image, whatever its content type: curl labels a raw file as URL-encoded.

    `has_json_fields`: the values of the form's text fields are JSON, as BentoML's clients send them.
    """
    content, filename = body, None
    options: list[tuple[str, Any]] = request.query_params.multi_items() if request.scope["query_string"] else []
    if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        fields = await _parse_form(request, body)
        content, filename = _read_image_field(fields)
        for name, value in fields:
            if name != "image":
                options.append((name, _decode_json_field(value) if has_json_fields else value))
    if not content:
        raise HTTPException(400, f"The image is empty. {_USAGE}")
    if content.startswith(_TEXT_PREFIXES):
        raise HTTPException(400, f"The body is text, not an image. {_URL_HINT}")
    return Upload(content, filename, options)


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise HTTPException(413, f"The body is over {MAX_BODY_BYTES // 10**6} MB. Send a smaller image.")


async def _parse_form(request: Request, body: bytes) -> list[tuple[str, str | UploadFile]]:
    async def stream_body() -> AsyncGenerator[bytes]:
        yield body

    parser = MultiPartParser(request.headers, stream_body(), max_files=MAX_FORM_FIELDS, max_fields=MAX_FORM_FIELDS)
    parser.spool_max_size = MAX_BODY_BYTES  # never to disk
    try:
        return (await parser.parse()).multi_items()
    except MultiPartException as error:
        raise HTTPException(400, f"The form cannot be read: {error.message} {_USAGE}") from None


def _read_image_field(fields: list[tuple[str, str | UploadFile]]) -> tuple[bytes, str | None]:
    images = [value for name, value in fields if name == "image"]
    if len(images) != 1:
        names = ", ".join(name for name, _ in fields) or "none"
        raise HTTPException(400, f"The form needs exactly one field `image`. Its fields are: {names}.")
    if isinstance(images[0], str):
        raise HTTPException(400, f"The field `image` is text, not a file (curl needs `-F image=@FILE`). {_URL_HINT}")
    with images[0].file as file:
        return file.read(), images[0].filename


def _decode_json_field(value: Any) -> Any:
    with suppress(ValueError, TypeError):
        return json.loads(value)
    return value
