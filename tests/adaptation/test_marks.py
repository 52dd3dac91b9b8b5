from dataclasses import replace

import pytest

from emberwatch import Detector
from emberwatch.adaptation import marks
from emberwatch.adaptation.candidates import extract_alarm_box_features
from emberwatch.adaptation.features import FeatureCache
from tests.support.verdicts import make_constant_head, make_verifier_settings, write_alarm


@pytest.mark.slow
def test_firelike_mark_is_protected_from_similar_marks(tmp_path, color_model, monkeypatch):
    detector, firelike = Detector(color_model), write_alarm(tmp_path, "firelike", "false", striped=True)
    similar, unrelated = replace(firelike, id="similar"), write_alarm(tmp_path, "unrelated", "false", striped=False)
    monkeypatch.setattr(marks, "is_firelike_mark", lambda _, verdict, __: verdict is firelike)
    with FeatureCache() as cache:
        verdicts = [firelike, similar, unrelated]
        head = marks.learn_verdicts(make_constant_head(1), detector, verdicts, make_verifier_settings(), cache).head
        logits = [head.compute_logits(extract_alarm_box_features(detector, item, cache))[0] for item in verdicts]
    assert [logit >= head.threshold for logit in logits] == [True, True, False]
