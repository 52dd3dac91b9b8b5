import json
import shutil
import tarfile
from pathlib import Path

import pytest

from emberwatch import Detector
from emberwatch.evaluation.match_storage import read_matches
from emberwatch.evaluation.training_digests import read_training_digests
from emberwatch.paths import CHAMPION_MODEL
from emberwatch.registry.champion import roll_back_champion
from emberwatch.registry.client import URI_VARIABLE
from emberwatch.registry.comparison import compare_runs
from emberwatch.registry.gate import PromotionDecision
from emberwatch.registry.lineage import trace_lineage
from emberwatch.registry.promotion import apply_promotion, decide_promotion
from emberwatch.registry.run_logging import RegistrationResult
from emberwatch.workspace.registry_access import open_registry

FIXTURES = Path(__file__).parents[1] / "compatibility" / "fixtures"


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_released_records_load(release):
    directory = FIXTURES / release
    decision = PromotionDecision(**json.loads((directory / "decision.json").read_text()))
    registered = RegistrationResult(**json.loads((directory / "registered.json").read_text()))
    assert f"Version {registered.version} of emberwatch is the champion" in decision.explain()
    assert read_matches(directory / "outcomes.npz")["fire"].labelled.sum() > 0
    assert len(read_training_digests(directory / "models" / "champion.onnx")) > 50


@pytest.mark.slow
@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_released_registry_compares_traces_and_promotes(release, tmp_path, monkeypatch, scenes, gate):
    for name in ("workspace.tar.gz", "registry.tar.gz"):
        with tarfile.open(FIXTURES / release / name) as archive:
            archive.extractall(tmp_path, filter="data")
    shutil.copytree(FIXTURES / release / "models", tmp_path / "models")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv(URI_VARIABLE, raising=False)
    registry, original = open_registry(), CHAMPION_MODEL.read_bytes()
    number = registry.get_champion().version
    assert trace_lineage(registry, Detector().version).champion
    assert [row["version"] for row in compare_runs(registry).rows if row["champion"]] == [number]
    assert [row["images"] for row in compare_runs(registry, [number], scenes[:6]).rows] == [6]
    if number != "1":
        assert "version 1 answers again" in roll_back_champion(registry)
        assert CHAMPION_MODEL.read_bytes() != original
    assert apply_promotion(registry, decide_promotion(registry, [number], [], gate, force=True)).promoted
    assert CHAMPION_MODEL.read_bytes() == original
