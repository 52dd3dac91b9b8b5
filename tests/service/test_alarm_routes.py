import time

import pytest

from emberwatch.images import decode_image
from tests.service.harness import (
    FIRE_BOX,
    find_event,
    get_camera_row,
    make_scene_jpeg,
    post_frame,
    raise_alarm,
    read_metric,
)
from tests.support.receivers import WebhookServer
from tests.support.waiting import wait_until

NAME = 'Hall "B"/../<i>&'


def list_alarm_cameras(client, **query):
    return [alarm["camera"] for alarm in client.get("/v1/alarms", params=query).json()["alarms"]]


def test_posted_fire_opens_alarm_that_survives_restart(make_client):
    client = make_client()
    assert read_metric(client, "events_total", event="alarm_start") == 0
    event = raise_alarm(client, NAME)
    assert event["box"] == FIRE_BOX
    assert get_camera_row(client, NAME)["state"] == "alarm"
    assert read_metric(client, "camera_alarm", camera=NAME) == 1
    assert read_metric(client, "events_total", event="alarm_start") == 1
    client.app.close()

    client = make_client()
    assert event in client.get("/v1/events", params={"camera": NAME}).json()["events"]
    assert decode_image(client.get(f"/v1/alarms/{event['alarm']}/snapshot").content).width == 640
    assert read_metric(client, "camera_offline", camera=NAME) == 1
    assert read_metric(client, "camera_alarm", camera=NAME) == 1


@pytest.mark.parametrize("has_capture_time", [False, True])
def test_burst_of_fire_frames_opens_alarm(make_client, tmp_path, has_capture_time):
    (tmp_path / "cameras.yaml").write_text("cameras: {}")
    client, start_time, events = make_client(), time.time() - 10, []
    for index, frame in enumerate([make_scene_jpeg(fire=True) for _ in range(10)]):
        events += post_frame(client, "yard", frame, **{"captured_at": start_time + index} if has_capture_time else {})
    assert find_event(events, "alarm_start")["box"] == FIRE_BOX


@pytest.mark.parametrize(
    ("action", "key"),
    [("acknowledge", "acknowledged_at"), ("confirm", "verdict"), ("false", "false"), ("end", "ended_at")],
)
def test_action_can_be_undone(client, action, key):
    path = f"/v1/alarms/{raise_alarm(client, 'yard')['alarm']}"
    assert client.post(f"{path}/{action}").json()[key]
    assert client.get(path).json()[key]
    assert read_metric(client, "alarms_unacknowledged") == 0
    assert not client.delete(f"{path}/{action}").json()[key]
    assert not client.get(path).json()[key]
    assert read_metric(client, "camera_alarm", camera="yard") == 1


def test_repeated_false_mark_labels_frames_once(client):
    path = f"/v1/alarms/{raise_alarm(client, 'yard')['alarm']}"
    frame_count = client.get(path).json()["frames"]
    assert frame_count >= 1
    assert [client.post(f"{path}/false").json()["queued"] for _ in range(2)] == [frame_count, 0]


def test_alarms_are_filtered_and_paged(client):
    first, second, third = (raise_alarm(client, name) for name in "abc")
    client.post(f"/v1/alarms/{second['alarm']}/false")
    client.post(f"/v1/alarms/{second['alarm']}/end")
    assert list_alarm_cameras(client, camera="a") == ["a"]
    assert list_alarm_cameras(client, verdict="false") == ["b"]
    assert list_alarm_cameras(client, verdict="none") == ["c", "a"]
    assert list_alarm_cameras(client, since=second["at"], verdict="none") == ["c"]
    assert list_alarm_cameras(client, until=second["at"], verdict="none") == ["a"]
    assert list_alarm_cameras(client, limit=1) == ["c", "a"]  # an open alarm never drops off the first page
    page = client.get("/v1/alarms", params={"limit": 1, "before": third["alarm"]}).json()
    assert page["next"] == second["alarm"]
    last_page = client.get("/v1/alarms", params={"limit": 1, "before": page["next"]}).json()
    assert [alarm["alarm"] for alarm in last_page["alarms"]] == [first["alarm"]]
    assert last_page["next"] is None


def test_failing_receiver_shows_in_status_and_metrics(make_client):
    with WebhookServer() as server:
        server.respond = lambda event: 500
        client = make_client(webhook=f"{server.url}?key=s3cret")
        event = raise_alarm(client, "yard")
        wait_until(lambda: read_metric(client, "receiver_up") == 0)
        assert [problem["kind"] for problem in client.get("/v1/status").json()["problems"]] == ["receiver"]
        assert read_metric(client, "receiver_pending_events") >= 1
        assert "s3cret" not in client.get("/v1/status").text + client.get("/metrics").text
        server.respond = lambda event: 204
        wait_until(lambda: read_metric(client, "receiver_pending_events") == 0)
        assert event in server.events
        wait_until(lambda: client.get("/v1/status").json()["problems"] == [])
