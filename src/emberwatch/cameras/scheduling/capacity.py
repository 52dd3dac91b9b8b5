"""Estimate how many cameras this machine can watch, from the CPU time that samples of their streams cost."""

import math
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import av

from emberwatch.cameras.manager import CameraManager
from emberwatch.cameras.scheduling.frame_selector import FrameSelector
from emberwatch.cameras.scheduling.live_feed import describe_failure
from emberwatch.cameras.scheduling.load_controller import RateState
from emberwatch.cameras.settings import CamerasConfig, CameraSettings
from emberwatch.errors import EmberwatchError
from emberwatch.media.live_sources import LiveSource, is_live
from emberwatch.media.packet_buffer import BufferedPacket, PacketBuffer, VideoCodec
from emberwatch.media.stream_decoder import StreamDecoder
from emberwatch.runtime.detector import Detector

USABLE_CPU_FRACTION = 0.75
"""The rest is reserved for alarms: replay, the verifier, snapshots and clips."""
_MAX_CONCURRENT_CONNECTIONS = 16
_MIN_REPLAY_S = 20.0
_DEFAULT_FRAME_RATE = 25


@dataclass(frozen=True)
class StreamSample:
    codec: VideoCodec | None
    packets: list[BufferedPacket]
    duration_s: float
    receive_cores: float


@dataclass(frozen=True)
class CameraCost:
    """The cores that one camera needs, receiving included."""

    camera: str
    codec: str
    width: int
    height: int
    full_rate_cores: float
    reduced_rate_cores: float


def measure_cameras(
    cameras: dict[str, CameraSettings], detector: Detector, duration_s: float
) -> tuple[list[CameraCost], dict[str, str]]:
    """Sample each camera for `duration_s`. Return the costs, and the reason for each camera that failed."""
    costs, errors = [], {}
    with ThreadPoolExecutor(_MAX_CONCURRENT_CONNECTIONS) as pool:
        samples = {name: pool.submit(_sample_source, settings, duration_s) for name, settings in cameras.items()}
        for name in cameras:
            try:
                costs.append(_measure_camera(name, cameras[name], samples.pop(name).result(), detector))
            except (EmberwatchError, av.FFmpegError) as error:
                errors[name] = describe_failure(error)
    return costs, errors


def estimate_camera_count(cores_per_camera: list[float], core_count: int) -> int:
    """Return how many cameras of the mean cost fit in `core_count` cores."""
    return math.floor(USABLE_CPU_FRACTION * core_count * len(cores_per_camera) / sum(cores_per_camera))


def _sample_source(settings: CameraSettings, duration_s: float) -> StreamSample:
    """Receive whole groups of pictures for at least `duration_s`, or for twice as long if key frames are rare."""
    address = settings.substream or settings.source or ""
    if not is_live(address):
        return _sample_video_file(Path(address), duration_s)
    packets: list[BufferedPacket] = []
    started_s = 0.0
    with closing(LiveSource(address, settings.interval, settings.certificate).open_connection()) as connection:
        for buffer in connection:
            assert buffer.newest is not None
            if not packets:
                started_s = time.thread_time()
            elapsed_s = buffer.newest.time_s - packets[0].time_s if packets else 0.0
            if elapsed_s >= duration_s * (1 if buffer.newest.is_key else 2):
                return StreamSample(buffer.codec, packets, elapsed_s, (time.thread_time() - started_s) / elapsed_s)
            packets.append(buffer.newest)
    raise EmberwatchError(f"the stream ended within {duration_s:g} s")


def _sample_video_file(path: Path, duration_s: float) -> StreamSample:
    """Treat a recording as its camera's stream. The cost of receiving it is unknown, and is omitted."""
    if path.is_dir():
        raise EmberwatchError(f"{path} is a directory. Specify a camera, or a video that it recorded")
    try:
        container = av.open(str(path.absolute()))
    except av.FFmpegError as error:
        raise EmberwatchError(f"{path} cannot be read as a video: {error.strerror}") from None
    with container:
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            raise EmberwatchError(f"{path} contains no decodable video stream")
        interval_s, packets = 1 / float(stream.guessed_rate or _DEFAULT_FRAME_RATE), []
        for index, packet in enumerate(packet for packet in container.demux(stream) if packet.size):
            if index * interval_s >= duration_s * (1 if packet.is_keyframe else 2):
                break
            packets.append(BufferedPacket(index, index * interval_s, packet.is_keyframe, packet, packet.size))
        if not packets:
            raise EmberwatchError(f"{path} contains no frame")
        codec = VideoCodec(stream.codec_context.name, stream.codec_context.extradata)
    return StreamSample(codec, packets, len(packets) * interval_s, 0.0)


def _measure_camera(name: str, settings: CameraSettings, sample: StreamSample, detector: Detector) -> CameraCost:
    """Replay `sample` through a real camera at each rate, with a temporary state directory and no receivers."""
    buffer = PacketBuffer(sample.codec)
    decoder, image = StreamDecoder(buffer, detector.size), None
    for packet in sample.packets:
        buffer.add_packet(packet.data, packet.time_s)
        if buffer.newest and (frame := decoder.decode_frame(buffer.newest)):
            image = frame.decode_resized()
            break
    if image is None:
        raise EmberwatchError("its video cannot be decoded")
    cores = []
    for is_full_rate in (True, False):
        config = CamerasConfig(cameras={name: settings})
        with tempfile.TemporaryDirectory() as directory, CameraManager(Path(directory), config) as manager:
            selector = FrameSelector(manager.get_camera(name, "live"), lambda: detector, lambda *_: None)
            selector.rate_state = RateState(is_full_rate)
            cores.append(_replay_sample(sample, selector) + sample.receive_cores)
    return CameraCost(name, sample.codec.name if sample.codec else "jpeg", image.width, image.height, *cores)


def _replay_sample(sample: StreamSample, selector: FrameSelector) -> float:
    """Return the CPU seconds for each second of the stream. The first repetition is a warm-up."""
    buffer, start_s = PacketBuffer(sample.codec), time.monotonic() - sample.packets[0].time_s
    repetition_count, started_s = math.ceil(_MIN_REPLAY_S / sample.duration_s), 0.0
    for repetition in range(repetition_count + 1):
        if repetition == 1:
            started_s = time.thread_time()
        for packet in sample.packets:
            buffer.add_packet(packet.data, start_s + repetition * sample.duration_s + packet.time_s)
            if selector.is_frame_due(buffer):
                selector.analyse_frames(buffer)
    return (time.thread_time() - started_s) / (repetition_count * sample.duration_s)
