"""Read a video file, decoding only the packets that the requested frames depend on."""

import logging
import math
import re
from collections import deque
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path

import av
from av.video.frame import PictureType

from emberwatch.errors import EmberwatchError
from emberwatch.media.frames import Frame
from emberwatch.media.video_frame import VideoFrame

_DEFAULT_FRAME_RATE = 25
_MAX_TIMESTAMP_ERROR_S = 1.0

log = logging.getLogger(__name__)


class VideoFile:
    """Call `read_frames` once. Afterwards, `frame_count` and `duration_s` describe what was read.

    `threads` is the decoder's thread count; 0 uses every core.
    """

    def __init__(self, path: Path, size: int, threads: int = 1) -> None:
        self.path, self._size = path, size
        try:
            self._container = av.open(str(path.absolute()))
        except av.FFmpegError as error:
            raise self._create_error(f"cannot be read as a video: {error.strerror}") from None
        stream = self._container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            self._container.close()
            raise self._create_error("contains no decodable video stream")
        stream.codec_context.thread_count, stream.codec_context.thread_type = threads, "AUTO"
        self._stream = stream
        self._report_unread_tracks()
        self.duration_s = self._container.duration / av.time_base if self._container.duration else None
        self.frame_count = 0
        aspect_ratio = stream.sample_aspect_ratio
        self._pixel_aspect_ratio = (
            Fraction(aspect_ratio.numerator, aspect_ratio.denominator) if aspect_ratio else Fraction(1)
        )
        self._time_base_s = float(stream.time_base or 0)
        self._frame_interval_s = 1 / float(stream.guessed_rate or stream.average_rate or _DEFAULT_FRAME_RATE)
        stores_only_dts = self._container.format.name in ("avi", "asf")
        self._has_pts = not (stores_only_dts and stream.codec_context.has_b_frames)
        self._origin_s: float | None = None
        self._time_s = -self._frame_interval_s
        # Whether each of the last two key frames was self-contained. The first of a stream is, even if no other is.
        self._independent_key_frames: deque[bool] = deque([False], maxlen=2)

    def read_frames(self, get_next_time_s: Callable[[], float] = lambda: -math.inf) -> Iterator[Frame]:
        """Yield each frame whose time has reached `get_next_time_s()`, which must not decrease.

        A frame's `index` counts decoded frames, so it is exact only while no frame is skipped.
        """
        with self._container:
            for index, frame in enumerate(self._decode_frames(get_next_time_s)):
                if self._update_time(frame.pts if self._has_pts else frame.dts) >= get_next_time_s():
                    yield VideoFrame(frame, self._size, index, self._time_s, self._pixel_aspect_ratio)
            self._check_complete()
        self.duration_s = self._time_s + self._frame_interval_s

    def _report_unread_tracks(self) -> None:
        """Dashcams and recorders store further cameras as tracks. Cover art and single thumbnails do not count."""
        for track in self._container.streams.video:
            is_still = track.disposition & av.stream.Disposition.attached_pic or track.frames == 1
            if track.index != self._stream.index and not is_still:
                log.warning(
                    "%s has a further video track, which is not analysed. Extract it with ffmpeg's `-map 0:%d`.",
                    self.path,
                    track.index,
                )

    def _decode_frames(self, get_next_time_s: Callable[[], float]) -> Iterator[av.VideoFrame]:
        """Defer the packets before the next requested time, and drop them undecoded at an independent key frame."""
        deferred_packets: list[av.Packet | None] = []
        try:
            for packet in self._container.demux(self._stream):
                if not packet.size:
                    continue
                self.frame_count += 1
                if packet.is_keyframe and all(self._independent_key_frames):
                    deferred_packets.clear()
                deferred_packets.append(packet)
                if not self._is_before(packet, get_next_time_s()):
                    yield from self._decode_packets(deferred_packets)
        except av.FFmpegError as error:
            raise self._create_error(f"is truncated at {self._time_s:.1f} s: {error.strerror}") from None
        yield from self._decode_packets(deferred_packets)
        yield from self._decode_packets([None])

    def _decode_packets(self, packets: list[av.Packet | None]) -> Iterator[av.VideoFrame]:
        """Decode and remove `packets`. Non-reference frames before the last packet are skipped."""
        codec = self._stream.codec_context
        for packet in packets:
            for frame in decode_packet(codec, packet, is_required=packet is packets[-1]):
                if frame.key_frame:
                    self._independent_key_frames.append(frame.pict_type == PictureType.I and not codec.has_b_frames)
                yield frame
        packets.clear()

    def _is_before(self, packet: av.Packet, time_s: float) -> bool:
        if not self._has_pts or packet.pts is None or self._origin_s is None:
            return False
        return self._time_s < packet.pts * self._time_base_s - self._origin_s < time_s

    def _update_time(self, timestamp: int | None) -> float:
        """Return the frame's time from the start. It never decreases, though timestamps of joined recordings do."""
        expected_time_s = self._time_s + self._frame_interval_s
        if timestamp is None:
            self._time_s = expected_time_s
            return self._time_s
        timestamp_s = timestamp * self._time_base_s
        if self._origin_s is None or timestamp_s - self._origin_s < self._time_s - _MAX_TIMESTAMP_ERROR_S:
            self._origin_s = timestamp_s - expected_time_s
        self._time_s = max(self._time_s, timestamp_s - self._origin_s)
        return self._time_s

    def _check_complete(self) -> None:
        if self._time_s < 0:
            raise self._create_error("contains no decodable frame")
        declared_duration_s = self._get_declared_duration_s()
        if self._time_s + 2 * self._frame_interval_s + _MAX_TIMESTAMP_ERROR_S < declared_duration_s:
            raise self._create_error(f"is truncated at {self._time_s:.1f} of its {declared_duration_s:.1f} s")

    def _get_declared_duration_s(self) -> float:
        """Return the duration in the file's header, or 0 if it is an estimate or all declared frames were read."""
        stream = self._stream
        tag = stream.metadata.get("DURATION", "") if "matroska" in self._container.format.name else ""
        if match := re.fullmatch(r"(\d+):(\d+):(\d+)\.\d+", tag):
            return int(match[1]) * 3600 + int(match[2]) * 60 + int(match[3]) - (self._origin_s or 0)
        return (stream.duration or 0) * self._time_base_s if self.frame_count < stream.frames else 0

    def _create_error(self, reason: str) -> EmberwatchError:
        return EmberwatchError(f"{self.path} {reason}. Check that the file exists and is complete.")


def decode_packet(codec: av.VideoCodecContext, packet: av.Packet | None, is_required: bool) -> list[av.VideoFrame]:
    """Decode `packet`; None drains the decoder. Unless `is_required`, a non-reference frame is skipped.

    A corrupt packet gives no frame, and decoding continues with the next one.
    """
    codec.skip_frame = "DEFAULT" if is_required else "NONREF"
    try:
        return codec.decode(packet)
    except av.FFmpegError:
        return []
