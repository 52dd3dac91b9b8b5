from pathlib import Path

import pytest
from hypothesis import settings

import emberwatch  # noqa: F401 (switches telemetry off before any test imports a dependency)
from tests.support.blobs import write_blobs
from tests.support.color_model import write_color_model

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def color_model(tmp_path_factory):
    return write_color_model(tmp_path_factory.mktemp("model") / "color.onnx")


@pytest.fixture(scope="session")
def real_data():
    """The public datasets beside the checkout. Tests that use them are skipped where they are absent."""
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the public data sets are not here")
    return directory


@pytest.fixture(scope="session")
def blobs(tmp_path_factory):
    return write_blobs(tmp_path_factory.mktemp("blobs"), 48)


def pytest_collection_modifyitems(items):
    """The flows take minutes each, so they go first and the other tests fill the time around them."""
    items.sort(key=lambda item: item.path.parent.name != "flows")
