"""The local Label Studio, and the errors when none is reachable."""

import shutil
import socket

import httpx
import psutil
import pytest

from emberwatch import EmberwatchError
from emberwatch.labelling.client import NotConfiguredError, connect_project
from emberwatch.labelling.server import USER, run_label_studio

pytest_plugins = ["tests.support.label_studio"]
pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def clear_environment(monkeypatch):
    for name in ("URL", "API_KEY", "PROJECT", "PASSWORD"):
        monkeypatch.delenv(f"LABEL_STUDIO_{name}", raising=False)


def submit_form(url, page, **variant):
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as browser:
        browser.get("/user/login/")
        return browser.post(page, data=variant | {"csrfmiddlewaretoken": browser.cookies["csrftoken"]}).status_code


def test_local_server_is_found_without_settings(label_studio):
    assert connect_project(label_studio.state).url == label_studio.url
    assert connect_project(label_studio.state, f"{label_studio.url}/projects/3/data?tab=1").url == label_studio.url


def test_personal_access_token_is_accepted(label_studio, tmp_path):
    project = connect_project(tmp_path, label_studio.url, label_studio.sdk.tokens.create().token, "By personal token")
    project.create_if_missing()
    assert project.download_image(project.upload_image("a.jpg", b"bytes")) == b"bytes"


def test_only_its_own_account_can_sign_in(label_studio):
    assert submit_form(label_studio.url, "/user/login/", email=USER, password=label_studio.password) == 302
    assert (
        submit_form(label_studio.url, "/user/signup/", email="new@example.org", password=label_studio.password) == 403
    )


def test_no_telemetry_and_no_stored_secret(label_studio):
    login = httpx.get(f"{label_studio.url}/user/login/", trust_env=False).text
    assert "googletagmanager" not in login
    assert "sentry" not in login.lower()
    directory = label_studio.state / "label-studio"
    assert directory.stat().st_mode & 0o077 == 0
    for path in (path for path in directory.rglob("*") if path.is_file()):
        assert label_studio.password.encode() not in path.read_bytes()
        assert "sqlite3" in path.name or label_studio.token.encode() not in path.read_bytes()


def test_second_server_and_busy_port_are_refused(label_studio, tmp_path):
    with pytest.raises(EmberwatchError, match="already runs"), run_label_studio(label_studio.state, 0):
        pass
    with (
        pytest.raises(EmberwatchError, match="cannot use port"),
        run_label_studio(tmp_path, httpx.URL(label_studio.url).port),
    ):
        pass


def test_server_listens_on_loopback_only(label_studio):
    connections = psutil.Process(label_studio.pid).net_connections()
    assert {connection.laddr.ip for connection in connections if connection.status == "LISTEN"} == {"127.0.0.1"}


def test_stopped_local_server_is_reported(label_studio, tmp_path):
    shutil.copytree(label_studio.state / "label-studio", tmp_path / "label-studio")
    with pytest.raises(EmberwatchError, match="is not running"):
        connect_project(tmp_path)


def test_invalid_token_is_not_echoed(label_studio, tmp_path):
    with pytest.raises(EmberwatchError, match="refused the token") as error:
        connect_project(tmp_path, label_studio.url, "not-the-token")
    assert "not-the-token" not in str(error.value)


def test_unreachable_server_raises(tmp_path):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(EmberwatchError, match="does not respond"):
            connect_project(tmp_path, f"http://127.0.0.1:{reserved.getsockname()[1]}", "token")


def test_other_service_at_the_url_raises(label_studio, tmp_path):
    with pytest.raises(EmberwatchError, match="Check that it is Label Studio"):
        connect_project(tmp_path, f"{label_studio.url}/elsewhere", label_studio.token)


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("localhost:1", "must look like"),
        ("http://me:secret@127.0.0.1:1", "no password"),
        ("http://127.0.0.1:1", "needs a token"),
    ],
)
def test_invalid_settings_raise(tmp_path, url, message):
    with pytest.raises(EmberwatchError, match=message) as error:
        connect_project(tmp_path, url)
    assert "secret" not in str(error.value)


def test_missing_configuration_raises(tmp_path):
    with pytest.raises(NotConfiguredError):
        connect_project(tmp_path)
