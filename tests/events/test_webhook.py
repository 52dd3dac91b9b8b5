import threading

import pytest

from emberwatch.events.notifier import DeliveryError, RejectedError, UnreachableError
from emberwatch.events.publisher import EventPublisher
from emberwatch.events.settings import ReceiverSettings, WebhookSettings
from emberwatch.events.store import EventStore
from emberwatch.events.types import create_event
from emberwatch.events.webhook import WebhookNotifier
from tests.events.simulation import list_types, make_alarm_start, make_status
from tests.support.receivers import WebhookServer
from tests.support.waiting import find_free_port, wait_until


def send_event(url, **settings):
    WebhookNotifier(WebhookSettings(url=url, **settings)).send_event(create_event("camera_online", "gate"))


def test_alarm_arrives_while_an_earlier_request_hangs(tmp_path, webhook):
    release = threading.Event()
    webhook.respond = lambda event: 200 if event["event"] == "alarm_start" or release.wait(60) else 500
    with EventStore(tmp_path) as store:
        publisher = EventPublisher(store, ReceiverSettings(webhook=webhook.url))
        publisher.publish(create_event("camera_online", "gate"))
        publisher.publish(make_alarm_start("a1"))
        wait_until(lambda: webhook.events)
        release.set()
        publisher.close("stopped by SIGTERM")
        assert store.database.query("SELECT * FROM outbox") == []
    assert list_types(webhook.events) == ["alarm_start", "camera_online", "watch_stopped"]
    assert len(webhook.requests) == 3


def test_each_webhook_has_its_own_headers_and_filter(start_site, webhook):
    filtered = {"url": f"{webhook.url}/a@b", "headers": {"X-Key": "two"}, "events": "alarm_start", "cameras": ["yard"]}
    site = start_site(webhook=webhook.url, webhook_headers={"X-Key": "one"}, webhooks=[filtered])
    site.start_alarm("a1", "gate")
    site.start_alarm("a2", "yard")
    site.end_alarm("a2", "yard")
    site.run_for(0)
    requests = [
        (request["path"], request["headers"]["X-Key"], request["event"]["alarm"]) for request in webhook.requests
    ]
    assert requests == [*(("/hook", "one", alarm) for alarm in ("a1", "a2", "a2")), ("/hook/a@b", "two", "a2")]


def test_reload_moves_pending_events_to_a_corrected_url(start_site, webhook):
    site = start_site(webhook=f"http://127.0.0.1:{find_free_port()}/hook")
    alarm = site.start_alarm()
    site.run_for(1)
    site.publisher.apply_settings(ReceiverSettings(webhook=webhook.url))
    site.run_for(0)
    assert webhook.events == [alarm]
    assert [status["ok"] for status in site.store.list_receivers()] == [True]


def test_redirect_on_the_same_server_keeps_the_method_and_body(webhook):
    responses = [200, (301, {"Location": "/hook/"})]
    webhook.respond = lambda event: responses.pop()
    send_event(webhook.url)
    assert (webhook.requests[1]["path"], webhook.requests[1]["method"]) == ("/hook/", "POST")
    assert list_types(webhook.events) == ["camera_online"]


def test_redirect_to_another_server_is_reported_and_not_followed(webhook):
    with WebhookServer() as other:
        webhook.respond = lambda event: (307, {"Location": other.url})
        with pytest.raises(DeliveryError, match="redirects to another server"):
            send_event(webhook.url, headers={"Authorization": "secret"})
    assert other.requests == []


@pytest.mark.parametrize(
    ("response", "error_class", "retry_after_s"),
    [
        (400, RejectedError, 0),
        ((429, {"Retry-After": "7"}), DeliveryError, 7),
        ((503, {"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}), DeliveryError, 0),
        ((503, {"Retry-After": "soon"}), DeliveryError, 0),
    ],
)
def test_error_responses(webhook, response, error_class, retry_after_s):
    webhook.respond = lambda event: response
    with pytest.raises(DeliveryError) as error:
        send_event(webhook.url)
    assert (error.type, error.value.retry_after_s) == (error_class, retry_after_s)


def test_connection_error_has_no_secret():
    with pytest.raises(UnreachableError, match="refused") as error:
        send_event(f"http://user:secret@127.0.0.1:{find_free_port()}/secret")
    assert "secret" not in str(error.value)


def test_heartbeat_stops_when_analysis_stops(start_site, webhook, clock):
    site = start_site(heartbeat={"url": webhook.url, "interval_s": 20})
    site.start_alarm()
    site.run_for(45, step_s=1)
    assert [request["method"] for request in webhook.requests] == ["GET"] * 3
    clock.advance(100)
    site.store.cameras.upsert_status(make_status())
    site.publisher.run_pending()
    assert len(webhook.requests) == 3
