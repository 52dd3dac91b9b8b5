"""An injectable source of time, so that timeouts can be tested on a simulated clock."""

import time
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

BOOT_ID_PATH = Path("/proc/sys/kernel/random/boot_id")


class Clock:
    def time(self) -> float:
        """Return Unix time, which may step in either direction."""
        return time.time()

    def monotonic(self) -> float:
        """Return seconds that never step. Processes with the same `boot_id` can compare them."""
        return time.monotonic()

    @cached_property
    def boot_id(self) -> str:
        return BOOT_ID_PATH.read_text().strip() if BOOT_ID_PATH.exists() else "unknown"

    def get_timestamp(self) -> str:
        return format_timestamp(self.time())


SYSTEM_CLOCK = Clock()


def format_timestamp(unix_s: float) -> str:
    """Format `unix_s` as ISO 8601 in UTC with milliseconds. Such timestamps sort as text."""
    return datetime.fromtimestamp(unix_s, UTC).isoformat(timespec="milliseconds")


def parse_timestamp(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()
