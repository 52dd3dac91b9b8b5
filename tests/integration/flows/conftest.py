import signal

import pytest

from tests.support.installation import Installation


@pytest.fixture(autouse=True)
def enable_sigint():
    """A shell's background job ignores SIGINT, and would pass that on to the commands under test."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    return Installation.build_wheel(tmp_path_factory.mktemp("installation"))
