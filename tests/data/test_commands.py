import json
import subprocess
import sys

import pytest

from tests.data.exports import (
    EXPECTED_BOXES,
    encode_image,
    make_image,
    make_voc_export,
    make_yolo_export,
    write_files,
)

pytestmark = pytest.mark.slow
PIPELINE_MODULES = ["dvc", "great_expectations", "jinja2", "mlflow", "pandas", "prefect", "ruamel", "torch"]


def run_emberwatch(*arguments, cwd, without=()):
    code = f"import sys; sys.modules |= dict.fromkeys({without}); from emberwatch.cli.main import main; main()"
    return subprocess.run([sys.executable, "-c", code, *arguments], cwd=cwd, capture_output=True, text=True)


def test_show_prints_a_record_per_file_in_the_base_install(tmp_path):
    write_files(tmp_path / "one", make_yolo_export(EXPECTED_BOXES) | {"images/[bold]new.jpg": None})
    write_files(
        tmp_path / "two",
        make_voc_export({"copy.jpg": []}) | {"JPEGImages/copy.jpg": encode_image(make_image("images/a.jpg"))},
    )
    result = run_emberwatch("data", "show", "one", "two", "--json", cwd=tmp_path, without=PIPELINE_MODULES)
    first, *_, copy = lines = [json.loads(line) for line in result.stdout.splitlines()]
    boxes = [{"label": label, "box": list(box)} for label, box in EXPECTED_BOXES["a.jpg"]]
    assert first == {
        "image": "one/images/a.jpg",
        "width": 200,
        "height": 100,
        "split": copy["split"],
        "boxes": boxes,
        "annotated": ["fire", "smoke"],
        "weight": 1,
    }
    assert len(lines) == 4
    assert "images/[bold]new.jpg" in result.stderr


def test_error_has_a_hint_and_no_traceback(tmp_path):
    result = run_emberwatch(
        "data", "show", ".", "--json", cwd=write_files(tmp_path, {"a.jpg": None, "a.txt": "0 .5 .5 .1 .1"})
    )
    assert (result.returncode, result.stdout) == (1, "")
    assert "--names" in result.stderr
    assert "Traceback" not in result.stderr


def test_add_records_a_version_once(tmp_path):
    source, workspace = write_files(tmp_path / "my site", make_yolo_export(EXPECTED_BOXES)), tmp_path / "workspace"
    assert run_emberwatch("init", workspace, cwd=tmp_path).returncode == 0
    added = run_emberwatch("data", "add", source, "--json", cwd=workspace)
    assert json.loads(added.stdout) == {
        "source": str(source),
        "folder": "data/my-site",
        "new": 3,
        "relabelled": 0,
        "known": 0,
    }
    version = (workspace / "data.dvc").read_text()
    assert "nfiles: 8" in version
    assert "has all of this already" in run_emberwatch("data", "add", source, cwd=workspace).stdout
    assert (workspace / "data.dvc").read_text() == version


def test_show_hides_the_password_of_a_url(tmp_path):
    result = run_emberwatch("data", "show", "rtsp://admin:hunter2@127.0.0.1/stream", cwd=tmp_path)
    assert result.returncode == 1
    assert "hunter2" not in result.stdout + result.stderr


def test_show_applies_source_options_and_warns_of_a_missing_class(tmp_path):
    write_files(tmp_path, make_yolo_export({"a.jpg": [("fire", (0, 0, 9, 9))]}))
    assert "--annotated fire" in run_emberwatch("data", "show", ".", cwd=tmp_path).stdout
    options = ["--annotated", "Fire", "--weight", "2.5", "--split", "test", "--json"]
    result = run_emberwatch("data", "show", ".", *options, cwd=tmp_path)
    record = json.loads(result.stdout)
    assert (record["annotated"], record["weight"], record["split"]) == (["fire"], 2.5, "test")
    assert "Warning" not in result.stderr
