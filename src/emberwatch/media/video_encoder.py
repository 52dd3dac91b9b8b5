"""Encode RGB frames as an MP4 file that browsers and players show with the right colors and proportions."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter

from emberwatch.images import ImageArray

TIME_BASE = Fraction(1, 90_000)
MP4_OPTIONS = {"movflags": "faststart"}
_DEFAULT_FRAME_DURATION = 3600  # 40 ms in units of TIME_BASE


class VideoEncoder:
    """Writes H.264 in BT.709, with the size of the first frame. `threads` = 0 uses every core."""

    def __init__(self, path: Path, pixel_aspect_ratio: Fraction = Fraction(1), threads: int = 0) -> None:
        self.path = path
        self._container = av.open(str(path.absolute()), "w", "mp4", container_options=MP4_OPTIONS)
        # B-frames would make the container's duration wrong for irregular timestamps.
        self._stream = self._container.add_stream("libx264", options={"preset": "veryfast", "bf": "0"})
        codec = self._stream.codec_context
        self._stream.time_base = codec.time_base = TIME_BASE
        codec.thread_type, codec.thread_count = "AUTO", threads
        codec.sample_aspect_ratio = pixel_aspect_ratio
        codec.colorspace, codec.color_range = Colorspace.ITU709, ColorRange.MPEG
        codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
        self._reformatter = VideoReformatter()
        self._pts: int | None = None
        self._frame_duration = _DEFAULT_FRAME_DURATION

    def write_frame(self, rgb: ImageArray, time_s: float) -> None:
        height, width = rgb.shape[:2]
        if width % 2 or height % 2:  # 4:2:0 chroma requires even dimensions
            rgb = np.pad(rgb, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
        codec = self._stream.codec_context
        pts = round(time_s / TIME_BASE)
        if self._pts is None:
            codec.height, codec.width = rgb.shape[:2]
        else:
            pts = max(pts, self._pts + 1)
            self._frame_duration = pts - self._pts
        frame = self._reformatter.reformat(
            av.VideoFrame.from_ndarray(rgb, format="rgb24"),
            codec.width,
            codec.height,
            "yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            threads=1,
        )
        frame.pts, frame.time_base, self._pts = pts, TIME_BASE, pts
        self._mux_packets(self._stream.encode(frame))

    def close(self) -> None:
        with self._container:
            if self._pts is not None:
                self._mux_packets(self._stream.encode(None))

    def _mux_packets(self, packets: list[av.Packet]) -> None:
        for packet in packets:
            if packet.pts == self._pts:  # the container derives every other duration from the next timestamp
                packet.duration = self._frame_duration
            self._container.mux(packet)
