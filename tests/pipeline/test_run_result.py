import shutil

import pytest

from emberwatch.paths import CHAMPION_MODEL
from emberwatch.pipeline.run_result import (
    get_manual_promotion_id,
    read_pending_decision,
    read_run_result,
    write_run_result,
)
from emberwatch.utils.files import write_atomically
from emberwatch.workspace.layout import DECISION, REGISTERED, RUN_RESULT
from tests.support.releases import FIXTURES, RELEASES


@pytest.fixture(params=RELEASES)
def release_directory(request):
    return FIXTURES / request.param


@pytest.fixture
def workspace(release_directory, tmp_path):
    """The files of a run whose gate has passed a version, before `promote`."""
    (tmp_path / REGISTERED).mkdir(parents=True)
    shutil.copyfile(release_directory / "decision.json", tmp_path / DECISION)
    shutil.copyfile(release_directory / "registered.json", tmp_path / REGISTERED / "tiny.json")
    return tmp_path


@pytest.mark.slow
def test_decision_promotes_only_once(workspace, release_directory):
    assert read_run_result(workspace) is None
    assert read_pending_decision(workspace).promoted
    shutil.copyfile(release_directory / "outcome.json", workspace / RUN_RESULT)
    assert not read_pending_decision(workspace).promoted
    (workspace / REGISTERED / "tiny.json").write_text('{"run_id": "another"}')
    assert read_pending_decision(workspace).promoted


def test_each_manual_change_of_champion_has_its_own_id(workspace):
    write_atomically(workspace / CHAMPION_MODEL, "first")
    write_run_result(workspace, "emberwatch", "data", "Promoted.")
    assert get_manual_promotion_id(workspace) == ""
    ids = set()
    for content in ("second", "third"):
        write_atomically(workspace / CHAMPION_MODEL, content)
        ids.add(get_manual_promotion_id(workspace))
    assert len(ids - {""}) == 2
