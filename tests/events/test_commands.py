import json
import sys

import pytest

from emberwatch.cli.main import main
from emberwatch.events.store import EventStore
from tests.events.simulation import JPEG, make_alarm_start, make_status
from tests.support.waiting import find_free_port


@pytest.fixture
def store(tmp_path):
    with EventStore(tmp_path) as store:
        store.cameras.upsert_status(make_status(), JPEG)
        store.record_event(make_alarm_start("a1"))
        yield store


@pytest.fixture
def run_command(tmp_path, capsys, monkeypatch):
    """Return a function that runs `emberwatch` on the state directory and returns its exit status and output."""

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["emberwatch", *arguments, "--state", str(tmp_path)])
        with pytest.raises(SystemExit) as result:
            main()
        return result.value.code, capsys.readouterr().out

    return run_command


def test_alarm_actions_and_filters(store, run_command):
    assert "open   unacknowledged  gate: fire 0.80" in run_command("alarms", "list")[1]
    assert json.loads(run_command("alarms", "false", "a1", "--json")[1])["verdict"] == "false"
    assert run_command("alarms", "list", "--verdict", "none") == (0, "")
    assert run_command("alarms", "list", "--until", "2020-01-01") == (0, "")
    run_command("alarms", "false", "a1", "--undo")
    run_command("alarms", "end", "a1")
    alarm = store.alarms.get_alarm("a1")
    assert (alarm["verdict"], alarm["end_reason"]) == (None, "operator")
    assert run_command("alarms", "confirm", "nope")[0] == "Error: There is no alarm 'nope'."
    assert "is no longer marked false" in run_command("events")[1]


def test_camera_actions(store, run_command):
    assert "gate is snoozed until" in run_command("alarms", "snooze", "gate", "--minutes", "5")[1]
    assert list(store.cameras.get_snoozes()) == ["gate"]
    missed = json.loads(run_command("alarms", "missed", "gate", "--json")[1])
    assert store.evidence.get_record_image_path(missed["id"]).read_bytes() == JPEG
    store.evidence.add_rejected_candidate("gate", JPEG, label="smoke", score=0.4, box=[1, 2, 3, 4])
    assert "gate: smoke 0.40 at [1, 2, 3, 4]" in run_command("alarms", "rejected")[1]
    run_command("alarms", "remove-camera", "gate")
    assert (store.cameras.list_cameras(), store.alarms.list_open_alarms()) == ([], [])


def test_report_warns_of_unreviewed_alarms(store, run_command):
    store.cameras.upsert_status(make_status())
    store.cameras.coverage.save_totals()
    assert json.loads(run_command("report", "--json")[1])["cameras"][0]["unreviewed"] == 1
    assert "1 alarm(s) have no verdict" in run_command("report")[1]
    assert "days must be 1 to 400" in run_command("report", "--days", "0")[0]


def test_notify_test_names_the_failing_receiver(run_command, tmp_path, webhook):
    broken = {"url": f"http://127.0.0.1:{find_free_port()}/", "name": "backup"}
    (tmp_path / "site.yaml").write_text(json.dumps({"webhooks": [webhook.url, broken]}))
    status, output = run_command("notify", "--test", "--cameras", str(tmp_path / "site.yaml"))
    assert status == 1
    assert [line.split()[0] for line in output.splitlines()] == ["ok", "FAILED"]
    assert "backup: [Errno 111] Connection refused" in output
    assert webhook.events[0]["event"] == "test"
