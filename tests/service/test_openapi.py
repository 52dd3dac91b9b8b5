import jsonschema
import pytest

from emberwatch.events.evidence import MAIN_STREAM_NAME
from emberwatch.media.clips import encode_clip
from tests.service.harness import make_scene_image, make_scene_jpeg, raise_alarm, raise_drift, read_metric


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/v1/detect", 405),
        ("GET", "/v1/alarms/x/false", 405),
        ("POST", "/v1/alarms/x/false", 404),
        ("GET", "/v1/alarms/%2e%2e/snapshot", 404),
        ("GET", "/v1/missed/%2e%2e/image", 404),
        ("GET", "/v1/cameras/frame?camera=nobody", 404),
        ("GET", "/v1/events?limit=-1", 400),
        ("GET", "/v1/alarms?since=today", 400),
        ("GET", "/v1/report?days=nan", 400),
        ("GET", "/page/x/absent.js", 404),
        ("GET", "/x/absent", 404),
    ],
)
def test_error_is_json_and_adds_no_metric_series(client, method, path, status):
    response = client.request(method, path)
    assert response.status_code == status
    assert list(response.json()) == ["error"]
    assert read_metric(client, "requests_total", status=str(status)) == 1
    assert "/x/" not in client.get("/metrics").text


def test_every_operation_responds_as_described(client):
    alarm_id = raise_alarm(client, "yard")["alarm"]
    raise_drift(client, "gate")
    evidence = client.app.site.store.evidence
    evidence.save_clip(alarm_id, encode_clip([(time_s, make_scene_image()) for time_s in (0, 1)]))
    evidence.add_alarm_image(alarm_id, MAIN_STREAM_NAME, make_scene_jpeg())
    records = {
        "rejected": evidence.add_rejected_candidate("gate", make_scene_jpeg())["id"],
        "missed": evidence.add_missed_fire("gate", make_scene_jpeg())["id"],
    }
    description = client.get("/openapi.json").json()
    operations = [(path, *item) for path, methods in description["paths"].items() for item in methods.items()]
    for path, method, operation in sorted(operations, key=lambda item: item[2]["operationId"] == "removeCamera"):
        url = path.format(alarm=alarm_id, index=0, record=records.get(path.partition("/v1/")[2].partition("/")[0]))
        query = {"camera": "gate"} | ({"duration_s": 60} if "snooze" in path else {})
        body = {"json": {"masks": [], "zones": []}} if method == "put" else {"content": make_scene_jpeg()}
        response = client.request(method, url, params=query, **body)
        assert response.status_code == 200, (method, path, response.text)
        expected = operation["responses"]["200"]
        if "$ref" in expected:
            expected = description["components"]["responses"][expected["$ref"].rpartition("/")[2]]
        if content := expected["content"][response.headers["content-type"].partition(";")[0]]:
            jsonschema.validate(response.json(), content["schema"] | {"components": description["components"]})
