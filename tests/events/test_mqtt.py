import json
import socketserver
import threading

import pytest

from emberwatch.events.mqtt import slugify_name
from emberwatch.events.mqtt_connection import MqttConnection
from emberwatch.events.receivers import check_receivers
from emberwatch.events.settings import ReceiverSettings, parse_mqtt_url
from tests.events.simulation import JPEG, make_status
from tests.support.receivers import MqttBroker
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def broker(tmp_path):
    with MqttBroker(tmp_path) as broker:
        yield broker


def wait_for_payload(broker, topic, payload):
    wait_until(lambda: broker.list_payloads(topic)[-1:] == [payload])


def test_home_assistant_discovers_sensors_and_snapshot(start_site, broker):
    site = start_site(mqtt=broker.url)
    site.store.cameras.upsert_status(make_status())
    alarm = site.start_alarm()
    site.run_for(0)
    wait_for_payload(broker, "emberwatch/gate/online", b"ON")
    assert list(map(json.loads, broker.list_payloads("emberwatch/events"))) == [alarm]
    sensor = json.loads(broker.list_payloads("homeassistant/binary_sensor/emberwatch_gate/alarm/config")[0])
    image = json.loads(broker.list_payloads("homeassistant/image/emberwatch_gate/snapshot/config")[0])
    assert sensor["unique_id"] == "emberwatch_gate_alarm"
    assert broker.list_payloads(sensor["state_topic"]) == [b"ON"]
    assert broker.list_payloads(sensor["availability_topic"]) == [b"online"]
    assert broker.list_payloads(image["image_topic"]) == [JPEG]
    site.store.alarms.apply_action("a1", "false")
    site.publisher.close()
    wait_for_payload(broker, "emberwatch/status", b"offline")
    assert broker.list_payloads("emberwatch/gate/alarm") == [b"ON", b"OFF"]


def test_alarm_that_ended_during_a_broker_outage_trips_the_sensor(start_site, broker):
    site = start_site(mqtt=broker.url)
    site.run_for(0)
    broker.close()
    site.start_alarm()
    site.end_alarm()
    site.run_for(2)
    assert not site.store.list_receivers()[0]["ok"]
    broker.start()
    site.run_for(2)
    wait_until(lambda: broker.list_payloads("emberwatch/gate/alarm") == [b"ON", b"OFF"])
    assert site.store.list_receivers()[0]["ok"]


def test_publish_that_the_acl_denies_stays_pending(start_site, tmp_path):
    with MqttBroker(tmp_path, acl="topic read #\ntopic write emberwatch/status\n") as broker:
        site = start_site(mqtt=broker.url)
        site.start_alarm()
        site.run_for(0)
        (status,) = site.store.list_receivers()
    assert (status["ok"], status["pending"]) == (False, 1)
    assert "emberwatch/events: Not authorized" in status["error"]


def test_denied_discovery_is_no_failure(start_site, tmp_path):
    with MqttBroker(tmp_path, acl="topic read #\ntopic readwrite emberwatch/#\n") as broker:
        site = start_site(mqtt=broker.url)
        site.store.cameras.upsert_status(make_status())
        site.start_alarm()
        site.run_for(0)
        wait_for_payload(broker, "emberwatch/gate/alarm", b"ON")
        assert site.store.list_receivers()[0]["ok"]


def test_renamed_camera_loses_its_retained_topics(start_site, broker, tmp_path):
    for name in ("gate", "front-gate"):
        site = start_site(mqtt=broker.url)
        site.publisher.set_cameras([name], tmp_path / "cameras.yaml")
        site.store.cameras.upsert_status(make_status(name))
        site.start_alarm(f"alarm-{name}", name)
        site.run_for(1)
        site.kill()
    for topic in ("emberwatch/gate/alarm", "emberwatch/gate/online", "emberwatch/gate/snapshot"):
        wait_for_payload(broker, topic, b"")
    wait_for_payload(broker, "homeassistant/binary_sensor/emberwatch_gate/online/config", b"")
    wait_for_payload(broker, "emberwatch/front-gate/alarm", b"ON")


def test_receiver_check_leaves_the_status_topic_alone(broker):
    assert check_receivers(ReceiverSettings(mqtt=broker.url))[0]["ok"]
    wait_until(lambda: broker.messages)
    assert [topic for topic, _ in broker.messages] == ["emberwatch/events"]


def test_falls_back_to_mqtt_311_and_sends_a_client_id():
    connect_packets = []

    class Mqtt311Handler(socketserver.BaseRequestHandler):
        def handle(self):
            packet = self.request.recv(1024)
            connect_packets.append(packet)
            self.request.sendall(b"\x20\x02\x00" + (b"\x00" if b"MQTT\x04" in packet else b"\x01"))
            self.request.recv(1024)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Mqtt311Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        connection = MqttConnection.open(parse_mqtt_url(f"mqtt://127.0.0.1:{server.server_address[1]}")[0], None)
        assert connection.is_open
        connection.close()
        server.shutdown()
    assert [packet[8] for packet in connect_packets] == [5, 4]
    assert all(b"emberwatch-" in packet for packet in connect_packets)


def test_slugs_do_not_collide():
    assert slugify_name("gate-1") == "gate-1"
    assert len({slugify_name(name) for name in ("a b", "a/b", "a_b", "a+b")}) == 4
