from dataclasses import replace

import pytest

from emberwatch import Detector
from emberwatch.adaptation.alarm_outcomes import read_alarm_outcomes
from emberwatch.adaptation.reference import VerifierReference
from emberwatch.registry.promotion import apply_promotion
from emberwatch.registry.refit import refit_champion
from tests.support.color_model import write_color_model
from tests.support.verdicts import make_verifier_settings, write_alarm, write_verified_model

pytestmark = pytest.mark.slow


@pytest.fixture
def lamp(tmp_path):
    return write_alarm(tmp_path, "lamp", "false", striped=True)


@pytest.fixture
def fire(tmp_path):
    return write_alarm(tmp_path, "fire", "real", striped=False)


@pytest.fixture
def run_refit(registry, shipped, gate):
    write_verified_model(shipped)

    def refit_and_promote(*alarms, **settings):
        decision = refit_champion(registry, alarms, [], make_verifier_settings(**settings), gate, "da7a")
        return decision and apply_promotion(registry, decision)

    return refit_and_promote


def is_detected(alarm):
    return len(Detector().detect(alarm.frames[-1].path, verify=True)) > 0


def test_site_without_labels_cures_mark_until_it_is_undone(run_refit, registry, lamp, fire):
    decision = run_refit(lamp, fire)
    assert decision.promoted, decision.explain()
    assert "False alarm lamp (yard) is no longer raised." in decision.explain()
    assert "Confirmed fire fire (yard) is still raised." in decision.explain()
    assert (is_detected(lamp), is_detected(fire)) == (False, True)
    outcomes = read_alarm_outcomes(registry.state_directory)
    assert (outcomes["promoted"], outcomes["model"]) == (True, Detector().version)
    assert {key: item["still_raised"] for key, item in outcomes["alarms"].items()} == {"lamp": False, "fire": True}
    assert run_refit(lamp, fire) is None
    assert "withdrawn marks on lamp" in run_refit(fire).explain()
    assert is_detected(lamp)


def test_champion_without_head_keeps_its_confirmed_fire(run_refit, shipped, lamp, fire):
    write_color_model(shipped)
    assert run_refit(fire) is None
    assert run_refit(lamp, fire).promoted
    assert (is_detected(lamp), is_detected(fire)) == (False, True)


def test_mark_on_confirmed_fire_is_not_learned(run_refit, fire):
    decision = run_refit(fire, replace(fire, id="mistake", kind="false"))
    assert decision is None or not decision.promoted


def test_firelike_mark_is_skipped_by_refit_and_refused_by_gate(run_refit, lamp, monkeypatch):
    monkeypatch.setattr(VerifierReference, "is_firelike", lambda *_: True)  # no photo of a fire is in the repository
    assert "lamp (yard) is still raised; it looks like a real fire" in run_refit(lamp).explain()
    decision = run_refit(lamp, trust_marks=True)
    assert not decision.promoted
    assert "marked false but looks like a real fire" in decision.reasons[0]
