"""Connect to live sources: RTSP and other streams, MJPEG, HTTP snapshots and USB cameras.

A connection only receives, so that it never falls behind the camera. Decoding is deferred until a frame is analysed.
"""

import os
import re
import ssl
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

import av
import certifi
import cv2
import httpx

from emberwatch.errors import EmberwatchError
from emberwatch.media.mjpeg import MAX_IMAGE_BYTES, split_jpeg_stream
from emberwatch.media.packet_buffer import PacketBuffer, VideoCodec
from emberwatch.media.read_pacing import ReadPacer
from emberwatch.media.tls import create_pinned_context, open_tls_tunnel
from emberwatch.utils import http
from emberwatch.utils.urls import ParsedUrl, is_url

SCHEMES = ("rtsp", "rtsps", "rtmp", *http.SCHEMES)
TIMEOUT_S = 10.0
SNAPSHOT_INTERVAL_S = 1.0

_SNAPSHOT_TIMEOUT_S = 3 * TIMEOUT_S
_TLS_PORTS = {"rtsps": 322, "https": 443}
_AUTHENTICATION_STATUSES = (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN)
_MJPEG_CONTENT_TYPE = re.compile(r"multipart/|video/.*jpe?g")
_VIDEO_CONTENT_TYPE = re.compile(r"video/|.*mpegurl")
_FFMPEG_OPTIONS = {
    "rtsp_flags": "prefer_tcp",
    "allowed_media_types": "video",
    "fpsprobesize": "0",
    "analyzeduration": "500000",
    "tls_verify": "1",
}
_MIN_USB_INTERVAL_S = 0.06
_USB_JPEG_QUALITY = 95

Connection = Generator[PacketBuffer, None, None]
"""Yields its buffer after each new packet. Closing it disconnects."""


class SourceError(EmberwatchError):
    """The connection failed. The message contains no secret."""


class AuthenticationError(SourceError):
    """The camera rejected the credentials. Repeated attempts may lock its account."""

    def __init__(self, status: int) -> None:
        super().__init__(f"the camera rejected the user name or password (HTTP {status})")


def is_live(source: str) -> bool:
    """Return True if `source` is a URL or a USB camera."""
    return is_url(source) or _is_device(source)


class LiveSource:
    """A camera's address. `interval` is the time between snapshots, and `certificate` a file to pin."""

    def __init__(self, source: str, interval: float | None = None, certificate: Path | None = None) -> None:
        self._source, self._interval = source, interval
        self._url = None if _is_device(source) else ParsedUrl.parse(source, SCHEMES, "a camera")
        self._pinned_context = create_pinned_context(certificate) if certificate else None
        self._timeout_s = TIMEOUT_S + (interval or 0)

    def open_connection(self) -> Connection:
        """Return a new connection, which raises `SourceError` when it fails."""
        if self._url is None:
            return _receive_usb_frames(self._source)
        if self._url.scheme in http.SCHEMES:
            return self._receive_http(self._url)
        return self._receive_stream(self._url)

    def _receive_http(self, url: ParsedUrl) -> Connection:
        """Poll for snapshots, or read an MJPEG stream. Pass any other video stream to FFmpeg."""
        auth = http.ChallengeAuth(url.user, url.password) if url.user or url.password else None
        tls_context = self._pinned_context or _create_default_context()
        buffer = PacketBuffer()
        try:
            with http.create_client(url, self._timeout_s, auth=auth, verify=tls_context) as client:
                while True:
                    next_request_s = time.monotonic() + (self._interval or SNAPSHOT_INTERVAL_S)
                    with client.stream(
                        "GET", url.format_url(with_credentials=False), follow_redirects=True
                    ) as response:
                        if response.status_code in _AUTHENTICATION_STATUSES:
                            raise AuthenticationError(response.status_code)
                        content_type = response.raise_for_status().headers.get("content-type", "").lower()
                        if _MJPEG_CONTENT_TYPE.match(content_type):
                            for jpeg in split_jpeg_stream(response.iter_bytes()):
                                buffer.add_packet(jpeg)
                                yield buffer
                            return
                        if _VIDEO_CONTENT_TYPE.match(content_type):
                            break
                        buffer.add_packet(_read_snapshot(response))
                    yield buffer
                    time.sleep(max(0.0, next_request_s - time.monotonic()))
        except http.ERRORS as error:
            raise SourceError(_describe_http_error(error)) from None
        yield from self._receive_stream(url)

    def _receive_stream(self, url: ParsedUrl) -> Connection:
        """Demultiplex with FFmpeg, which sends credentials only after a challenge and prefers Digest."""
        try:
            with self._open_container(url) as container:
                stream = container.streams.best("video")
                if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                    raise SourceError("it sends no decodable video")
                if container.duration and url.scheme in http.SCHEMES:
                    raise SourceError("it is a recording, not a camera: download it and watch the file")
                buffer = PacketBuffer(VideoCodec(stream.codec_context.name, stream.codec_context.extradata))
                yield from self._read_packets(container.demux(stream), buffer, float(stream.time_base or 0))
        except av.HTTPUnauthorizedError:
            raise AuthenticationError(httpx.codes.UNAUTHORIZED) from None
        except av.HTTPForbiddenError:
            raise AuthenticationError(httpx.codes.FORBIDDEN) from None
        except av.FFmpegError as error:  # its full text contains the URL
            raise SourceError("timed out" if isinstance(error, av.ExitError) else error.strerror) from None
        except OSError as error:
            raise SourceError(error.strerror or str(error)) from None

    def _read_packets(self, packets: Iterator[av.Packet], buffer: PacketBuffer, time_base_s: float) -> Connection:
        pacer, requested_s = ReadPacer(), time.monotonic()
        for packet in packets:
            read_s = time.monotonic()
            if read_s - requested_s >= self._timeout_s:  # on a timeout, FFmpeg returns the stale packet that it held
                raise SourceError("timed out")
            if packet.size:
                timestamp_s = None if packet.dts is None else packet.dts * time_base_s
                buffer.add_packet(packet, pacer.add_packet(timestamp_s, packet.size, requested_s, read_s))
                buffer.max_pause_s = pacer.max_pause_s
                yield buffer
            requested_s = time.monotonic()

    @contextmanager
    def _open_container(self, url: ParsedUrl) -> Iterator[av.container.InputContainer]:
        options = _FFMPEG_OPTIONS | {"ca_file": os.getenv("SSL_CERT_FILE", certifi.where())}
        if url.scheme.startswith("rtsp"):  # the session description names the codec, so no frame needs probing
            options |= {"probesize": "32"}
        with ExitStack() as stack:
            if self._pinned_context and url.scheme in _TLS_PORTS:
                tunnel = open_tls_tunnel(
                    url.host, url.port or _TLS_PORTS[url.scheme], self._pinned_context, self._timeout_s
                )
                url = replace(url, scheme=url.scheme.removesuffix("s"), location=stack.enter_context(tunnel))
                options |= {"rtsp_transport": "tcp"}
            yield stack.enter_context(av.open(url.format_url(), "r", options=options, timeout=self._timeout_s))


def _is_device(source: str) -> bool:
    is_device_number = re.fullmatch(r"[0-9]{1,2}", source) and not Path(source).exists()
    return bool(is_device_number) or source.startswith(("/dev/video", "/dev/v4l/"))


@cache
def _create_default_context() -> ssl.SSLContext:
    """Load the trusted roots once: each copy costs 20 ms and 1 MB."""
    return httpx.create_ssl_context()


def _describe_http_error(error: Exception) -> str:
    reason = http.describe_error(error)
    if "CERTIFICATE_VERIFY_FAILED" in reason:
        return "its TLS certificate is not trusted: set the camera's `certificate` to a copy of it"
    return reason


def _read_snapshot(response: httpx.Response) -> bytes:
    body, deadline_s = bytearray(), time.monotonic() + _SNAPSHOT_TIMEOUT_S
    for chunk in response.iter_bytes():
        body += chunk
        if len(body) > MAX_IMAGE_BYTES or time.monotonic() > deadline_s:
            raise SourceError(f"its snapshot exceeds {MAX_IMAGE_BYTES // 10**6} MB or {_SNAPSHOT_TIMEOUT_S:.0f} s")
    return bytes(body)


def _receive_usb_frames(source: str) -> Connection:
    """Capture with OpenCV, which numbers cameras alike on every system. Frames are buffered as JPEG."""
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # it would log each failed attempt
    capture = cv2.VideoCapture(int(source)) if source.isdecimal() else cv2.VideoCapture(source, cv2.CAP_V4L2)
    buffer = PacketBuffer()
    try:
        while (bgr := capture.read()[1]) is not None:
            if buffer.newest is None or time.monotonic() - buffer.newest.time_s >= _MIN_USB_INTERVAL_S:
                buffer.add_packet(cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, _USB_JPEG_QUALITY))[1].tobytes())
                yield buffer
        raise SourceError("the device is unplugged, in use, or not permitted")
    finally:
        capture.release()
