"""Synthetic images and videos with known detections for the color model."""

import io
import struct

import av
import numpy as np

from emberwatch.media.packet_buffer import VideoCodec
from tests.support.color_model import FIRE

MIDDLE = (0.4, 1 / 3, 0.6, 2 / 3)


def make_scene_image(*boxes, size=(320, 192), color=FIRE, seed=None):
    """Return gray RGB with a patch at each normalized box. A `seed` adds sensor noise."""
    width, height = size
    pixels = np.full((height, width, 3), 100, np.uint8)
    if seed is not None:
        pixels += np.random.default_rng(seed).integers(0, 20, pixels.shape, np.uint8)
    for left, top, right, bottom in boxes:
        pixels[round(top * height) : round(bottom * height), round(left * width) : round(right * width)] = color
    return pixels


def write_video(path, seconds, fire=(0, 0), rate=25, size=(320, 192), rotation=0, x264="", **muxer):
    """Write an H.264 video with a fire at `MIDDLE` from `fire[0]` to `fire[1]` seconds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=muxer) as container:
        stream = container.add_stream("libx264", rate, {"preset": "superfast", "x264-params": x264})
        stream.codec_context.width, stream.codec_context.height = size
        if rotation:
            stream.set_display_rotation(rotation)
        for index in range(round(seconds * rate)):
            pixels = make_scene_image(*[MIDDLE] * (fire[0] <= index / rate < fire[1]), size=size)
            pixels[:8, : 1 + index % size[0]] = 255
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode(None))
    return path


def encode_heic(rgb, quarter_turns=0):
    """Return `rgb` as a HEIC file with a counterclockwise rotation. pi-heif has no encoder."""

    def pack_box(box_type, *parts):
        return struct.pack(">I4s", 8 + sum(map(len, parts)), box_type) + b"".join(parts)

    height, width = rgb.shape[:2]
    mp4 = io.BytesIO()
    with av.open(mp4, "w", "mp4") as container:
        stream = container.add_stream("libx265", 25, {"x265-params": "log-level=none"}, width=width, height=height)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, format="rgb24")) + stream.encode(None))
    with av.open(io.BytesIO(mp4.getvalue())) as container:
        configuration, data = container.streams.video[0].codec_context.extradata, bytes(next(container.demux()))
    version = bytes(4)
    properties = [
        pack_box(b"hvcC", configuration),
        pack_box(b"ispe", version, struct.pack(">II", width, height)),
        pack_box(b"irot", bytes([quarter_turns])),
    ]
    associations = pack_box(b"ipma", version, struct.pack(">IHB3B", 1, 1, 3, 0x81, 2, 0x83))
    header = pack_box(b"ftyp", b"heic", version, b"mif1heic")
    metadata = pack_box(
        b"meta",
        version,
        pack_box(b"hdlr", bytes(8), b"pict", bytes(13)),
        pack_box(b"pitm", version, b"\0\1"),
        pack_box(b"iloc", b"\1\0\0\0", struct.pack(">2B5H2I", 0x44, 0, 1, 1, 1, 0, 1, 0, len(data))),
        pack_box(b"iinf", version, b"\0\1", pack_box(b"infe", b"\2\0\0\0\0\1\0\0hvc1\0")),
        pack_box(b"iprp", pack_box(b"ipco", *properties), associations),
        pack_box(b"idat", data),
    )
    return header + metadata


def read_packets(path):
    """Return the `VideoCodec` and the packets of the video at `path`."""
    with av.open(str(path)) as container:
        codec = container.streams.video[0].codec_context
        return VideoCodec(codec.name, codec.extradata), [packet for packet in container.demux() if packet.size]
