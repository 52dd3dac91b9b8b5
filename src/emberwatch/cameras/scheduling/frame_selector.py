"""Select and analyse the frames of one live camera, at the full rate or at about one frame in two seconds."""

import math
import time
from collections.abc import Callable

from emberwatch.cameras.camera import PENDING, Camera
from emberwatch.cameras.scheduling.load_controller import MAX_ANALYSIS_INTERVAL_S, Need, RateState
from emberwatch.cameras.scheduling.scene_change import SceneChangeDetector
from emberwatch.media.frames import Frame
from emberwatch.media.packet_buffer import BufferedPacket, PacketBuffer
from emberwatch.media.stream_decoder import StreamDecoder
from emberwatch.runtime.detector import Detector

_KEY_FRAME_JITTER_S = 0.25
_MAX_KEY_FRAME_WAIT_S = 0.5
_MAX_REPLAY_S = 3.0  # older frames are skipped, so that analysis never lags behind the camera
_SCENE_CHANGE_HOLD_S = 3.0


class FrameSelector:
    """Times are by `time.monotonic`. Only one thread at a time may call `analyse_frames`."""

    def __init__(
        self, camera: Camera, get_detector: Callable[[], Detector], set_need: Callable[[RateState, Need], None]
    ) -> None:
        self.rate_state = RateState()
        self.last_time_s = -math.inf
        """The arrival time of the last analysed frame."""
        self._camera, self._get_detector, self._set_need = camera, get_detector, set_need
        self._decoder: StreamDecoder | None = None
        self._clock_offset_s = time.monotonic() - camera.clock_s
        self._last_number = -1
        self._scene = SceneChangeDetector()
        self._scene_change_end_s = -math.inf

    def is_frame_due(self, buffer: PacketBuffer) -> bool:
        """Return True if `analyse_frames` has work. This runs for every packet, and must be cheap."""
        newest = buffer.newest
        assert newest is not None
        if newest.time_s < self._camera.next_frame_time_s + self._clock_offset_s:
            return False
        return self.rate_state.is_full_rate or self._is_due_at_reduced_rate(buffer, newest)

    def get_pause_s(self, buffer: PacketBuffer) -> float:
        """Return for how long no packet is needed: at the reduced rate, until the next key frame or the deadline."""
        key = buffer.newest_key
        if not buffer.max_pause_s or self.rate_state.is_full_rate or key is None:
            return 0.0
        due_s = min(key.time_s + buffer.key_interval_s, max(key.time_s, self.last_time_s) + MAX_ANALYSIS_INTERVAL_S)
        return min(buffer.max_pause_s, due_s - time.monotonic())

    def analyse_frames(self, buffer: PacketBuffer) -> None:
        """Analyse the frames of `buffer` that are due."""
        detector = self._get_detector()
        if self._decoder is None or self._decoder.buffer is not buffer:
            self._decoder, self._last_number = StreamDecoder(buffer, detector.size), -1
        newest = buffer.newest
        assert newest is not None
        if not self.rate_state.is_full_rate:
            self._analyse_at_reduced_rate(detector, self._decoder, newest)
        elif self.rate_state.need > Need.NONE:
            self._replay_frames(detector, self._decoder, newest.number + 1)
        elif frame := self._decoder.decode_frame(newest):
            self._analyse_frame(detector, frame)
        self._update_need()

    def _analyse_at_reduced_rate(self, detector: Detector, decoder: StreamDecoder, newest: BufferedPacket) -> None:
        """Analyse the newest key frame, else `newest`. If it shows something new, first replay the frames before it."""
        key = decoder.buffer.newest_key
        is_key_usable = key and key.number > self._last_number and newest.time_s - key.time_s < MAX_ANALYSIS_INTERVAL_S
        frame = (
            decoder.decode_key_frame(key)
            if key and is_key_usable and decoder.can_seek
            else decoder.decode_frame(newest)
        )
        if frame is None:
            return
        has_candidate = self._camera.has_candidate(detector, frame)
        if self._scene.detect_change(frame.decode_resized().pixels):
            self._scene_change_end_s = time.monotonic() + _SCENE_CHANGE_HOLD_S
        self._update_need(has_candidate)
        if self.rate_state.is_full_rate and decoder.can_seek:
            self._replay_frames(detector, decoder, frame.index)
        self._analyse_frame(detector, frame)

    def _replay_frames(self, detector: Detector, decoder: StreamDecoder, end_number: int) -> None:
        """Analyse the buffered frames before packet `end_number` at the rule's rate."""
        min_number = self._last_number + 1
        oldest_time_s = time.monotonic() - _MAX_REPLAY_S
        while True:
            due_time_s = self._camera.next_frame_time_s + self._clock_offset_s
            packet = decoder.buffer.find_packet(max(due_time_s, oldest_time_s), min_number)
            if packet is None or packet.number >= end_number:
                return
            min_number = packet.number + 1
            if frame := decoder.decode_frame(packet):
                self._analyse_frame(detector, frame)

    def _analyse_frame(self, detector: Detector, frame: Frame) -> None:
        self._last_number, self.last_time_s = frame.index, max(self.last_time_s, frame.time_s)
        self._camera.analyse_frame(detector, frame, self.last_time_s - self._clock_offset_s)

    def _update_need(self, has_candidate: bool = False) -> None:
        if self._camera.has_alarm:  # its further boxes are less urgent than another camera's first alarm
            need = Need.ALARM
        elif self._camera.has_pending_track:
            need = Need.PENDING_TRACK
        elif has_candidate or self._camera.activity == PENDING:
            need = Need.WEAK_DETECTION
        else:
            need = Need.SCENE_CHANGE if time.monotonic() < self._scene_change_end_s else Need.NONE
        self._set_need(self.rate_state, need)

    def _is_due_at_reduced_rate(self, buffer: PacketBuffer, newest: BufferedPacket) -> bool:
        """Prefer key frames: each costs a tenth of decoding up to the frame before it."""
        key, deadline_s = buffer.newest_key, self.last_time_s + MAX_ANALYSIS_INTERVAL_S
        if key is None:
            return newest.time_s >= deadline_s
        if key.time_s > self.last_time_s:
            is_next_key_in_time = key.time_s + buffer.key_interval_s <= deadline_s + _KEY_FRAME_JITTER_S
            return not is_next_key_in_time or newest.time_s >= deadline_s
        if newest.time_s < deadline_s:
            return False
        if not buffer.group_length:  # the stream's first group of pictures
            return newest.time_s >= key.time_s + MAX_ANALYSIS_INTERVAL_S + _MAX_KEY_FRAME_WAIT_S
        # Packet counts, unlike arrival times, do not vary with the load of the network or of this machine.
        remaining_count = key.number + buffer.group_length - newest.number
        remaining_s = buffer.key_interval_s * remaining_count / buffer.group_length
        has_frequent_keys = buffer.key_interval_s <= MAX_ANALYSIS_INTERVAL_S + _KEY_FRAME_JITTER_S
        return remaining_count <= 0 or not (has_frequent_keys or remaining_s <= _KEY_FRAME_JITTER_S)
