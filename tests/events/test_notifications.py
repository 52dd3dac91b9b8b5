import json
import logging.handlers
import threading

import pytest
from aiosmtpd.smtp import AuthResult
from pydantic import ValidationError

from emberwatch.events.messages import compose_message
from emberwatch.events.publisher import EventPublisher
from emberwatch.events.receivers import check_receivers
from emberwatch.events.settings import ReceiverSettings
from emberwatch.events.store import EventStore
from emberwatch.events.types import EVENT_TYPES, create_event
from emberwatch.utils.settings import format_validation_error
from tests.events.simulation import JPEG, make_alarm_start
from tests.support.receivers import MailServer, WebhookServer
from tests.support.waiting import find_free_port, wait_until

ALARM_TITLE = "Fire detected on camera gate"
REMINDER_TITLE = f"Not acknowledged: {ALARM_TITLE}"


@pytest.fixture
def json_url(webhook):
    """An Apprise URL whose messages arrive in `webhook.events`."""
    return webhook.url.replace("http://", "json://")


def list_titles(webhook, path="/hook"):
    return [request["event"]["title"] for request in webhook.requests if request["path"] == path]


@pytest.mark.slow
def test_mail_says_what_where_and_when_with_snapshot_and_link(start_site):
    with MailServer() as mail:
        site = start_site(notify=[mail.url], console_url="https://user:secret@site.example/fire/")
        site.publish_notice("camera_online", "<b>Tor</b> Süd")
        site.start_alarm("a1", "<b>Tor</b> Süd", zone="bins")
        site.run_for(0)
    (message,) = mail.messages
    assert message["Subject"] == "Fire detected in zone bins on camera <b>Tor</b> Süd"
    assert "Time: 2027-01-1" in message.get_body(["plain"]).get_content()
    assert "https://site.example/fire/#alarm=a1" in message.get_body(["plain"]).get_content()
    assert message.get_body(["html"]) is None
    assert [part.get_content() for part in message.walk() if part.get_content_type() == "image/jpeg"] == [JPEG]


@pytest.mark.slow
def test_alarm_goes_out_without_a_snapshot_that_is_refused(start_site, webhook, json_url):
    webhook.respond = lambda message: 413 if message["attachments"] else 200
    site = start_site(notify=json_url)
    site.start_alarm()
    site.run_for(0.5)
    assert [message["title"] for message in webhook.events] == [ALARM_TITLE]


@pytest.mark.slow
def test_hung_service_delays_no_other(tmp_path, webhook, json_url):
    release = threading.Event()
    with WebhookServer() as hung, EventStore(tmp_path) as store:
        hung.respond = lambda message: 200 if release.wait(60) else 500
        settings = ReceiverSettings(notify=[hung.url.replace("http://", "json://"), json_url])
        publisher = EventPublisher(store, settings)
        for index in range(34):  # more than any default thread pool
            publisher.publish(make_alarm_start(f"a{index}"))
        wait_until(lambda: len(hung.requests) == 34, 25)
        wait_until(lambda: len(webhook.events) == 34, 25)
        release.set()
        publisher.close()


def test_reminders_repeat_until_acknowledged_and_resume_on_undo(start_site, webhook, json_url, clock):
    site = start_site(notify={"url": json_url, "repeat_s": 60, "max_repeats": 3})
    site.start_alarm()
    site.run_for(30, step_s=5)
    clock.step_wall_clock(-3600)
    site.run_for(40, step_s=5)
    assert list_titles(webhook) == [ALARM_TITLE, REMINDER_TITLE]
    site.store.alarms.apply_action("a1", "acknowledge")
    site.run_for(200, step_s=5)
    assert len(webhook.events) == 2
    site.store.alarms.apply_action("a1", "acknowledge", undo=True)
    site.run_for(400, step_s=5)
    assert list_titles(webhook) == [ALARM_TITLE] + [REMINDER_TITLE] * 3


def test_only_an_unacknowledged_alarm_escalates_once_across_processes(start_site, webhook, json_url):
    settings = {"escalate": {"after_s": 100, "notify": [{"url": f"{json_url}/chief", "max_repeats": 0}]}}
    site = start_site(**settings)
    site.start_alarm("a1")
    site.start_alarm("a2")
    site.end_alarm("a1")
    site.store.alarms.apply_action("a2", "false")
    site.run_for(90, step_s=5)
    site.kill()
    assert webhook.events == []
    for site in (start_site(**settings), start_site(**settings)):
        site.publisher.set_cameras(["gate"])
        site.run_for(400, step_s=10)
    assert list_titles(webhook, "/hook/chief") == [REMINDER_TITLE]
    assert "It ended at" in webhook.events[0]["message"]


def test_only_outages_that_last_are_reported(start_site, webhook, json_url):
    site = start_site(notify=json_url)
    for outage_s in (50, 70):
        site.publish_notice("camera_offline", reason=f"{outage_s} s")
        site.run_for(outage_s / 2, step_s=5)
        site.kill()
        site = start_site(notify=json_url)
        site.publish_notice("camera_offline", reason="after the restart")
        site.run_for(outage_s / 2, step_s=5)
        site.publish_notice("camera_online")
        site.run_for(5, step_s=5)
    first_lines = [message["message"].splitlines()[0] for message in webhook.events]
    assert first_lines == ["Camera gate is offline: 70 s.", "Camera gate is online."]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Requiring AUTH")
def test_check_names_each_failure_without_secrets(webhook, json_url, monkeypatch):
    root_handler = logging.handlers.BufferingHandler(capacity=1000)
    monkeypatch.setattr(logging.root, "handlers", [root_handler])
    webhook.respond = lambda message: 401 if "title" in message else 200
    closed_port = find_free_port()
    with MailServer(authenticator=lambda *_: AuthResult(success=False, handled=False), auth_require_tls=False) as mail:
        notify = [
            mail.url,
            {"url": mail.url.replace("://", "://user:s3cret@"), "name": "wrong password"},
            {"url": f"ntfy://127.0.0.1:{closed_port}/s3cret?mode=private", "name": "closed port"},
            f"{json_url}/s3cret",
        ]
        checks = check_receivers(ReceiverSettings(notify=notify, webhook=webhook.url))
    assert [check["error"] for check in checks] == [
        None,
        None,
        "the mail server refused the login (SMTP 535)",
        "Connection refused",
        "HTTP 401",
    ]
    assert len(mail.messages) == 1
    assert "s3cret" not in json.dumps(checks)
    assert [record for record in root_handler.buffer if record.name.startswith("apprise")] == []


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"notify": ["nosuch://s3cret"]}, "notify.0.url: This is not a valid Apprise URL"),
        ({"notify": [{"url": "json://127.0.0.1/s3cret", "repeat": 5}]}, "Did you mean repeat_s?"),
        ({"webhooks": [{"url": "http://127.0.0.1", "events": ["alarm"]}]}, "alarm_start"),
        ({"webhook": "ftp://u:s3cret@127.0.0.1"}, "must start with http://"),
        ({"webhook_headers": {"X": "s3cret\nY: 1"}}, "printable ASCII"),
        ({"mqtt": "mqtt://u:s3cret@127.0.0.1/a/#"}, "topic prefix"),
    ],
)
def test_invalid_settings_name_the_cause_only(settings, expected):
    with pytest.raises(ValidationError) as error:
        ReceiverSettings(**settings)
    assert expected in format_validation_error(error.value.errors()[0])
    assert "s3cret" not in str(error.value)


@pytest.mark.parametrize("event_type", EVENT_TYPES)
def test_every_event_type_has_a_message_in_words(event_type):
    details = {
        "reason": "clear",
        "duration_s": 1,
        "action": "false",
        "undo": True,
        "until": None,
        "component": "storage",
    }
    event = make_alarm_start("a1", "{gate}") | create_event(event_type, "{gate}", **details)
    title, body = compose_message(event, None)
    assert "_" not in title
    assert body.startswith(title)
