"""Events and each camera's state on an MQTT broker, in the form that Home Assistant discovers."""

import hashlib
import json
import logging
import re
import threading
from collections.abc import Callable, Collection
from contextlib import closing, suppress

from emberwatch.events.mqtt_connection import DeniedError, MqttConnection
from emberwatch.events.notifier import DeliveryError, Notifier, compute_receiver_key
from emberwatch.events.settings import parse_mqtt_url
from emberwatch.events.store import EventStore
from emberwatch.events.types import Event

# Each entity's Home Assistant component and discovery options.
ENTITIES = {
    "alarm": ("binary_sensor", {"name": "Fire or smoke", "device_class": "smoke"}),
    "online": ("binary_sensor", {"name": "Camera", "device_class": "connectivity"}),
    "snapshot": ("image", {"name": "Last alarm", "content_type": "image/jpeg"}),
}

log = logging.getLogger(__name__)


class MqttNotifier(Notifier):
    """`get_cameras` returns the names of this process's cameras, which are the ones offered for discovery."""

    kind = "mqtt"

    def __init__(self, url: str, store: EventStore, get_cameras: Callable[[], Collection[str]]) -> None:
        self._url, self._prefix = parse_mqtt_url(url)
        self._store, self._get_cameras = store, get_cameras
        self._status_topic = f"{self._prefix}/status"
        self._connection: MqttConnection | None = None
        self._connect_lock, self._state_lock = threading.Lock(), threading.Lock()
        self._is_discovery_denied = False
        self.name = repr(self._url)
        self.key = compute_receiver_key(self.kind, self._url.format_url(with_credentials=False))

    def send_event(self, event: Event) -> None:
        """Publish `event`. The sensors follow it, so that an alarm that ended during an outage still trips them."""
        connection = self._get_connection()
        connection.publish_message(f"{self._prefix}/events", json.dumps(event).encode())
        camera = event["camera"]
        with suppress(DeliveryError), self._state_lock:  # `refresh_state` repairs and reports a failure here
            connection.retain_message(self._status_topic, b"online")
            if "open_alarms" in event:
                self._set_sensor(connection, camera, "alarm", event["open_alarms"] > 0)
            elif event["event"] in ("camera_online", "camera_offline"):
                self._set_sensor(connection, camera, "online", event["event"] == "camera_online")
            if event["event"] == "alarm_start" and (jpeg := self._store.evidence.read_snapshot(event["alarm"])):
                self._announce_entity(connection, camera, "snapshot")
                connection.publish_message(self._get_state_topic(camera, "snapshot"), jpeg, retain=True)

    def send_test_event(self, event: Event) -> None:
        with closing(MqttConnection.open(self._url, status_topic=None)) as connection:
            connection.publish_message(f"{self._prefix}/events", json.dumps(event).encode())

    def refresh_state(self) -> None:
        """Make the retained topics match the state directory, also for cameras that are removed or unattended."""
        connection = self._get_connection()
        own_cameras = self._get_cameras()
        with self._state_lock:
            connection.retain_message(self._status_topic, b"online")
            for record in self._store.cameras.list_cameras():
                camera, is_own = record["camera"], record["camera"] in own_cameras
                if is_own or not (record["attended"] or record["state"] == "ended"):
                    self._set_sensor(connection, camera, "alarm", record["open_alarms"] > 0, is_own)
                    self._set_sensor(connection, camera, "online", record["state"] in ("online", "alarm"), is_own)
            for camera in self._store.cameras.list_removed_cameras():
                for entity in ENTITIES:
                    self._retain_discovery(connection, camera, entity, b"")
                    connection.retain_message(self._get_state_topic(camera, entity), b"")

    def close(self) -> None:
        if self._connection and self._connection.is_open:
            with suppress(DeliveryError):
                self.refresh_state()
            with suppress(DeliveryError):
                self._connection.retain_message(self._status_topic, b"offline")
            self._connection.close()

    def _get_connection(self) -> MqttConnection:
        with self._connect_lock:
            if not (self._connection and self._connection.is_open):
                self._connection = MqttConnection.open(self._url, self._status_topic)
            return self._connection

    def _set_sensor(
        self, connection: MqttConnection, camera: str, entity: str, is_on: bool, announce: bool = True
    ) -> None:
        if announce:
            self._announce_entity(connection, camera, entity)
        connection.retain_message(self._get_state_topic(camera, entity), b"ON" if is_on else b"OFF")

    def _announce_entity(self, connection: MqttConnection, camera: str, entity: str) -> None:
        component, options = ENTITIES[entity]
        device_id = self._get_device_id(camera)
        config = {
            **options,
            "unique_id": f"{device_id}_{entity}",
            "image_topic" if component == "image" else "state_topic": self._get_state_topic(camera, entity),
            "availability_topic": self._status_topic,
            "device": {"identifiers": [device_id], "name": camera, "manufacturer": "Emberwatch"},
        }
        self._retain_discovery(connection, camera, entity, json.dumps(config).encode())

    def _retain_discovery(self, connection: MqttConnection, camera: str, entity: str, payload: bytes) -> None:
        """Retain a discovery message. A denial is no fault: a site without Home Assistant has no such ACL entry."""
        topic = f"homeassistant/{ENTITIES[entity][0]}/{self._get_device_id(camera)}/{entity}/config"
        try:
            connection.retain_message(topic, payload)
        except DeniedError as error:
            connection.retained[topic] = payload
            if not self._is_discovery_denied:
                self._is_discovery_denied = True
                log.warning("Home Assistant will not discover the cameras: %s.", error)

    def _get_state_topic(self, camera: str, entity: str) -> str:
        return f"{self._prefix}/{slugify_name(camera)}/{entity}"

    def _get_device_id(self, camera: str) -> str:
        return f"{slugify_name(self._prefix)}_{slugify_name(camera)}"


def slugify_name(name: str) -> str:
    """Return `name` as one topic level. A name that has to change gets a digest, so that no two collide."""
    plain_name = re.sub(r"[^A-Za-z0-9_-]+", "_", name)
    return name if plain_name == name else f"{plain_name}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"
