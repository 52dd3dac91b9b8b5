import io
import random

import av
import numpy as np
import pytest

from emberwatch.images import encode_jpeg
from emberwatch.media.clips import encode_clip, export_clip
from emberwatch.media.packet_buffer import RETENTION_S, PacketBuffer
from emberwatch.media.recordings import open_recording
from emberwatch.media.stream_decoder import StreamDecoder
from tests.support.footage import MIDDLE, make_scene_image, read_packets, write_video


def fill_buffer(path):
    codec, packets = read_packets(path)
    buffer = PacketBuffer(codec)
    for index, packet in enumerate(packets):
        buffer.add_packet(packet, index / 25)
    return buffer


def decode_video(path):
    return [frame.decode_full_size() for frame in open_recording(path, 320).read_frames()]


def decode_clip(content):
    assert content.index(b"moov") < content.index(b"mdat")
    with av.open(io.BytesIO(content)) as container:
        assert container.streams.video[0].codec_context.name == "h264"
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]


def test_buffer_starts_at_the_last_key_frame_before_the_retention_period(tmp_path):
    oldest = fill_buffer(write_video(tmp_path / "a.ts", 10.1, x264="keyint=50:scenecut=0")).list_packets()[0]
    assert oldest.is_key
    assert 10 - RETENTION_S - 2 < oldest.time_s <= 10 - RETENTION_S


def test_buffer_is_bounded_in_bytes():
    buffer = PacketBuffer()
    for _ in range(20):
        buffer.add_packet(bytes(1_000_000), 0)
    assert len(buffer.list_packets()) == 8


def test_capture_outlasts_the_retention_period():
    buffer = PacketBuffer()
    buffer.add_packet(b"a", 0)
    packets = buffer.start_capture(end_time_s=20)
    for time_s in range(1, 30):
        buffer.add_packet(b"a", time_s)
    assert [packet.time_s for packet in packets] == list(range(21))


def test_frames_in_any_order_equal_sequential_decoding(tmp_path):
    path = write_video(tmp_path / "a.ts", 4, fire=(1, 2), x264="keyint=20:bframes=0")
    buffer, expected = fill_buffer(path), decode_video(path)
    decoder = StreamDecoder(buffer, 320)
    for packet in random.Random(0).choices(buffer.list_packets(), k=80):
        frame = decoder.decode_key_frame(packet) if packet.is_key else decoder.decode_frame(packet)
        assert np.array_equal(frame.decode_full_size(), expected[packet.number])


@pytest.mark.parametrize("coding", ["bframes=3", "bframes=3:open-gop=1"])
def test_key_frames_decode_at_once_despite_frame_reordering(tmp_path, coding):
    path = write_video(tmp_path / "a.ts", 4, x264=f"keyint=20:scenecut=0:{coding}")
    buffer, expected = fill_buffer(path), decode_video(path)
    decoder = StreamDecoder(buffer, 320)
    frames = [decoder.decode_key_frame(packet) for packet in buffer.list_packets() if packet.is_key]
    assert np.array_equal([frame.decode_full_size() for frame in frames], expected[::20])


def test_intra_refresh_stream_falls_back_to_sequential_decoding(tmp_path):
    path = write_video(tmp_path / "a.ts", 4, x264="keyint=20:bframes=0:intra-refresh=1:scenecut=0")
    buffer, expected = fill_buffer(path), decode_video(path)
    decoder = StreamDecoder(buffer, 320)
    key_packets = [packet for packet in buffer.list_packets() if packet.is_key]
    frames = [decoder.decode_key_frame(packet) for packet in key_packets]
    assert not decoder.can_seek
    assert np.array_equal(frames[-1].decode_full_size(), expected[key_packets[-1].number])


@pytest.mark.parametrize("coding", ["bframes=0", "bframes=3"])
def test_h264_clip_copies_every_frame(tmp_path, coding):
    path = write_video(tmp_path / "a.ts", 2, fire=(1, 2), x264=coding)
    buffer = fill_buffer(path)
    times_s, images = zip(*decode_clip(export_clip(buffer.list_packets(), buffer.codec)), strict=True)
    assert times_s == pytest.approx(np.arange(50) / 25)
    assert np.array_equal(images, decode_video(path))


@pytest.mark.parametrize(("encoder", "name"), [("libx265", "a.ts"), ("libx264", "a.flv")])
def test_clip_of_another_format_is_transcoded(tmp_path, encoder, name):
    with av.open(tmp_path / name, "w") as container:
        options = {"x265-params": "log-level=none"} if encoder == "libx265" else {}
        stream = container.add_stream(encoder, 25, {"preset": "ultrafast", **options}, width=320, height=192)
        for index in range(50):
            rgb = make_scene_image(*[MIDDLE] * (index >= 25))
            container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, format="rgb24")))
        container.mux(stream.encode(None))
    buffer = fill_buffer(tmp_path / name)
    frames = decode_clip(export_clip(buffer.list_packets(), buffer.codec))
    assert frames[-1][0] - frames[0][0] > 1.5
    assert frames[0][1][96, 160, 0] < 120 < 240 < frames[-1][1][96, 160, 0]


def test_clip_of_slow_images_is_sped_up_and_skips_corrupt_ones():
    rgb = make_scene_image(MIDDLE, size=(321, 191))
    frames = decode_clip(encode_clip([(100, rgb), (160, b"corrupt"), (220, encode_jpeg(rgb)), (280, rgb[:100])]))
    assert [time_s for time_s, _ in frames] == [0, 1, 2]
