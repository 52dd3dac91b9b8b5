import signal
import socket
from contextlib import closing

import pytest

from emberwatch.adaptation.alarm_outcomes import FILE_NAME
from emberwatch.cameras.scheduling.load_controller import SchedulerLoad
from emberwatch.service.launcher import run_server
from tests.service.harness import raise_alarm, read_metric


def test_overload_shows_in_status_and_metrics(client, monkeypatch):
    assert read_metric(client, "overloaded") == 0
    monkeypatch.setattr(client.app.site, "get_load", lambda: SchedulerLoad(is_overloaded=True, max_wait_s=7.2))
    (problem,) = client.get("/v1/status").json()["problems"]
    assert "overloaded: cameras wait up to 7 s" in problem["message"]
    assert read_metric(client, "overloaded") == 1


def test_stalled_analysis_fails_probes(client, monkeypatch):
    monkeypatch.setattr(client.app.site, "is_analysis_stalled", lambda: True)
    assert client.get("/livez").status_code == 503
    assert read_metric(client, "problems", kind="stall") == 1


@pytest.mark.slow
def test_stalled_analysis_silences_watchdog(client, monkeypatch, tmp_path):
    states, calls = [False, True, False], []

    def get_next_state():
        calls.append("check")
        if len(states) == 1:
            signal.raise_signal(signal.SIGTERM)
        return states.pop(0)

    monkeypatch.setattr(client.app.site, "is_analysis_stalled", get_next_state)
    monkeypatch.setenv("BENTOML_HOME", str(tmp_path))
    previous_handler = signal.getsignal(signal.SIGTERM)
    with closing(socket.create_server(("127.0.0.1", 0))) as listener:
        run_server(client.app, tmp_path, listener, lambda: calls.append("alive"))
    signal.signal(signal.SIGTERM, previous_handler)
    assert calls == ["check", "alive", "check", "check", "alive"]


def test_damaged_database_and_outcomes_hide_no_alarm(make_client, tmp_path):
    (tmp_path / "state").mkdir()
    for name in ("cameras.db", FILE_NAME):
        (tmp_path / "state" / name).write_text("damaged " * 1000)
    client = make_client()
    alarm_id = raise_alarm(client, "yard")["alarm"]
    assert [alarm["alarm"] for alarm in client.get("/v1/status").json()["alarms"]] == [alarm_id]
