import asyncio
import threading

import pytest

from emberwatch.service import executor


@pytest.mark.parametrize(("queue_length", "timeout_s", "served_count"), [(3, 60, 3), (100, 0.3, 1)])
def test_jobs_past_queue_length_or_timeout_are_refused(monkeypatch, queue_length, timeout_s, served_count):
    monkeypatch.setattr(executor, "QUEUE_LENGTH_PER_THREAD", queue_length)
    pool, release = executor.BoundedExecutor(1, timeout_s), threading.Event()

    async def submit_jobs():
        jobs = [asyncio.create_task(pool.run_job(lambda: release.wait(30))) for _ in range(6)]
        errors = await asyncio.gather(*jobs[served_count:], return_exceptions=True)  # while the first job runs
        release.set()
        return errors, await asyncio.gather(*jobs[:served_count])

    errors, results = asyncio.run(submit_jobs())
    pool.close()
    assert [error.status_code for error in errors] == [503] * (6 - served_count)
    assert results == [True] * served_count
    assert pool.pending_count == 0
