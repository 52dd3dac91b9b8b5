"""Run tasks on a fixed number of threads, earliest deadline first."""

import itertools
import logging
import math
import queue
import threading
import time
from collections.abc import Callable

log = logging.getLogger(__name__)


class WorkerPool:
    """A waiting task's deadline eventually precedes that of every new one, so no task starves."""

    def __init__(self, worker_count: int) -> None:
        self.worker_count = worker_count
        self._tasks: queue.PriorityQueue[tuple[float, int, Callable[[], None] | None]] = queue.PriorityQueue()
        self._sequence = itertools.count()
        self._threads = [
            threading.Thread(target=self._run_tasks, name=f"analysis-{index}", daemon=True)
            for index in range(worker_count)
        ]

    def start_workers(self) -> None:
        for thread in self._threads:
            thread.start()

    def submit_task(self, task: Callable[[], None], slack_s: float) -> None:
        """Queue `task` with a deadline `slack_s` seconds from now."""
        self._tasks.put((time.monotonic() + slack_s, next(self._sequence), task))

    def stop_workers(self, timeout_s: float) -> None:
        """Discard the queued tasks, and wait up to `timeout_s` for the running ones."""
        for _ in self._threads:
            self._tasks.put((-math.inf, next(self._sequence), None))
        deadline_s = time.monotonic() + timeout_s
        for thread in self._threads:
            thread.join(max(0.0, deadline_s - time.monotonic()))

    def _run_tasks(self) -> None:
        while task := self._tasks.get()[2]:
            try:
                task()
            except Exception:  # the other cameras depend on this worker
                log.exception("An analysis task failed.")
