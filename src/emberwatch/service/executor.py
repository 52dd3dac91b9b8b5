"""The threads that decode and detect, behind a bounded queue."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from starlette.exceptions import HTTPException

QUEUE_LENGTH_PER_THREAD = 32

Result = TypeVar("Result")


class OverloadError(HTTPException):
    def __init__(self) -> None:
        super().__init__(503, "The service is overloaded. Try again in a second.", {"Retry-After": "1"})


class BoundedExecutor:
    """Raises `OverloadError` when the queue is full, or when no thread starts a job within `queue_timeout_s`."""

    def __init__(self, thread_count: int, queue_timeout_s: float) -> None:
        self._queue_timeout_s = queue_timeout_s
        self._pool = ThreadPoolExecutor(thread_count, thread_name_prefix="detect")
        self._max_pending_count = thread_count * QUEUE_LENGTH_PER_THREAD
        self.pending_count = 0

    async def run_job(self, job: Callable[[], Result]) -> Result:
        if self.pending_count >= self._max_pending_count:
            raise OverloadError
        future = self._pool.submit(job)
        timeout = asyncio.get_running_loop().call_later(self._queue_timeout_s, future.cancel)  # unless it has started
        self.pending_count += 1
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if task and task.cancelling():
                raise
            raise OverloadError from None
        finally:
            self.pending_count -= 1
            timeout.cancel()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
