"""When the verifier runs, and what follows from its verdict.

A rejection is never final: the same box is checked again at growing intervals, and a new or larger box at once. Only an
explicit rejection holds an alarm back, so a verifier that fails or is overloaded lets the alarm open.
"""

import logging
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace

import numpy as np

from emberwatch.alarms.observations import Observation, scale_box
from emberwatch.alarms.tracker import Track
from emberwatch.images import ImageArray
from emberwatch.runtime.detections import Detections
from emberwatch.runtime.verifier import Verification, Verifier

VERDICT_TIMEOUT_S = 3.0
MAX_REJECTED_GROWTH = 1.5
"""A box with more than this multiple of a rejected box's area is verified as a new one."""
RECHECK_INTERVALS_S = (0.5, 1.0, 2.0, 4.0, 8.0, 15.0)
"""After successive rejections of the same box. The last one repeats."""
TRACK_INTERVALS_S = (0.0, 0.5, 0.5, 0.5, 1.0, 1.0, 2.0)
"""The least time between checks of one track, by its check count: a moving object keeps giving new boxes."""
MAX_DEFERRAL_FACTOR = 2.0
"""While first checks wait for the verifier, a repeated check waits up to this multiple of its interval."""
DOUBTFUL_SCORE, DOUBTFUL_LOGIT_MARGIN = 0.4, 2.0
"""Under this score, a box needs a part of this margin over the verifier's threshold: all of it at a score of 0.

A lasting box is checked again and again, and sooner or later noise would lift a borderline one over the threshold.
"""
MAX_REJECTIONS = 64
REJECTION_LIFETIME_S = 60.0

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class Candidate:
    """A box that opens an alarm unless the verifier rejects it, with the frame in which it was seen."""

    track: Track
    observation: Observation
    frame_observations: list[Observation]
    detections: Detections
    image: ImageArray
    """Full-size RGB."""
    time_s: float
    model_version: str
    verification: Verification | None = None
    """None until there is a verdict, and if the verifier did not run or failed."""
    threshold: float = 0.0
    """The logit from which the verifier accepts."""
    is_repeat: bool = False
    """The same box was rejected before."""

    @property
    def required_logit(self) -> float:
        return self.threshold + DOUBTFUL_LOGIT_MARGIN * max(0.0, 1 - self.observation.score / DOUBTFUL_SCORE)


@dataclass(eq=False)
class _Rejection:
    observation: Observation
    time_s: float
    count: int = 1

    @property
    def interval_s(self) -> float:
        return RECHECK_INTERVALS_S[min(self.count, len(RECHECK_INTERVALS_S)) - 1]


@dataclass(eq=False)
class _Request:
    candidate: Candidate
    future: Future[Verification]
    submitted_s: float = field(default_factory=time.monotonic)

    @property
    def deadline_s(self) -> float:
        return self.submitted_s + VERDICT_TIMEOUT_S


class VerifierPool:
    """The threads that verify for all live cameras of a process, so that no frame waits behind a verification."""

    def __init__(self, thread_count: int = 1) -> None:
        self._executor = ThreadPoolExecutor(thread_count, "verifier")
        self._futures: set[Future[Verification]] = set()
        self._thread_count = thread_count
        self.error: str | None = None
        """Why the latest verification gave no verdict."""

    @property
    def is_busy(self) -> bool:
        return len(self._futures) >= self._thread_count

    def submit_box(self, verifier: Verifier, image: ImageArray, box: list[float]) -> Future[Verification]:
        future = self._executor.submit(verifier.verify_box, image, np.array(box))
        self._futures.add(future)
        future.add_done_callback(self._futures.discard)
        return future

    def warm_up(self, verifier: Verifier) -> None:
        """Load the backbone now, so that the first alarm does not wait for it."""
        self.submit_box(verifier, np.zeros((32, 32, 3), np.uint8), [0, 0, 32, 32])

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)


class VerificationGate:
    """The verifications of one camera. Without a `pool` they run on the calling thread, and have no timeout.

    Each `time_s` argument is `AlarmTracker.elapsed_s`, so that a burst of frames is checked again too.
    """

    def __init__(self, pool: VerifierPool | None = None) -> None:
        self._pool = pool
        self._requests: list[_Request] = []
        self._rejections: deque[_Rejection] = deque(maxlen=MAX_REJECTIONS)

    @property
    def has_requests(self) -> bool:
        return bool(self._requests)

    def is_rejected(self, observation: Observation) -> bool:
        return self._find_rejection(observation) is not None

    def select_observation(self, track: Track, time_s: float) -> Observation | None:
        """Return the box of `track` that is due for verification, if any. New boxes go first."""
        if any(request.candidate.track is track for request in self._requests):
            return None
        while self._rejections and time_s - self._rejections[0].time_s > REJECTION_LIFETIME_S:
            self._rejections.popleft()
        factor = MAX_DEFERRAL_FACTOR if self._pool and self._pool.is_busy else 1.0
        track_interval_s = TRACK_INTERVALS_S[min(track.check_count, len(TRACK_INTERVALS_S) - 1)]
        if time_s - track.verified_s < factor * track_interval_s:
            return None
        due = []
        for observation in track.observations:
            rejection = self._find_rejection(observation)
            if rejection is None:
                return observation
            if time_s - rejection.time_s >= factor * rejection.interval_s:
                due.append((rejection.time_s, observation))
        return min(due, key=lambda item: item[0])[1] if due else None

    def submit_candidate(self, verifier: Verifier, candidate: Candidate, time_s: float) -> None:
        candidate.track.verified_s, candidate.threshold = time_s, verifier.head.threshold
        candidate.is_repeat = self.is_rejected(candidate.observation)
        box = scale_box(candidate.observation.box, *candidate.image.shape[1::-1])
        future: Future[Verification] = Future()
        try:
            if self._pool:
                future = self._pool.submit_box(verifier, candidate.image, box)
            else:
                future.set_result(verifier.verify_box(candidate.image, np.array(box)))
        except Exception as error:  # reported by `_read_verdict`
            future.set_exception(error)
        self._requests.append(_Request(candidate, future))

    def collect_candidates(self, block: bool) -> list[Candidate]:
        """Return the candidates that have a verdict or have timed out. With `block`, that is all of them."""
        if block and self._requests:
            timeout_s = self._requests[-1].deadline_s - time.monotonic()
            wait([request.future for request in self._requests], max(timeout_s, 0))
        now = time.monotonic()
        finished = [
            request for request in self._requests if block or request.future.done() or now >= request.deadline_s
        ]
        for request in finished:
            self._requests.remove(request)
            request.candidate.track.check_count += 1
            verification = self._read_verdict(request.future)
            if verification and verification.logit < request.candidate.required_logit:
                verification = replace(verification, accepted=False)
            request.candidate.verification = verification
            if verification and not verification.accepted:
                self._record_rejection(request.candidate)
        return [request.candidate for request in finished]

    def forget_rejections(self) -> None:
        self._rejections.clear()

    def _read_verdict(self, future: Future[Verification]) -> Verification | None:
        verification, reason = None, None
        if future.cancel() or not future.done():
            reason = f"The verifier gave no verdict within {VERDICT_TIMEOUT_S:g} s, so alarms open unverified."
        elif error := future.exception():
            reason = f"The verifier failed, so alarms open unverified: {error}"
        else:
            verification = future.result()
        if self._pool:
            self._pool.error = reason
        elif reason:
            logger.warning("%s", reason)
        return verification

    def _record_rejection(self, candidate: Candidate) -> None:
        rejection = _Rejection(candidate.observation, candidate.track.verified_s)
        if previous := self._find_rejection(candidate.observation):
            self._rejections.remove(previous)
            rejection.count += previous.count
        self._rejections.append(rejection)

    def _find_rejection(self, observation: Observation) -> _Rejection | None:
        for rejection in reversed(self._rejections):
            if observation.matches_box(rejection.observation, MAX_REJECTED_GROWTH):
                return rejection
        return None
