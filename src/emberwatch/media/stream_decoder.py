"""Decode any packet of a `PacketBuffer`, with as few of the preceding packets as possible."""

import av
from av.video.frame import PictureType

from emberwatch.media.frames import Frame, ImageFrame
from emberwatch.media.packet_buffer import BufferedPacket, PacketBuffer, VideoCodec
from emberwatch.media.video_file import decode_packet
from emberwatch.media.video_frame import VideoFrame

_MIN_SKIPPED_PACKETS = 8  # skipping to a key frame discards the frames that the decoder holds for reordering


class StreamDecoder:
    """One thread at a time may use it. A returned frame has the arrival time of its packet."""

    def __init__(self, buffer: PacketBuffer, size: int) -> None:
        self.buffer, self._size = buffer, size
        self.can_seek = True
        """False for intra refresh, where a key frame marks only the start of a gradual recovery."""
        self._context: av.VideoCodecContext | None = None
        self._next_number: int | None = None

    def decode_frame(self, target: BufferedPacket) -> Frame | None:
        """Decode up to `target`, and keep the decoder ready for the packets after it."""
        if isinstance(target.data, bytes):
            return ImageFrame(target.data, self._size, target.number, target.time_s)
        packets = [packet for packet in self.buffer.list_packets() if packet.number <= target.number]
        if not packets:
            return None
        context = self._get_context()
        start_number = self._choose_start_number(packets)
        if start_number != self._next_number:
            context.flush_buffers()
        self._next_number = target.number + 1
        newest_frame = None
        for packet in packets[start_number - packets[0].number :]:
            assert isinstance(packet.data, av.Packet)
            for newest_frame in decode_packet(context, packet.data, is_required=packet is target):
                if newest_frame.key_frame:
                    self.can_seek = newest_frame.pict_type == PictureType.I
        return VideoFrame(newest_frame, self._size, target.number, target.time_s) if newest_frame else None

    def decode_key_frame(self, target: BufferedPacket) -> Frame | None:
        """Decode the key frame `target` alone, without the delay of frame reordering."""
        if isinstance(target.data, bytes) or not self.can_seek:
            return self.decode_frame(target)
        if self._next_number is not None:
            self._context, self._next_number = None, None  # releases the pool of reference frames
        context = self._get_context()
        frames = decode_packet(context, target.data, is_required=True) + decode_packet(context, None, is_required=True)
        context.flush_buffers()
        if not frames or frames[0].pict_type != PictureType.I:
            self.can_seek = False
            return self.decode_frame(target)
        return VideoFrame(frames[0], self._size, target.number, target.time_s)

    def _choose_start_number(self, packets: list[BufferedPacket]) -> int:
        """Return the number from which to decode, in order to reach the last of `packets`."""
        key_number = next((packet for packet in reversed(packets) if packet.is_key), packets[0]).number
        if self._next_number is None or not packets[0].number <= self._next_number <= packets[-1].number:
            return key_number
        if self.can_seek and key_number - self._next_number >= _MIN_SKIPPED_PACKETS:
            return key_number
        return self._next_number

    def _get_context(self) -> av.VideoCodecContext:
        if self._context is None:
            assert isinstance(self.buffer.codec, VideoCodec)
            self._context = self.buffer.codec.create_decoder()
        return self._context
