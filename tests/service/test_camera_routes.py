import pytest

from emberwatch.images import encode_jpeg
from tests.service.harness import (
    CAMERAS_YAML,
    find_event,
    get_camera_row,
    make_scene_image,
    make_scene_jpeg,
    post_frame,
    raise_alarm,
    raise_drift,
    read_metric,
)
from tests.support.waiting import wait_until

NAME = 'Hall "B"/../<i>&'
AREA = [[0.0, 0.0], [0.5, 0.0], [0.5, 0.5], [0.0, 0.5]]


def post_burst(client, camera, **scene):
    return [event for _ in range(15) for event in post_frame(client, camera, make_scene_jpeg(**scene))]


def test_mask_applies_to_alarms_but_not_to_detections(client):
    assert not find_event(post_burst(client, "masked", fire=True), "alarm_start")
    assert client.post("/v1/detect?camera=masked", content=make_scene_jpeg(fire=True)).json()["detections"]
    assert find_event(post_burst(client, "unmasked", fire=True), "alarm_start")


def test_saved_smoke_mask_still_lets_fire_alarm(client, tmp_path):
    post_frame(client, NAME)
    regions = {"masks": [{"area": AREA, "label": "smoke"}], "zones": [{"name": "vent", "area": AREA}]}
    assert client.put("/v1/cameras/regions", params={"camera": NAME}, json=regions).json() == regions
    assert "# A comment that must survive." in (tmp_path / "cameras.yaml").read_text()
    assert not find_event(post_burst(client, NAME, smoke=True), "alarm_start")
    assert raise_alarm(client, NAME)["zone"] == "vent"


@pytest.mark.parametrize(
    ("regions", "reason"),
    [
        ({"masks": [{"area": [[0, 0], [640, 0], [0, 384]]}], "zones": []}, "0 to 1"),
        ({"masks": [], "zones": [{"name": "a", "area": AREA}] * 2}, "2 zones are named 'a'"),
        ({"masks": []}, "zones"),
    ],
)
def test_invalid_regions_leave_cameras_file_unchanged(client, tmp_path, regions, reason):
    post_frame(client, "masked")
    response = client.put("/v1/cameras/regions?camera=masked", json=regions)
    assert response.status_code == 400
    assert reason in response.json()["error"]
    assert (tmp_path / "cameras.yaml").read_text() == CAMERAS_YAML


def test_broken_cameras_file_is_reported_and_old_settings_stay(client, tmp_path):
    (tmp_path / "cameras.yaml").write_text("cameras: [")
    (problem,) = wait_until(lambda: client.get("/v1/status").json()["problems"])
    assert "cameras.yaml" in problem["message"]
    assert read_metric(client, "problems", kind="configuration") == 1
    assert not find_event(post_burst(client, "masked", fire=True), "alarm_start")


def test_snooze_shows_in_camera_row_and_metrics(client):
    post_frame(client, "yard")
    snoozed_until = client.post("/v1/cameras/snooze?camera=yard&duration_s=900").json()["snoozed_until"]
    assert get_camera_row(client, "yard")["snoozed_until"] == snoozed_until
    assert read_metric(client, "camera_snoozed", camera="yard") == 1
    assert client.post("/v1/cameras/snooze?camera=yard&duration_s=1e9").status_code == 400
    assert client.delete("/v1/cameras/snooze?camera=yard").json()["snoozed_until"] is None
    assert raise_alarm(client, "yard")


def test_removing_camera_ends_its_alarm(client):
    alarm_id = raise_alarm(client, "yard")["alarm"]
    assert client.delete("/v1/cameras?camera=yard").is_success
    assert client.get(f"/v1/alarms/{alarm_id}").json()["end_reason"] == "camera_removed"
    assert read_metric(client, "camera_alarm", camera="yard") is None


def test_drift_shows_until_view_is_accepted(client):
    reason = raise_drift(client, NAME)["reasons"][0]
    assert "covered" in reason
    assert get_camera_row(client, NAME)["drift"]["reasons"][0] == reason
    assert read_metric(client, "camera_drift", camera=NAME) == 1
    assert read_metric(client, "camera_drift_strength", camera=NAME, kind="covered") >= 1
    assert reason in client.get("/v1/drift/report", params={"camera": NAME}).text

    assert client.post("/v1/drift/accept", params={"camera": NAME}).is_success
    wait_until(lambda: find_event(post_frame(client, NAME, encode_jpeg(make_scene_image() // 40)), "drift_end"))
    assert read_metric(client, "camera_drift", camera=NAME) == 0
