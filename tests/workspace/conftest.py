import os

import pytest

from emberwatch.workspace.scaffold import create_workspace


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """A workspace whose path has a space, with no git identity configured."""
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_SYSTEM", os.devnull)
    create_workspace(tmp_path / "my site")
    return tmp_path / "my site"
