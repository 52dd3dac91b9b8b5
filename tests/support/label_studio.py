"""One real Label Studio for the whole test session. Give each test a project title of its own.

Name this module in a test module's `pytest_plugins`. Importing the fixture would start a server for each import.
"""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import pytest

from emberwatch.labelling import installation
from emberwatch.labelling.server import get_local_url, read_local_token
from tests.support.waiting import wait_until

PASSWORD = "only-for-these-tests"


@dataclass
class LabelStudioFixture:
    url: str
    token: str
    state: Path
    sdk: Any
    pid: int
    password: str = PASSWORD

    def annotate(self, task_id, boxes, **fields):
        """Submit (label, normalized xyxy) pairs. An empty list makes a negative."""
        from emberwatch.labelling.push import make_rectangle_region

        return self.sdk.annotations.create(id=task_id, result=[make_rectangle_region(*box) for box in boxes], **fields)


@pytest.fixture(scope="session")
def label_studio(tmp_path_factory):
    """Run `emberwatch label studio`. The teardown kills that command, and checks that its server exits too."""
    from label_studio_sdk import LabelStudio

    if not installation.is_installed():
        pytest.skip("Label Studio is not installed: run `emberwatch label studio --install-only`")
    state = tmp_path_factory.mktemp("studio")
    command = [sys.executable, "-m", "emberwatch", "label", "studio", "--port", "0", "--state", state]
    environment = os.environ | {"LABEL_STUDIO_PASSWORD": PASSWORD, "HOST": "must-not-be-inherited"}
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env=environment) as parent:
        try:
            assert b"runs at http://127.0.0.1:" in parent.stdout.readline()
            (server,) = psutil.Process(parent.pid).children()
            url, token = get_local_url(state), read_local_token(state)
            yield LabelStudioFixture(url, token, state, LabelStudio(base_url=url, api_key=token), server.pid)
        finally:
            parent.kill()
    wait_until(lambda: has_exited(server))
    assert get_local_url(state) is None


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
