"""Create alarm clips: H.264 in MP4, which every browser plays."""

import math
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

import av
import numpy as np

from emberwatch.errors import EmberwatchError, ImageError
from emberwatch.images import ImageArray, decode_image, downscale_image
from emberwatch.media.packet_buffer import BufferedPacket, VideoCodec
from emberwatch.media.video_encoder import MP4_OPTIONS, TIME_BASE, VideoEncoder
from emberwatch.media.video_file import decode_packet
from emberwatch.media.video_frame import VideoFrame

_MAX_SIZE = 960
_MIN_FRAME_INTERVAL_S, _MAX_FRAME_INTERVAL_S = 0.1, 1.0
_START_CODES = (b"\0\0\1", b"\0\0\0\1")
_BROWSER_PIXEL_FORMATS = ("yuv420p", "yuvj420p")


def encode_clip(frames: Iterable[tuple[float, ImageArray | bytes]]) -> bytes:
    """Encode (time in seconds, RGB or encoded image) pairs at up to 10 frames/s. Gaps are shortened to 1 s."""
    previous_time_s, clip_time_s = None, 0.0
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "clip.mp4"
        with closing(VideoEncoder(path, threads=1)) as encoder:
            for time_s, image in frames:
                gap_s = 0.0 if previous_time_s is None else time_s - previous_time_s
                if previous_time_s is not None and gap_s < _MIN_FRAME_INTERVAL_S:
                    continue
                with suppress(ImageError):
                    rgb = decode_image(image, _MAX_SIZE).pixels if isinstance(image, bytes) else image
                    previous_time_s, clip_time_s = time_s, clip_time_s + min(gap_s, _MAX_FRAME_INTERVAL_S)
                    encoder.write_frame(downscale_image(rgb, _MAX_SIZE), clip_time_s)
        if previous_time_s is None:
            raise EmberwatchError("The clip has no decodable frame.")
        return path.read_bytes()


def export_clip(packets: Sequence[BufferedPacket], codec: VideoCodec | None) -> bytes:
    """Create a clip from the `packets` of a live source. H.264 is copied at full size, without decoding."""
    if codec is None:
        return encode_clip((packet.time_s, bytes(packet.data)) for packet in packets)
    first_key_index = next((index for index, packet in enumerate(packets) if packet.is_key), 0)
    packets = packets[first_key_index:]
    if codec.name == "h264" and (clip := _remux_h264(packets, codec)):
        return clip
    return encode_clip(_decode_clip_frames(packets, codec))


def _remux_h264(packets: Sequence[BufferedPacket], codec: VideoCodec) -> bytes | None:
    """Return None unless `packets` are in Annex B format and begin with a key frame that a browser can decode."""
    payloads = [bytes(packet.data) for packet in packets]
    if len(payloads) < 2 or not payloads[0].startswith(_START_CODES) or not packets[0].is_key:
        return None
    if codec.extradata and not codec.extradata.startswith(_START_CODES):
        return None
    payloads[0] = (codec.extradata or b"") + payloads[0]
    decoder = codec.create_decoder()
    frames = decode_packet(decoder, av.Packet(payloads[0]), True) + decode_packet(decoder, None, True)
    if not frames or frames[0].format.name not in _BROWSER_PIXEL_FORMATS:
        return None
    # Cameras' timestamps jump and RTSP has no DTS, so only their order is used, at a constant frame rate.
    display_indices = _compute_display_indices(packets)
    reorder_delay = max(index - display_index for index, display_index in enumerate(display_indices))
    frame_duration = max(1, round((packets[-1].time_s - packets[0].time_s) / (len(packets) - 1) / TIME_BASE))
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "clip.mp4"
        with av.open(str(path), "w", container_options=MP4_OPTIONS) as container:
            stream = container.add_mux_stream("h264", width=frames[0].width, height=frames[0].height)
            stream.time_base = TIME_BASE
            for index, payload in enumerate(payloads):
                packet = av.Packet(payload)
                packet.stream, packet.time_base, packet.is_keyframe = stream, TIME_BASE, packets[index].is_key
                packet.pts = display_indices[index] * frame_duration
                packet.dts, packet.duration = (index - reorder_delay) * frame_duration, frame_duration
                container.mux(packet)
        return path.read_bytes()


def _compute_display_indices(packets: Sequence[BufferedPacket]) -> list[int]:
    """Return each packet's index in display order. A packet without a PTS follows its predecessor."""
    timestamps, timestamp = [], -math.inf
    for packet in packets:
        if isinstance(packet.data, av.Packet) and packet.data.pts is not None:
            timestamp = packet.data.pts
        timestamps.append(timestamp)
    return np.argsort(np.argsort(timestamps, kind="stable")).tolist()


def _decode_clip_frames(packets: Sequence[BufferedPacket], codec: VideoCodec) -> Iterator[tuple[float, ImageArray]]:
    decoder, next_time_s = codec.create_decoder(), -math.inf
    for packet in packets:
        assert isinstance(packet.data, av.Packet)
        for frame in decode_packet(decoder, packet.data, is_required=packet.time_s >= next_time_s):
            if packet.time_s >= next_time_s:
                next_time_s = packet.time_s + _MIN_FRAME_INTERVAL_S
                yield packet.time_s, VideoFrame(frame, _MAX_SIZE).decode_resized().pixels
