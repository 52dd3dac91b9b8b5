"""CPU counts, and child processes that exit with their parent, also when it is killed."""

import os
import threading
import time
from contextlib import suppress

import psutil

from emberwatch.errors import EmberwatchError

PARENT_PID_ENV = "EMBERWATCH_OWNER_PID"
PARENT_POLL_INTERVAL_S = 0.25


def exit_with_parent() -> None:
    """Kill this process and its descendants once the process that `PARENT_PID_ENV` names has exited."""
    if PARENT_PID_ENV in os.environ:
        threading.Thread(target=_watch_parent, args=(int(os.environ[PARENT_PID_ENV]),), daemon=True).start()


def kill_process_tree(process: psutil.Process) -> None:
    for member in (*process.children(recursive=True), process):
        with suppress(psutil.NoSuchProcess):
            member.kill()


def get_cpu_count() -> int:
    """Return the number of CPUs that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def disable_wakeup_preemption() -> None:
    """On Linux, keep the calling thread's share of the CPU, but let it interrupt no other thread when it wakes."""
    with suppress(AttributeError, OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def get_worker_count(threads: int | None) -> int:
    """Return `threads`, or the CPU count if it is None."""
    if threads is not None and threads < 1:
        raise EmberwatchError(f"threads must be at least 1, got {threads}.")
    return threads or get_cpu_count()


def _watch_parent(parent_pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_pid)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(PARENT_POLL_INTERVAL_S)
    kill_process_tree(psutil.Process())
