import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emberwatch.media.read_pacing import MAX_PAUSE_S, MAX_QUEUED_BYTES, ReadPacer

FRAME_INTERVAL_S, READ_DURATION_S = 0.04, 1e-4


def read_stream(clock_rate=1.0, byte_count=2500, packet_count=1500):
    """Return the true and estimated arrival times, the read times and the pauses of a reader that always pauses."""
    pacer, now_s, rows = ReadPacer(), 0.0, []
    for arrival_s in FRAME_INTERVAL_S * np.arange(1, packet_count + 1):
        read_s = max(now_s, arrival_s) + READ_DURATION_S
        timestamp_s = None if clock_rate is None else 1000 + clock_rate * arrival_s
        rows.append((arrival_s, pacer.add_packet(timestamp_s, byte_count, now_s, read_s), read_s, pacer.max_pause_s))
        now_s = read_s + pacer.max_pause_s
    return np.array(rows).T


def test_packets_of_a_burst_keep_their_arrival_times():
    arrivals_s, estimates_s, _, pauses_s = read_stream()
    assert pauses_s.sum() > 0.7 * arrivals_s[-1]
    np.testing.assert_allclose(estimates_s, arrivals_s, atol=0.01)


@given(st.floats(-2, 10))
def test_reader_never_falls_behind_whatever_the_stream_clock_does(clock_rate):
    arrivals_s, estimates_s, reads_s, _ = read_stream(clock_rate, packet_count=400)
    assert (reads_s - arrivals_s).max() <= MAX_PAUSE_S
    assert (np.diff(estimates_s) >= 0).all()
    assert (estimates_s <= reads_s).all()


def test_stream_without_timestamps_is_read_without_pauses():
    assert not read_stream(None)[3].any()


@pytest.mark.parametrize("byte_count", [10_000, 40_000])
def test_pause_queues_little_data_at_a_high_bit_rate(byte_count):
    pauses_s = read_stream(byte_count=byte_count)[3]
    assert 0 < pauses_s.max() * byte_count / FRAME_INTERVAL_S <= 2 * MAX_QUEUED_BYTES
