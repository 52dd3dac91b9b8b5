"""An RTSP server that sends recorded packets to many clients at their real pace, at little CPU cost.

Each camera's timeline starts at its own `start_s` (Unix time), so the moment at which a frame is sent is known.
Run as: python benchmarks/cameras_source.py PLAN.json, with {path: {"videos": [file, ...], "start_s": time}}.
The videos are played in turn, and the last one repeats. The server prints its port.
"""

import asyncio
import json
import re
import struct
import sys
import time
from functools import cache
from pathlib import Path

import av

FRAME_RATE, KEY_FRAME_INTERVAL = 25, 50
RTP_CLOCK_RATE, RTP_PAYLOAD_TYPE, MAX_PAYLOAD_BYTES = 90_000, 96, 1400
MAX_DURATION_S = 150
MAX_UNSENT_BYTES = 4_000_000  # a camera disconnects a client that does not keep up


@cache
def read_frames(path: str) -> tuple[str, list[list[bytes]]]:
    """Return the RTP encoding name, and the RTP payloads of each frame of an Annex B video without B-frames."""
    with av.open(path) as container:
        is_hevc = container.streams.video[0].codec_context.name == "hevc"
        units = [re.split(b"\0?\0\0\1", bytes(packet))[1:] for packet in container.demux(video=0) if packet.size]
    frames = [[payload for unit in frame for payload in fragment_unit(unit, is_hevc)] for frame in units]
    return "H265" if is_hevc else "H264", frames


def fragment_unit(unit: bytes, is_hevc: bool) -> list[bytes]:
    """Split a NAL unit as in RFC 6184 or RFC 7798."""
    if len(unit) <= MAX_PAYLOAD_BYTES:
        return [unit]
    if is_hevc:
        header, unit_type, body = bytes([unit[0] & 0x81 | 49 << 1, unit[1]]), unit[0] >> 1 & 0x3F, unit[2:]
    else:
        header, unit_type, body = bytes([unit[0] & 0xE0 | 28]), unit[0] & 0x1F, unit[1:]
    offsets = range(0, len(body), MAX_PAYLOAD_BYTES)
    flags = {0: 0x80, offsets[-1]: 0x40} if len(offsets) > 1 else None
    if flags is None:
        return [unit]
    return [header + bytes([flags.get(at, 0) | unit_type]) + body[at : at + MAX_PAYLOAD_BYTES] for at in offsets]


@cache
def build_timeline(paths: tuple[str, ...]) -> list[bytes]:
    """Return the bytes of each frame, as RTP interleaved in the RTSP connection."""
    frames = [frame for path in paths for frame in read_frames(path)[1]]
    while len(frames) < MAX_DURATION_S * FRAME_RATE:
        frames += read_frames(paths[-1])[1]
    timeline, sequence = [], 0
    for index, payloads in enumerate(frames):
        parts = []
        for payload in payloads:
            marker = 0x80 if payload is payloads[-1] else 0
            timestamp, sequence = index * RTP_CLOCK_RATE // FRAME_RATE, (sequence + 1) % 65_536
            fields = (b"$", 0, 12 + len(payload), 0x80, marker | RTP_PAYLOAD_TYPE, sequence, timestamp, 1)
            parts += [struct.pack(">cBHBBHII", *fields), payload]
        timeline.append(b"".join(parts))
    return timeline


class RtspServer:
    def __init__(self, plan: dict[str, dict]) -> None:
        self._plan = plan
        self._timelines = {name: build_timeline(tuple(camera["videos"])) for name, camera in plan.items()}
        self._clients: dict[asyncio.StreamWriter, tuple[str, int]] = {}

    async def run_server(self) -> None:
        server = await asyncio.start_server(self._answer_requests, "127.0.0.1", 0, backlog=1024)
        print(server.sockets[0].getsockname()[1], flush=True)
        while True:
            await asyncio.sleep(0.01)
            for writer, (name, index) in list(self._clients.items()):
                end_index = self._get_frame_index(name) + 1
                if writer.is_closing() or writer.transport.get_write_buffer_size() > MAX_UNSENT_BYTES:
                    writer.transport.abort()
                    del self._clients[writer]
                elif end_index > index:
                    writer.write(b"".join(self._timelines[name][index:end_index]))
                    self._clients[writer] = name, end_index

    def _get_frame_index(self, name: str) -> int:
        return int((time.time() - self._plan[name]["start_s"]) * FRAME_RATE)

    async def _answer_requests(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                request = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1")
                match = re.search(r"([A-Z_]+) rtsp://[^/]+/([^/ ]+).*?CSeq: (\d+)", request, re.DOTALL)
                if match:
                    writer.write(self._create_response(writer, *match.groups()))
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    def _create_response(self, writer: asyncio.StreamWriter, method: str, name: str, sequence: str) -> bytes:
        headers, body = ["RTSP/1.0 200 OK", f"CSeq: {sequence}", "Session: 1"], ""
        if method == "DESCRIBE":
            encoding = read_frames(self._plan[name]["videos"][0])[0]
            body = f"v=0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 {encoding}/{RTP_CLOCK_RATE}\r\na=control:video\r\n"
            headers += ["Content-Type: application/sdp", f"Content-Length: {len(body)}"]
        elif method == "SETUP":
            headers.append("Transport: RTP/AVP/TCP;unicast;interleaved=0-1")
        elif method == "PLAY":
            next_key_index = (self._get_frame_index(name) // KEY_FRAME_INTERVAL + 1) * KEY_FRAME_INTERVAL
            self._clients[writer] = name, max(0, next_key_index)
        return ("\r\n".join(headers) + "\r\n\r\n" + body).encode()


if __name__ == "__main__":
    asyncio.run(RtspServer(json.loads(Path(sys.argv[1]).read_text())).run_server())
