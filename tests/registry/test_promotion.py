import json
import shutil
from dataclasses import asdict, replace
from pathlib import Path

import pytest

from emberwatch import Detector, EmberwatchError
from emberwatch.events.store import EventStore
from emberwatch.paths import CHAMPION_MODEL
from emberwatch.registry.artifacts import get_champion_file
from emberwatch.registry.champion import replace_rolled_back_start, roll_back_champion, sync_champion
from emberwatch.registry.gate import PromotionDecision
from emberwatch.registry.promotion import apply_promotion, decide_promotion, get_model_after_promotion
from emberwatch.registry.run_logging import register_candidate
from emberwatch.workspace.registry_access import download_model, open_registry

pytestmark = pytest.mark.slow
WRITE_METHODS = [
    f"{verb}_{noun}"
    for verb in ("set", "delete")
    for noun in ("registered_model_tag", "registered_model_alias", "model_version_tag")
]


def get_served_variant():
    return Detector(engine="onnxruntime").info.variant


def run_until_write(registry, monkeypatch, write_count, function):
    """Interrupt `function` right after its `write_count`-th write to the registry. Return True if it completed."""
    calls = []

    def wrap_method(method):
        def write_and_count(*arguments):
            method(*arguments)
            calls.append(method)
            if len(calls) == write_count:
                raise KeyboardInterrupt

        return write_and_count

    with monkeypatch.context() as patch:
        for name in WRITE_METHODS:
            patch.setattr(registry.client, name, wrap_method(getattr(registry.client, name)))
        try:
            function()
        except KeyboardInterrupt:
            return False
    return True


def test_better_model_replaces_shipped_model_only_when_applied(registry, scenes, gate):
    decision = PromotionDecision(**json.loads(json.dumps(asdict(decide_promotion(registry, ["1"], scenes, gate)))))
    assert (decision.promoted, decision.champion) == (True, "the shipped model")
    assert registry.get_champion() is None
    assert not CHAMPION_MODEL.exists()
    expected = get_model_after_promotion(registry, decision).read_bytes()
    assert apply_promotion(registry, decision) == decision
    assert CHAMPION_MODEL.read_bytes() == expected == download_model("models:/emberwatch@champion").read_bytes()
    assert get_champion_file(registry).with_suffix(".safetensors").read_text() == get_served_variant() == "good"
    inode = CHAMPION_MODEL.stat().st_ino
    apply_promotion(registry, decision)
    assert CHAMPION_MODEL.stat().st_ino == inode  # a service does not reload it


def test_refusal_is_logged_without_moving_alias(registry, promote_version):
    promote_version("1", force=True)
    assert "It shows no gain" in promote_version("2").reasons[0]
    decision = promote_version("3")
    assert get_served_variant() == "good"
    assert "mAP50 goes from 1.000 to 0.000: really worse" in decision.explain()
    assert "emberwatch promote 3 --force" in decision.explain()
    version = registry.client.get_model_version("emberwatch", "3")
    assert (version.tags["gate"], version.description) == ("refused", decision.explain())
    assert registry.client.get_run(version.run_id).data.metrics["gate_champion_map50"] == 1
    (record,) = registry.client.list_artifacts(version.run_id, "gate")
    logged = json.loads(Path(registry.client.download_artifacts(version.run_id, record.path)).read_text())
    assert logged["reasons"] == decision.reasons


def test_best_variant_on_validation_is_challenger(promote_version):
    assert promote_version("3", "2", force=True).version == "2"


def test_approval_holds_passing_model(registry, scenes, gate):
    gate = gate.model_copy(update={"approval": True})
    decision = apply_promotion(registry, decide_promotion(registry, ["1"], scenes, gate))
    assert "awaits approval" in decision.explain()
    assert registry.get_champion() is None
    with EventStore(registry.state_directory) as store:
        assert [event["event"] for event in store.list_events()] == ["promotion_pending"]
    assert apply_promotion(registry, decide_promotion(registry, ["1"], scenes, gate, approved=True)).promoted


def test_rollback_returns_to_shipped_model(registry, promote_version, shipped):
    promote_version("1", force=True)
    assert promote_version("3", force=True).forced
    assert "version 1 answers again" in roll_back_champion(registry)
    assert get_served_variant() == get_champion_file(registry).with_suffix(".safetensors").read_text() == "good"
    assert "the shipped model answers again" in roll_back_champion(registry)
    assert CHAMPION_MODEL.read_bytes() == shipped.read_bytes()
    with pytest.raises(EmberwatchError, match="no earlier champion"):
        roll_back_champion(registry)


def test_rolled_back_version_returns_only_by_force(registry, promote_version):
    decision = promote_version("1")
    roll_back_champion(registry)
    assert not apply_promotion(registry, decision).promoted
    assert "rolled back" in promote_version("1").reasons[0]
    assert promote_version("1", force=True).promoted
    assert get_served_variant() == "good"


def test_descendant_of_rolled_back_version_is_refused(registry, promote_version, make_candidate):
    promote_version("1", force=True)
    child = replace(make_candidate(variant="child"), start_model=download_model("models:/emberwatch/1"))
    roll_back_champion(registry)
    version = register_candidate(registry, child, [], []).version
    assert "descends from version 1, which was rolled back" in promote_version(version).reasons[0]
    assert replace_rolled_back_start(registry, "models:/emberwatch/1") == "shipped"
    assert replace_rolled_back_start(registry, "models:/emberwatch/2") == "models:/emberwatch/2"


def test_decision_expires_when_champion_changes(registry, promote_version, scenes, gate):
    stale = decide_promotion(registry, ["1"], scenes, gate)
    promote_version("2", force=True)
    assert "champion has changed" in apply_promotion(registry, stale).reasons[0]
    assert get_served_variant() == "twin"


def test_promotion_and_rollback_survive_interruption_after_each_write(registry, promote_version, monkeypatch, gate):
    promote_version("1", force=True)
    decision = decide_promotion(registry, ["2"], [], gate, force=True)
    for write_count in range(1, 20):
        run_until_write(registry, monkeypatch, write_count, lambda: apply_promotion(registry, decision))
        apply_promotion(registry, decision)
        assert get_served_variant() == "twin"
        is_complete = run_until_write(registry, monkeypatch, write_count, lambda: roll_back_champion(registry))
        assert not apply_promotion(registry, replace(decision, forced=False)).promoted
        assert (get_served_variant(), registry.get_champion().version) == ("good", "1")
        if is_complete:
            break
    assert write_count > 5
    roll_back_champion(registry)
    assert get_served_variant() == "shipped"


def test_alias_moved_in_mlflow_is_followed_and_can_be_rolled_back(registry):
    for number, variant in (("1", "good"), ("3", "loose")):
        registry.client.set_registered_model_alias("emberwatch", "champion", number)
        sync_champion(registry)
        assert get_served_variant() == variant
    for variant in ("good", "shipped"):
        roll_back_champion(registry)
        assert get_served_variant() == variant


def test_rollback_skips_deleted_version_and_tolerates_deleted_run(registry, promote_version):
    registry.client.delete_run(registry.get_version("3").run_id)
    for number in "123":
        promote_version(number, force=True)
    registry.client.delete_model_version("emberwatch", "2")
    assert "version 1 answers again" in roll_back_champion(registry)


def test_rollback_skips_version_without_artifacts(registry, promote_version):
    for number in "123":
        promote_version(number, force=True)
    shutil.rmtree(Path("mlruns/emberwatch", registry.get_version("2").run_id))
    assert "version 1 answers again" in roll_back_champion(registry)


def test_unregistered_champion_file_is_compared_and_archived(registry, promote_version, color_model):
    CHAMPION_MODEL.parent.mkdir()
    CHAMPION_MODEL.write_bytes(color_model.read_bytes())
    assert promote_version("3").champion == str(CHAMPION_MODEL)
    promote_version("1", force=True)
    roll_back_champion(registry)
    assert CHAMPION_MODEL.read_bytes() == color_model.read_bytes()


def test_demo_model_never_becomes_default(registry, make_candidate, gate):
    demo = open_registry(demo=True)
    version = register_candidate(demo, make_candidate(variant="demo"), [], []).version
    assert apply_promotion(demo, decide_promotion(demo, [version], [], gate)).promoted
    assert not CHAMPION_MODEL.exists()
    assert registry.get_champion() is None
    assert Detector(download_model("models:/emberwatch-demo@champion")).info.variant == "demo"
