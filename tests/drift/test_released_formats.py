"""The queued frames and baselines that 0.1.0 and 0.2.0 wrote."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest

from emberwatch.drift.labelling_queue import LabellingQueue
from emberwatch.drift.store import list_records

FIXTURES = Path(__file__).parents[1] / "compatibility" / "fixtures"


@pytest.fixture(params=["0.1.0", "0.2.0"])
def expected(request, tmp_path):
    shutil.copytree(FIXTURES / request.param / "state", tmp_path, dirs_exist_ok=True)
    return json.loads((FIXTURES / request.param / "expected.json").read_bytes())


def test_queued_frames_are_read(expected, tmp_path):
    queue = LabellingQueue(tmp_path)
    for frame, fields in zip(queue.list_pending(), expected["pool"]["queued"], strict=True):
        assert asdict(frame).items() >= fields.items()
        assert queue.get_image_path(frame).exists()


def test_baselines_are_read(expected, tmp_path):
    records = {record.camera: record for record in list_records(tmp_path)}
    assert records.keys() == expected["drift"].keys()
    for camera, fields in expected["drift"].items():
        assert records[camera].status.to_dict() == fields["status"]
        summaries = [baseline.summary for baseline in records[camera].baselines]
        actual = [(summary.frame_width, summary.model, len(summary.features)) for summary in summaries]
        assert actual == [(item["width"], item["model"], item["feature_count"]) for item in fields["baselines"]]
