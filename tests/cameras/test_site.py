"""A whole site on real threads, with snapshot cameras on loopback."""

import itertools
from collections import Counter

import pytest

from emberwatch import Detector
from emberwatch.cameras import site as site_module
from emberwatch.cameras.site import Site
from emberwatch.images import encode_jpeg
from tests.support.camera_servers import run_web_server
from tests.support.color_model import write_color_model
from tests.support.footage import MIDDLE, make_scene_image
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


class SiteTestbed:
    """Serves a fire at /fire and a quiet scene at any other path."""

    def __init__(self, directory, detector):
        self.path, self.state_directory, self.detector = directory / "cameras.yaml", directory / "state", detector
        self.sites, self.request_counts, self._seeds = [], Counter(), itertools.count()

    def handle_request(self, request):
        self.request_counts[request.path] += 1
        image = make_scene_image(*[MIDDLE] * (request.path == "/fire"), seed=next(self._seeds))
        request.reply(200, {"Content-Type": "image/jpeg"}, encode_jpeg(image))

    def write_config(self, **paths):
        lines = [f"  {name}: {{source: 'http://{self.host}/{path}', interval: 0.2}}\n" for name, path in paths.items()]
        self.path.write_text("cameras:\n" + "".join(lines))

    def start_site(self, serving):
        events = []
        site = Site(self.path, self.state_directory, lambda: self.detector, 1, serving=serving, on_event=events.append)
        self.sites.append(site)
        site.start()
        return site, events


def wait_for_event(events, event_type, count=1):
    return wait_until(lambda: [event for event in events if event["event"] == event_type][count - 1 :])[0]


@pytest.fixture
def testbed(tmp_path, detector, monkeypatch):
    monkeypatch.setattr(site_module, "CHECK_INTERVAL_S", 0.05)
    testbed = SiteTestbed(tmp_path, detector)
    with run_web_server(testbed.handle_request) as testbed.host:
        yield testbed
        for site in testbed.sites:
            site.close()


def test_cameras_file_is_followed_through_creation_broken_edit_and_rename(testbed):
    site, events = testbed.start_site(serving=True)
    testbed.write_config(gate="fire")
    alarm = wait_for_event(events, "alarm_start")
    testbed.path.write_text("cameras: {gate: {mask: []}}")
    assert "Did you mean masks" in wait_for_event(events, "fault")["reason"]
    assert "mask" in site.config_error
    request_count = testbed.request_counts["/fire"]
    wait_until(lambda: testbed.request_counts["/fire"] > request_count + 1)
    testbed.write_config(renamed="quiet")
    wait_for_event(events, "fault_end")
    wait_until(
        lambda: [(row["camera"], row["state"]) for row in site.store.cameras.list_cameras()] == [("renamed", "online")]
    )
    assert site.store.alarms.get_alarm(alarm["alarm"])["end_reason"] == "camera_removed"


def test_serve_yields_camera_to_watch_and_takes_it_back(testbed):
    testbed.write_config(gate="fire")
    serving_site, serving_events = testbed.start_site(serving=True)
    alarm = wait_for_event(serving_events, "alarm_start")
    watching_site, watching_events = testbed.start_site(serving=False)
    assert wait_for_event(watching_events, "alarm_start")["alarm"] == alarm["alarm"]
    assert serving_site.manager.list_cameras() == []
    assert serving_site.list_foreign_cameras() == ["gate"]
    watching_site.close()
    assert wait_for_event(serving_events, "alarm_start", count=2)["alarm"] == alarm["alarm"]


def test_saved_mask_applies_at_once_and_camera_can_be_removed(testbed):
    site, _ = testbed.start_site(serving=True)
    jpeg = encode_jpeg(make_scene_image(MIDDLE))
    site.save_regions("dock", [{"area": MIDDLE, "label": "fire"}], {})
    assert site.get_regions("dock")["masks"][0]["label"] == "fire"
    results = [site.observe_posted_frame("dock", testbed.detector, jpeg, captured_at) for captured_at in range(3)]
    assert [len(detections) for detections, _ in results] == [4, 4, 4]
    assert site.store.alarms.list_alarms() == []
    site.remove_camera("dock")
    assert site.config.cameras == {}
    assert site.store.cameras.list_cameras() == []


def test_change_of_model_is_published(testbed, tmp_path):
    _, events = testbed.start_site(serving=True)
    previous, testbed.detector = testbed.detector, Detector(write_color_model(tmp_path / "new.onnx", run_id="run"))
    event = wait_for_event(events, "model_changed")
    assert (event["previous_model"], event["model"], event["run_id"]) == (
        previous.version,
        testbed.detector.version,
        "run",
    )
