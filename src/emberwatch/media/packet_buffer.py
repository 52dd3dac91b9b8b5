"""Keep the last seconds of a live source in compressed form, to decode on demand and to cut alarm clips from."""

import math
import statistics
import threading
import time
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import av

RETENTION_S = 5.0
_MAX_VIDEO_BYTES, _MAX_IMAGE_BYTES = 64_000_000, 8_000_000
_MAX_PACKET_COUNT = 3000  # bounds a stream without key frames


@dataclass(frozen=True)
class VideoCodec:
    """The decoder's name and its out-of-band parameters."""

    name: str
    extradata: bytes | None

    def create_decoder(self) -> av.VideoCodecContext:
        decoder: av.VideoCodecContext = av.CodecContext.create(self.name, "r")  # type: ignore[assignment]
        decoder.extradata = self.extradata
        decoder.thread_count = 1  # each further thread would delay the output by a frame
        return decoder


class BufferedPacket(NamedTuple):
    number: int
    """Consecutive within a connection."""
    time_s: float
    """The arrival time, by `time.monotonic`."""
    is_key: bool
    data: av.Packet | bytes
    byte_count: int


class PacketBuffer:
    """The packets of one connection, from a key frame at least `RETENTION_S` old. One thread adds; any may read.

    Without a `codec`, each packet is an encoded image.
    """

    def __init__(self, codec: VideoCodec | None = None) -> None:
        self.codec = codec
        self.newest: BufferedPacket | None = None
        self.newest_key: BufferedPacket | None = None
        self.key_interval_s = math.inf
        """The median of the last intervals between key frames, which vary with delivery delays."""
        self.group_length = 0
        """The packet count between the last two key frames."""
        self.max_pause_s = 0.0
        """For how long the reader may wait before it asks for the packet after `newest`."""
        self._key_intervals_s: deque[float] = deque(maxlen=3)
        self._packets: deque[BufferedPacket] = deque()
        self._captures: list[tuple[float, list[BufferedPacket]]] = []
        self._byte_count = 0
        self._max_bytes = _MAX_VIDEO_BYTES if codec else _MAX_IMAGE_BYTES
        self._lock = threading.Lock()

    def add_packet(self, data: av.Packet | bytes, time_s: float | None = None) -> None:
        """Append `data`, which arrived at `time_s` (default: now)."""
        is_key, byte_count = (True, len(data)) if isinstance(data, bytes) else (data.is_keyframe, data.size)
        number = self.newest.number + 1 if self.newest else 0
        packet = BufferedPacket(number, time.monotonic() if time_s is None else time_s, is_key, data, byte_count)
        with self._lock:
            self._packets.append(packet)
            self._byte_count += byte_count
            self.newest = packet
            if is_key:
                self._update_key_interval(packet)
                self.newest_key = packet
                self._drop_expired_packets(packet.time_s - RETENTION_S)
            while len(self._packets) > _MAX_PACKET_COUNT or self._byte_count > max(self._max_bytes, byte_count):
                self._drop_oldest_packet()
            if self._captures:
                self._captures = [capture for capture in self._captures if packet.time_s <= capture[0]]
                for _, captured_packets in self._captures:
                    captured_packets.append(packet)

    def list_packets(self) -> list[BufferedPacket]:
        with self._lock:
            return list(self._packets)

    def find_packet(self, min_time_s: float, min_number: int = 0) -> BufferedPacket | None:
        """Return the oldest packet with at least `min_time_s` and `min_number`."""
        match = None
        with self._lock:
            for packet in reversed(self._packets):
                if packet.time_s < min_time_s or packet.number < min_number:
                    break
                match = packet
        return match

    def start_capture(self, end_time_s: float) -> list[BufferedPacket]:
        """Return a list of the buffered packets, to which new ones are appended until `end_time_s`."""
        with self._lock:
            packets = list(self._packets)
            self._captures.append((end_time_s, packets))
        return packets

    def _update_key_interval(self, key: BufferedPacket) -> None:
        if self.newest_key:
            self._key_intervals_s.append(key.time_s - self.newest_key.time_s)
            self.key_interval_s = statistics.median_low(self._key_intervals_s)
            self.group_length = key.number - self.newest_key.number

    def _drop_expired_packets(self, min_time_s: float) -> None:
        expired_count = 0
        for index, packet in enumerate(self._packets):
            if packet.time_s > min_time_s:
                break
            if packet.is_key:
                expired_count = index
        for _ in range(expired_count):
            self._drop_oldest_packet()

    def _drop_oldest_packet(self) -> None:
        self._byte_count -= self._packets.popleft().byte_count
