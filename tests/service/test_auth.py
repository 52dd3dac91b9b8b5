import socket
import time
from types import SimpleNamespace

import pytest

from emberwatch.service import sessions
from emberwatch.service.sessions import SESSION_LIFETIME_S
from tests.service.harness import make_scene_jpeg

TOKEN = "s3cret-token"
PATHS = ["/", "/metrics", "/openapi.json", "/schema.json", "/v1/status", "/v1/alarms", "/v1/report", "/v1/drift/report"]
NAVIGATION = {"accept": "text/html,*/*"}


@pytest.mark.parametrize(
    ("method", "headers", "status"),
    [
        ("POST", {"origin": "http://127.0.0.1:3000"}, 200),
        ("POST", {"host": "localhost:3000"}, 200),
        ("POST", {"host": "[::1]:3000"}, 200),
        ("POST", {"origin": "http://other.example"}, 403),
        ("POST", {"origin": "http://127.0.0.1:8080"}, 403),
        ("POST", {"origin": "null"}, 403),
        ("POST", {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}, 403),
        ("GET", {"sec-fetch-site": "same-site", "sec-fetch-dest": "image"}, 403),
        ("GET", {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}, 200),
        ("GET", {"host": "rebound.example:3000", "sec-fetch-site": "same-origin"}, 403),
        ("GET", {"host": "127.0.0.1.example"}, 403),
        ("GET", {"host": "localhost_.example"}, 403),
    ],
)
def test_loopback_service_refuses_other_sites(client, method, headers, status):
    path = "/v1/detect" if method == "POST" else "/v1/cameras"
    assert client.request(method, path, content=make_scene_jpeg(), headers=headers).status_code == status


def test_token_guards_every_path_but_probes(make_client):
    client = make_client(peer="192.0.2.7", token=TOKEN)
    for path in PATHS:
        for authorization in ("", "Bearer ", f"Bearer {TOKEN}x", "Basic !", TOKEN):
            assert client.get(path, headers={"authorization": authorization}).status_code == 401
        assert client.get(path, headers={"authorization": f"Bearer {TOKEN}", "host": "fire.example"}).is_success
        assert client.get(path, auth=("anyone", TOKEN)).is_success
    assert client.get("/page/%2e%2e/service.py").status_code == 404
    assert client.get("/livez").is_success


def test_only_programs_get_basic_challenge(make_client):
    client = make_client(token=TOKEN)
    assert client.post("/v1/detect").headers["www-authenticate"].startswith("Basic")
    for path, headers in (("/", NAVIGATION), ("/v1/status", {"x-requested-with": "fetch"})):
        response = client.get(path, headers=headers)
        assert response.status_code == 401
        assert response.headers["www-authenticate"] == "Bearer"


def test_session_survives_restart_but_not_token_change(make_client):
    client = make_client(token=TOKEN)
    assert client.post("/v1/session", json={"token": "wrong"}).status_code == 401
    cookie = client.post("/v1/session", json={"token": f" {TOKEN}\n"}).headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert TOKEN not in cookie
    assert client.post("/v1/receivers/test", headers={"origin": "http://other.example"}).status_code == 403
    headers = NAVIGATION | {"cookie": cookie.partition(";")[0]}
    assert make_client(token=TOKEN).get("/", headers=headers).is_success
    response = make_client(token="new-token").get("/", headers=headers)
    assert response.status_code == 401
    assert "Sign in again" in response.text


@pytest.mark.parametrize(
    ("age_s", "status", "is_renewed"), [(60, 200, False), (2 * 86400, 200, True), (SESSION_LIFETIME_S + 1, 401, False)]
)
def test_session_is_renewed_in_use_and_expires_unused(make_client, monkeypatch, age_s, status, is_renewed):
    client = make_client(token=TOKEN)
    cookie = client.post("/v1/session", json={"token": TOKEN}).headers["set-cookie"].partition(";")[0]
    monkeypatch.setattr(sessions, "time", SimpleNamespace(time=lambda: time.time() + age_s))
    response = client.get("/v1/status", headers={"cookie": cookie})
    assert response.status_code == status
    assert ("set-cookie" in response.headers) == is_renewed


def test_remote_client_is_refused_without_token(make_client):
    response = make_client(peer="192.0.2.7").post("/v1/detect", content=make_scene_jpeg())
    assert response.status_code == 401
    assert "EMBERWATCH_TOKEN" in response.json()["error"]


def test_exposed_service_without_token_refuses_loopback_too(make_client):
    with socket.create_server(("0.0.0.0", 0)):  # never accepts a connection
        client = make_client()
    assert {client.get(path).status_code for path in PATHS} == {401}
