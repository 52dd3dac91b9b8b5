import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from emberwatch import EmberwatchError
from emberwatch.cli.main import app
from emberwatch.evaluation.training_digests import write_training_digests
from tests.support.scored import write_yolo_dataset

pytestmark = pytest.mark.slow
CATEGORIES = [{"id": 0, "name": "lamp"}, {"id": 1, "name": "Fire"}, {"id": 2, "name": "smoke"}]
IMAGES = [{"id": 50 + index, "file_name": f"C:\\site\\scene{index}.png"} for index in range(6)]


@pytest.fixture
def samples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_yolo_dataset(tmp_path / "site" / "test", 6)


def run_evaluate(*arguments, path="site"):
    return CliRunner().invoke(app, ["evaluate", path, *map(str, arguments)], catch_exceptions=False)


def read_scores(*arguments):
    return json.loads(run_evaluate(*arguments, "--json").stdout)


def write_json_file(path, document):
    Path(path).write_text(json.dumps(document), encoding="utf-8-sig")
    return path


def make_predictions(samples, image_id=lambda index: f"scene{index}"):
    return [
        {"image_id": image_id(index), "category_id": label + 1, "bbox": [*box[:2], 32, 32], "score": 0.9}
        for index, sample in enumerate(samples)
        for label, box in zip(sample.labels.tolist(), sample.boxes.tolist(), strict=True)
    ]


def test_a_model_is_scored_on_the_test_split(samples, color_model, tmp_path):
    write_yolo_dataset(tmp_path / "site" / "train", 3, seed=1)
    result = read_scores("--model", color_model, "--weather", "--out", "report")
    assert (result["images"], result["map50"], result["false_alarm_rate"]) == (6, 1, 0)
    weather = {row["part"]: row["image_recall"] for row in result["parts"] if row["by"] == "weather"}
    assert weather.keys() == {"rain", "fog", "low light"} and weather["fog"] < 1
    assert (tmp_path / "report/pictures/curves.png").exists()
    assert read_scores("--model", color_model, "--split", "all", "--conf", "0.99")["image_fn"] == 6


def test_unannotated_class_is_not_scored(samples, color_model):
    assert "ap50_smoke" not in read_scores("--model", color_model, "--annotated", "fire")


def test_table_output_warns_about_training_images(samples, color_model, tmp_path):
    model = shutil.copy(color_model, tmp_path / "own.onnx")
    write_training_digests(model, [samples[0].image])
    result = run_evaluate("--model", model)
    assert "mAP50 1.000 on 6 images" in result.stdout and "trained on 1 of these 6" in result.stderr


def test_predictions_score_the_same_however_their_ids_are_defined(samples):
    numbered = [
        *make_predictions(samples, lambda index: 50 + index),
        {**make_predictions(samples)[0], "image_id": 50, "category_id": 0},
    ]
    listing = {"images": IMAGES, "categories": CATEGORIES}
    expected = read_scores(
        "--predictions", write_json_file("stems.json", make_predictions(samples)), "--category", "1=fire,2=smoke"
    )
    assert (expected["map50_95"], expected["image_fp"]) == (1, 0)
    assert read_scores("--predictions", write_json_file("whole.json", listing | {"annotations": numbered})) == expected
    assert (
        read_scores(
            "--predictions", write_json_file("ids.json", numbered), "--annotations", write_json_file("a.json", listing)
        )
        == expected
    )
    shutil.rmtree("site/test/labels")
    write_json_file("site/test/_annotations.coco.json", listing | {"annotations": numbered})
    assert read_scores("--predictions", "ids.json") == expected


def test_a_detector_that_found_nothing_scores_zero(samples):
    assert read_scores("--predictions", write_json_file("p.json", []))["image_fn"] == 4


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, [], "ids without names: 1, 2"),
        ({"category_name": "person"}, [], "No class of p.json is fire or smoke"),
        ({}, ["--category", "7=fire"], "names none of the ids"),
        ({}, ["--category", "fire=1"], "Write ID=fire"),
        ({"image_id": 3}, ["--category", "1=fire"], "None of the images"),
        ({"score": 90}, [], "at 0/score"),
        ({"bbox": [0, 0, float("nan"), 3]}, [], "at 0/bbox/2"),
        ({}, ["--weather"], "--weather has no meaning with --predictions"),
    ],
)
def test_unclear_predictions_are_refused_with_the_cause(samples, change, options, message):
    with pytest.raises(EmberwatchError, match=message):
        run_evaluate(
            "--predictions", write_json_file("p.json", [row | change for row in make_predictions(samples)]), *options
        )


def test_clips_are_scored_by_their_alarms(samples, color_model, tmp_path):
    for kind, sample in (("no-fire", samples[0]), ("fire", samples[1])):
        (tmp_path / "clips" / kind / "clip").mkdir(parents=True)
        for frame in range(20):
            shutil.copy(sample.image, tmp_path / "clips" / kind / "clip" / f"{frame:02}.png")
    report = json.loads(run_evaluate("--model", color_model, "--json", path="clips").stdout)
    assert (report["recall"], report["false_alarms_per_hour"]) == (1, 0)
    Path("cameras.yaml").write_text("rule: {thresholds: {fire: 1, smoke: 1}}")
    options = ["--model", color_model, "--cameras", "cameras.yaml", "--out", "plots", "--json"]
    assert json.loads(run_evaluate(*options, path="clips").stdout)["recall"] == 0
    assert Path("plots/alarm-tradeoff.png").exists()


def test_error_omits_stream_password(samples):
    with pytest.raises(EmberwatchError, match="does not exist") as error:
        run_evaluate(path="rtsp://admin:hunter2@127.0.0.1/stream")
    assert "hunter2" not in str(error.value)
