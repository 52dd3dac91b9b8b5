import socket

import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from emberwatch.errors import EmberwatchError
from emberwatch.pipeline.prefect_server import run_prefect_server
from emberwatch.utils.ports import LOOPBACK_HOST


def test_unreachable_configured_server_is_reported(tmp_path, monkeypatch):
    with socket.socket() as closed_socket:
        closed_socket.bind((LOOPBACK_HOST, 0))
        monkeypatch.setenv("PREFECT_API_URL", f"http://{LOOPBACK_HOST}:{closed_socket.getsockname()[1]}/api")
        with pytest.raises(EmberwatchError, match="No Prefect server responds"), run_prefect_server(tmp_path):
            pass


def test_port_in_use_is_reported(tmp_path, monkeypatch):
    monkeypatch.delenv("PREFECT_API_URL", raising=False)
    with socket.create_server((LOOPBACK_HOST, 0)) as listener:
        port = listener.getsockname()[1]
        with pytest.raises(EmberwatchError, match=f"cannot use port {port}"), run_prefect_server(tmp_path, port):
            pass


@pytest.mark.slow
def test_foreign_origin_and_host_are_refused(tmp_path, monkeypatch):
    monkeypatch.delenv("PREFECT_API_URL", raising=False)
    with run_prefect_server(tmp_path) as url, httpx.Client(base_url=f"{url}/api", trust_env=False) as client:
        for headers in (
            {"Origin": "https://site.example"},
            {"Origin": "null"},
            {"Origin": "http://127.0.0.1:1"},
            {"Host": "site.example"},
            {"Host": "localhost.site.example", "Origin": "http://localhost.site.example"},
        ):
            assert client.post("/flows/", json={"name": "foreign"}, headers=headers).status_code == 403, headers
        with pytest.raises(InvalidStatus, match="403"):
            connect(f"{url.replace('http', 'ws')}/api/events/in", origin="https://site.example", proxy=None)
        assert client.post("/flows/count").json() == 0

        tunnel_headers = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
        for index, headers in enumerate(({}, {"Origin": url}, tunnel_headers)):
            assert client.post("/flows/", json={"name": f"local-{index}"}, headers=headers).status_code == 201
