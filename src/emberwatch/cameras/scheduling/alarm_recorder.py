"""Save a video clip and a main-stream image of each alarm, outside the analysis threads."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from emberwatch.cameras.camera import Camera
from emberwatch.images import MAX_SIDE
from emberwatch.media.clips import export_clip
from emberwatch.media.live_sources import LiveSource, SourceError
from emberwatch.media.packet_buffer import BufferedPacket, PacketBuffer, VideoCodec
from emberwatch.media.stream_decoder import StreamDecoder

POST_ALARM_S = 5.0
_MAIN_STREAM_TIMEOUT_S = 20.0

log = logging.getLogger(__name__)


class ClipRecorder:
    """Writes one clip at a time with `save_clip(alarm_id, mp4)`, so that many alarms take at most one core."""

    def __init__(self, save_clip: Callable[[str, bytes], object]) -> None:
        self._save_clip = save_clip
        self._executor = ThreadPoolExecutor(1, "alarm-clips")
        self._is_closing = threading.Event()

    def record_clip(self, alarm_id: str, buffer: PacketBuffer) -> None:
        """Capture the contents of `buffer` and the next `POST_ALARM_S` seconds. Return at once."""
        end_time_s = time.monotonic() + POST_ALARM_S
        with suppress(RuntimeError):  # the executor has been shut down
            self._executor.submit(
                self._write_clip, alarm_id, buffer.start_capture(end_time_s), buffer.codec, end_time_s
            )

    def close(self) -> None:
        """Write the pending clips with the packets that have arrived so far."""
        self._is_closing.set()
        self._executor.shutdown()

    def _write_clip(
        self, alarm_id: str, packets: list[BufferedPacket], codec: VideoCodec | None, end_time_s: float
    ) -> None:
        self._is_closing.wait(end_time_s - time.monotonic())
        try:
            self._save_clip(alarm_id, export_clip(packets.copy(), codec))
        except Exception as error:
            log.warning("The clip of alarm %s could not be saved: %s", alarm_id, error)


def save_main_stream_image(camera: Camera, source: LiveSource, alarm_id: str) -> None:
    """Connect to the main stream `source`, and add its first frame to the images of alarm `alarm_id`."""
    deadline_s = time.monotonic() + _MAIN_STREAM_TIMEOUT_S
    decoder = None
    with closing(source.open_connection()) as connection:
        for buffer in connection:
            decoder = decoder or StreamDecoder(buffer, MAX_SIDE)
            assert buffer.newest is not None
            if frame := decoder.decode_frame(buffer.newest):
                camera.add_main_stream_image(alarm_id, frame.decode_full_size())
                return
            if time.monotonic() > deadline_s:
                break
    raise SourceError("it sent no decodable frame")
