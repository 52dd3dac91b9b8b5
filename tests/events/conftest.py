import pytest

from emberwatch.events.store import EventStore
from tests.events.simulation import SimulatedSite
from tests.support.receivers import SimulatedClock, WebhookServer


@pytest.fixture
def clock():
    return SimulatedClock()


@pytest.fixture
def store(tmp_path, clock):
    with EventStore(tmp_path, clock) as store:
        yield store


@pytest.fixture
def start_site(tmp_path, clock):
    """Return a function that starts a process's store and publisher on the shared directory and clock."""
    sites = []

    def start_site(*notifiers, **settings):
        sites.append(SimulatedSite(tmp_path, clock, notifiers, settings))
        return sites[-1]

    yield start_site
    for site in sites:
        site.kill()


@pytest.fixture
def webhook():
    with WebhookServer() as server:
        yield server
