import json
from pathlib import Path

import pytest
from PIL import Image
from typer.testing import CliRunner

from emberwatch import Detector, EmberwatchError
from emberwatch.cli.main import app
from emberwatch.evaluation.training_digests import write_training_digests
from emberwatch.registry.comparison import compare_runs
from emberwatch.registry.run_logging import register_candidate

pytestmark = pytest.mark.slow


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def read_records(*arguments):
    return [json.loads(line) for line in run_command(*arguments, "--json").stdout.splitlines()]


def test_compare_reports_indistinguishable_runs(registry, promote_version):
    promote_version("1", force=True)
    text = run_command("compare").stdout
    assert "twin v2 cannot be told apart from good v1." in text
    assert "good v1 *" in text
    assert "from loose" not in text
    colors = {color for _, color in Image.open("reports/compare.png").convert("RGB").getcolors(10**6)}
    assert {(31, 119, 180), (255, 127, 14), (44, 160, 44)} <= colors  # matplotlib's first three: one for each run
    best, worst = read_records("compare", "good", "3")
    assert (best["map50_interval"], best["cannot_be_told_from"]) == ([1, 1], [])
    assert worst["map50_differences"] == {"good v1": [-1, -1]}
    with pytest.raises(EmberwatchError, match="one of good, loose, twin"):
        run_command("compare", "god")


def test_compare_includes_logged_predictions(registry, make_candidate, scenes):
    register_candidate(registry, make_candidate(variant="elsewhere"), [], scenes[:6])
    boxes = [{"image_id": "scene1", "category_id": 1, "bbox": [0, 0, 9, 9], "score": 0.9}]
    Path("p.json").write_text(json.dumps(boxes))
    dataset = scenes[0].image.parents[1]
    run_command("evaluate", dataset, "--predictions", "p.json", "--category", "1=fire", "--log-as", "[ssd] $x^$")
    result = run_command("compare")
    assert "[ssd] $x^$" in result.stdout
    assert "good v1" in result.stdout
    assert "other images or labels: elsewhere v4." in result.stderr


def test_compare_rescores_versions_and_shipped_model_on_held_out_images(registry, shipped, scenes):
    write_training_digests(shipped, [sample.image for sample in scenes[:2]])
    comparison = compare_runs(registry, (), scenes[:9])
    scores = {row["name"]: (row["images"], row["map50"], row["champion"]) for row in comparison.rows}
    expected = {"good v1": (7, 1, False), "twin v2": (7, 1, False), "loose v3": (7, 0, False), "shipped": (7, 1, True)}
    assert scores == expected
    assert comparison.trained_image_count == 2


def test_forced_promotion_is_traced_and_rolled_back(registry):
    refusal = run_command("promote")
    assert refusal.exit_code == 1
    assert "Version 3 of emberwatch was not promoted" in refusal.stdout
    assert read_records("promote", "3", "--force")[0]["forced"]
    served = Detector()
    (lineage,) = read_records("trace", served.version)
    assert read_records("trace", served.info.run_id) == read_records("trace") == [lineage]
    expected = {"uri": "models:/emberwatch/3", "commit": "c0ffee", "data_version": "da7a", "gate": "forced"}
    assert lineage.items() >= expected.items()
    assert "the shipped model answers again" in run_command("rollback").stdout
    with pytest.raises(EmberwatchError, match="not in this registry"):
        run_command("trace", Detector().version)
