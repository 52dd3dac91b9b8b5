"""One connection to an MQTT broker, with acknowledged publishing."""

import queue
import threading
import uuid
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode, MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from emberwatch.events.notifier import CONNECT_TIMEOUT_S, DeliveryError, UnreachableError
from emberwatch.events.settings import MQTT_PORTS
from emberwatch.utils.urls import ParsedUrl

KEEPALIVE_S = 6  # the broker publishes the last will after 1.5 times this
ACKNOWLEDGE_TIMEOUT_S = 5.0
UNSUPPORTED_PROTOCOL_VERSION = 132


class DeniedError(DeliveryError):
    """The broker refused a message, usually because of its ACL. Only MQTT 5 reports this."""


class _ProtocolError(UnreachableError):
    """The broker may not support the protocol version."""


class MqttConnection:
    """With a `status_topic`, keeps it `online` while connected and makes `offline` the last will."""

    def __init__(self, url: ParsedUrl, status_topic: str | None, protocol: MQTTProtocolVersion) -> None:
        self.retained: dict[str, bytes] = {}
        """What this connection has retained. A new one starts empty, since a restarted broker may have lost it."""
        self._status_topic = status_topic
        self._condition = threading.Condition()
        self._acknowledgements: dict[int, ReasonCode] = {}
        self._connect_results: queue.SimpleQueue[ReasonCode | None] = queue.SimpleQueue()
        self._is_lost = False
        client_id = f"emberwatch-{uuid.uuid4().hex[:12]}"  # 23 characters, the most that every broker accepts
        client = Client(CallbackAPIVersion.VERSION2, client_id, protocol=protocol, reconnect_on_failure=False)
        self._client = client
        client.on_connect = lambda _client, _data, _flags, reason, _properties: self._connect_results.put(reason)
        client.on_disconnect = self._handle_disconnect
        client.on_publish = self._handle_acknowledgement
        client.on_message = self._handle_status
        if url.user:
            client.username_pw_set(url.user, url.password)
        if url.scheme == "mqtts":
            client.tls_set()
        if status_topic:
            client.will_set(status_topic, "offline", qos=1, retain=True)
        self._connect_client(url)
        if status_topic:
            client.subscribe(status_topic)

    @classmethod
    def open(cls, url: ParsedUrl, status_topic: str | None) -> "MqttConnection":
        """Connect with MQTT 5, or with 3.1.1 if the broker does not support it."""
        try:
            return cls(url, status_topic, MQTTProtocolVersion.MQTTv5)
        except _ProtocolError:
            return cls(url, status_topic, MQTTProtocolVersion.MQTTv311)

    @property
    def is_open(self) -> bool:
        return not self._is_lost

    def publish_message(self, topic: str, payload: bytes, retain: bool = False) -> None:
        """Publish with QoS 1, and wait for the broker's reason code."""
        message = self._client.publish(topic, payload, qos=1, retain=retain)
        with self._condition:
            if message.rc == MQTTErrorCode.MQTT_ERR_SUCCESS:
                self._condition.wait_for(
                    lambda: message.mid in self._acknowledgements or self._is_lost, ACKNOWLEDGE_TIMEOUT_S
                )
            reason = self._acknowledgements.pop(message.mid, None)
        if reason is None:
            self.close()
            raise UnreachableError("the broker did not acknowledge")
        if reason.is_failure:
            raise DeniedError(f"the broker refused {topic}: {reason}")

    def retain_message(self, topic: str, payload: bytes) -> None:
        """Publish a retained message unless the broker already has it. An empty `payload` deletes it."""
        if self.retained.get(topic) != payload:
            self.publish_message(topic, payload, retain=True)
            self.retained[topic] = payload

    def close(self) -> None:
        self._handle_disconnect()
        self._client.disconnect()

    def _connect_client(self, url: ParsedUrl) -> None:
        try:
            self._client.connect(url.host, url.port or MQTT_PORTS[url.scheme], KEEPALIVE_S)
            self._client.loop_start()
            reason = self._connect_results.get(timeout=CONNECT_TIMEOUT_S)
        except (OSError, queue.Empty) as error:
            self.close()
            raise UnreachableError(str(error) or "the broker did not respond") from None
        if reason is None or reason.is_failure:
            self.close()
            if reason is None or reason.value == UNSUPPORTED_PROTOCOL_VERSION:
                raise _ProtocolError("the broker closed the connection")
            raise UnreachableError(f"the broker refused the connection: {reason}")

    def _handle_disconnect(self, *_: object) -> None:
        self._connect_results.put(None)
        with self._condition:
            self._is_lost = True
            self._condition.notify_all()

    def _handle_acknowledgement(
        self, _client: Client, _data: Any, mid: int, reason: ReasonCode, _properties: Any
    ) -> None:
        with self._condition:
            self._acknowledgements[mid] = reason
            self._condition.notify_all()

    def _handle_status(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        """Have the status published again if the late will of an earlier connection has overwritten it."""
        if message.payload != b"online" and not message.retain:
            self.retained.pop(message.topic, None)
