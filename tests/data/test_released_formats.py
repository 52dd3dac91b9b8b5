"""The data files that 0.1.0 and 0.2.0 wrote."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

from emberwatch.data.manifest import count_classes, load_split, read_entries

FIXTURES = Path(__file__).parents[1] / "compatibility" / "fixtures"
pytestmark = pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])


def read_expected(release):
    return json.loads((FIXTURES / release / "expected.json").read_bytes())


def test_source_and_split_record_are_read(release, stages):
    shutil.copytree(FIXTURES / release / "data", stages.data)
    recorded = json.loads(shutil.copyfile(FIXTURES / release / "split-record.json", stages.record).read_bytes())[
        "images"
    ]
    stages.run_split()
    assert (
        count_classes(read_entries(stages.manifest / "images.jsonl"))
        == read_expected(release)["data"]["scenes"]["counts"]
    )
    assert json.loads(stages.record.read_bytes())["images"].items() >= recorded.items()


def test_splits_load_with_default_sample_fields(release):
    samples = load_split(FIXTURES / release / "splits", "train", Path("data"))
    fields = Counter((sample.annotated, sample.weight, sample.source) for sample in samples)
    assert fields == {((True, True), 1, "scenes"): read_expected(release)["splits"]["train"]["images"]}
