"""Split an MJPEG stream at its JPEG markers, since cameras get multipart boundaries and lengths wrong in many ways."""

import re
from collections.abc import Iterable, Iterator

from emberwatch.errors import ImageTooLargeError
from emberwatch.images import JPEG_END_MARKER, JPEG_START_MARKER

MAX_IMAGE_BYTES = 25_000_000
_MARKER_PREFIX, _START_OF_SCAN = 0xFF, 0xDA
_START_OR_END_MARKER = re.compile(rb"\xff\xd9|\xff\xd8\xff")


def split_jpeg_stream(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield each JPEG in `chunks`. One that lacks its end marker extends to the start of the next."""
    pending = bytearray()
    searched_length = 0
    for chunk in chunks:
        pending += chunk
        while (start := pending.find(JPEG_START_MARKER)) >= 0:
            search_start = max(_find_scan_start(pending, start), searched_length - len(JPEG_START_MARKER))
            marker = _START_OR_END_MARKER.search(pending, search_start)
            if marker is None:
                searched_length = len(pending)
                break
            end = marker.end() if marker[0] == JPEG_END_MARKER else marker.start()
            yield bytes(pending[start:end])
            del pending[:end]
            searched_length = 0
        if len(pending) > MAX_IMAGE_BYTES:
            raise ImageTooLargeError(f"the stream has no complete JPEG within {MAX_IMAGE_BYTES // 10**6} MB")


def _find_scan_start(content: bytearray, start: int) -> int:
    """Skip the header segments of the JPEG at `start`, which may embed a thumbnail with markers of its own."""
    offset = start + 2
    while offset + 4 <= len(content) and content[offset] == _MARKER_PREFIX and content[offset + 1] != _START_OF_SCAN:
        is_fill_byte = content[offset + 1] == _MARKER_PREFIX
        offset += 1 if is_fill_byte else 2 + int.from_bytes(content[offset + 2 : offset + 4], "big")
    return offset
