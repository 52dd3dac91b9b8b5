"""Operators' verdicts, from a real event store to the training split and the labelling queue."""

import shutil
from pathlib import Path

import pytest

from emberwatch import Detector
from emberwatch.data.store import merge_sources, read_sources
from emberwatch.data.verdicts import read_verdicts
from emberwatch.drift.labelling_queue import LabellingQueue
from emberwatch.events.store import EventStore
from emberwatch.events.types import create_event
from emberwatch.images import encode_jpeg
from emberwatch.labelling.verdicts import review_verdicts, sync_verdicts
from tests.support.camera_faults import make_scene
from tests.support.color_model import FIRE

LAMP, OTHER_BOX = (32, 32, 96, 96), (224, 96, 288, 160)
FIXTURES = Path(__file__).parents[1] / "compatibility" / "fixtures"


def encode_frame(seed, *boxes):
    image = make_scene(seed, 320, 192) // 2
    for left, top, right, bottom in boxes:
        image[top:bottom, left:right] = FIRE
    return encode_jpeg(image)


class Site:
    def __init__(self, root, store, detector):
        self.store, self.detector, self.data, self.cache = store, detector, root / "data", root / "images.sqlite"
        self.queue = LabellingQueue(store.directory)

    def add_alarm(self, alarm_id, action, frames, box=LAMP):
        self.store.evidence.save_alarm_images(
            alarm_id, dict(zip(["frame.jpg", "lead-up-00-1.0s-before.jpg"], frames, strict=False))
        )
        details = {"label": "fire", "score": 0.8, "box": list(box), "width": 320, "height": 192}
        self.store.record_event(create_event("alarm_start", "../gate", alarm=alarm_id, **details))
        self.store.alarms.apply_action(alarm_id, action)

    def sync_verdicts(self):
        return sync_verdicts(self.store.directory, self.data, lambda: self.detector)

    def list_training_images(self):
        sources = list(read_sources(self.data, self.cache))
        entries = merge_sources(sources).values()
        assert not any(dataset.issues or dataset.skipped for _, dataset in sources)
        assert all((entry.split, entry.boxes, entry.source) == ("train", [], "verdicts") for entry in entries)
        return sorted(Path(entry.image).name for entry in entries)


@pytest.fixture
def site(tmp_path, color_model):
    with EventStore(tmp_path / "state") as store:
        yield Site(tmp_path, store, Detector(color_model, threads=1))


def test_no_verdicts_write_nothing(site):
    assert site.sync_verdicts().changed == 0
    assert not site.data.exists()


def test_false_alarm_frames_become_negatives_once(site):
    site.add_alarm("a", "false", [encode_frame(0, LAMP), encode_frame(1, LAMP)])
    result = site.sync_verdicts()
    assert (result.changed, result.negatives, result.queued) == (1, 2, 0)
    assert site.list_training_images() == ["frame.jpg", "lead-up-00-1.0s-before.jpg"]
    (verdict,) = read_verdicts(site.data)
    assert (verdict.kind, verdict.box, [frame.offset_s for frame in verdict.frames]) == ("false", LAMP, [1, 0])
    site.detector = None
    assert site.sync_verdicts().changed == 0


def test_frame_with_another_detection_goes_to_review_until_that_is_marked(site):
    site.add_alarm("a", "false", [encode_frame(0, LAMP, OTHER_BOX), encode_frame(1, LAMP)])
    site.sync_verdicts()
    assert site.list_training_images() == ["lead-up-00-1.0s-before.jpg"]
    (frame,) = site.queue.list_pending()
    assert all(item["box"][0] > 0.5 for item in frame.boxes)
    site.add_alarm("b", "false", [encode_frame(2, OTHER_BOX)], OTHER_BOX)
    assert (site.sync_verdicts().negatives, len(site.queue)) == (3, 0)
    site.store.alarms.apply_action("b", "false", undo=True)
    assert (site.sync_verdicts().negatives, len(site.queue)) == (1, 1)


def test_undone_mark_is_withdrawn(site):
    site.add_alarm("a", "false", [encode_frame(0, LAMP), encode_frame(1, LAMP, OTHER_BOX)])
    site.sync_verdicts()
    site.store.alarms.apply_action("a", "false", undo=True)
    assert site.sync_verdicts().changed == 1
    assert (site.list_training_images(), read_verdicts(site.data), len(site.queue)) == ([], [], 0)
    assert not list(site.data.rglob("*.jpg"))


def test_false_mark_changed_to_real_is_no_longer_a_negative(site):
    site.add_alarm("a", "false", [encode_frame(0, LAMP)])
    site.sync_verdicts()
    site.store.alarms.apply_action("a", "confirm")
    assert site.sync_verdicts().confirmed_fires == 1
    assert site.list_training_images() == []


def test_confirmed_and_missed_fires_are_queued_with_predictions(site):
    site.add_alarm("a", "confirm", [encode_frame(0)])
    report = site.store.evidence.add_missed_fire("yard", encode_frame(1, LAMP))
    assert [review_verdicts(site.store.directory, lambda: site.detector) for _ in range(2)] == [2, 0]
    assert {frame.reason: bool(frame.boxes) for frame in site.queue.list_pending()} == {
        "confirmed_fire": True,
        "missed_fire": True,
    }
    site.sync_verdicts()
    assert (site.list_training_images(), len(read_verdicts(site.data))) == ([], 2)
    site.store.evidence.delete_record(report["id"])
    review_verdicts(site.store.directory, lambda: site.detector)
    site.sync_verdicts()
    assert ([verdict.kind for verdict in read_verdicts(site.data)], len(site.queue)) == (["real"], 1)


def test_negatives_outlive_the_evidence_and_the_event_store(site, tmp_path):
    site.add_alarm("a", "false", [encode_frame(0, LAMP), b"not an image"])
    site.sync_verdicts()
    shutil.rmtree(site.store.evidence.get_alarm_directory("a"))
    assert site.sync_verdicts().changed == 0
    EventStore(tmp_path / "new").close()
    assert sync_verdicts(tmp_path / "new", site.data, lambda: site.detector).changed == 0
    assert site.list_training_images() == ["frame.jpg"]


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_false_alarm_of_an_earlier_release_is_stored(release, tmp_path, color_model):
    state = shutil.copytree(FIXTURES / release / "state", tmp_path / "state")
    result = sync_verdicts(state, tmp_path / "data", lambda: Detector(color_model, threads=1))
    assert result.false_alarms == 1
    assert result.negatives > 0
