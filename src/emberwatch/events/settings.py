"""The receivers' part of `cameras.yaml`."""

import re
from collections.abc import Callable
from typing import Annotated, Any
from urllib.parse import unquote

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from emberwatch.errors import EmberwatchError
from emberwatch.events.types import EVENT_TYPES, Event, EventType
from emberwatch.utils.settings import Settings, suggest_key
from emberwatch.utils.urls import ParsedUrl, redact_credentials

HTTP_SCHEMES = ("http", "https")
MQTT_PORTS = {"mqtt": 1883, "mqtts": 8883}
DEFAULT_MQTT_PREFIX = "emberwatch"
DEFAULT_PERSON_EVENTS: list[EventType] = ["alarm_start", "camera_offline", "camera_online", "watch_stopped"]


def parse_mqtt_url(text: str) -> tuple[ParsedUrl, str]:
    """Return the broker's URL and the topic prefix."""
    url = ParsedUrl.parse(text, MQTT_PORTS, "the MQTT broker")
    prefix = unquote(url.tail).strip("/") or DEFAULT_MQTT_PREFIX
    if re.search(r"[+#?]", prefix):
        raise EmberwatchError("The path of the MQTT URL is the topic prefix, and must not contain +, # or ?.")
    return url, prefix


def _check_http_url(text: str) -> None:
    ParsedUrl.parse(text, HTTP_SCHEMES, "this setting")


def _check_apprise_url(text: str) -> None:
    from emberwatch.events.apprise_service import create_service

    create_service(text)


def _validate_with(check: Callable[[str], object]) -> AfterValidator:
    def validate_url(text: str) -> str:
        try:
            check(text)
        except EmberwatchError as error:
            raise ValueError(str(error)) from None
        return text.strip()

    return AfterValidator(validate_url)


def _validate_headers(headers: dict[str, str]) -> dict[str, str]:
    if not all(text.isascii() and text.isprintable() for pair in headers.items() for text in pair):
        raise ValueError("header names and values must be printable ASCII")
    return {name.strip(): value.strip() for name, value in headers.items()}


def _wrap_in_list(value: Any) -> Any:
    return [value] if isinstance(value, str | dict) else value


HttpUrl = Annotated[str, _validate_with(_check_http_url)]
Headers = Annotated[dict[str, str], AfterValidator(_validate_headers)]
AsList = BeforeValidator(_wrap_in_list)


class _Section(Settings):
    @model_validator(mode="before")
    @classmethod
    def _normalize_section(cls, section: Any) -> Any:
        """Accept a bare URL for a section that has `url`, ignore empty keys, and name a misspelt one."""
        if isinstance(section, str) and "url" in cls.model_fields:
            return {"url": section}
        if not isinstance(section, dict):
            return section
        if unknown_keys := [str(key) for key in section if key not in cls.model_fields]:
            suggestion = suggest_key(unknown_keys[0], cls.model_fields)
            raise ValueError(f"`{redact_credentials(unknown_keys[0])}` is not a setting. {suggestion}")
        return {key: value for key, value in section.items() if value is not None}


class FilterSettings(_Section):
    name: str | None = Field(default=None, description="The receiver's name in logs, metrics and the console.")
    events: Annotated[list[EventType], AsList] = Field(
        default=list(EVENT_TYPES), description="The event types to send."
    )
    cameras: Annotated[list[str] | None, AsList] = Field(
        default=None, description="The cameras to report. Default: all."
    )

    def matches_event(self, event: Event) -> bool:
        is_camera_included = self.cameras is None or not event["camera"] or event["camera"] in self.cameras
        return event["event"] in self.events and is_camera_included


class WebhookSettings(FilterSettings):
    url: HttpUrl = Field(repr=False, description="The URL that receives each event as a JSON POST.")
    headers: Headers = Field(default={}, repr=False, description="Extra request headers.")


class NotifySettings(FilterSettings):
    url: Annotated[str, _validate_with(_check_apprise_url)] = Field(repr=False, description="An Apprise URL.")
    events: Annotated[list[EventType], AsList] = Field(
        default=DEFAULT_PERSON_EVENTS, description="The event types to send."
    )
    attach: bool = Field(default=True, description="Attach the snapshot to an alarm's message.")
    min_outage_s: float = Field(
        default=60.0, ge=0, description="Report a camera only once it has been offline this long."
    )
    repeat_s: float = Field(default=300.0, gt=0, description="Seconds between reminders of an unacknowledged alarm.")
    max_repeats: int = Field(
        default=12, ge=0, description="The most reminders of an open alarm. One that ended gets one."
    )


class EscalationSettings(_Section):
    after_s: float = Field(
        default=600.0, gt=0, description="How long an alarm stays unacknowledged before it escalates."
    )
    notify: Annotated[list[NotifySettings], AsList] = Field(description="Who gets only the alarms that escalate.")


class HeartbeatSettings(_Section):
    url: HttpUrl = Field(repr=False, description="A URL that is requested with GET while analysis is running.")
    interval_s: float = Field(default=60.0, gt=0, description="Seconds between requests.")


class ReceiverSettings(_Section):
    notify: Annotated[list[NotifySettings], AsList] = Field(
        default=[], description="Messages to people, through Apprise."
    )
    escalate: EscalationSettings | None = Field(default=None, description="A second list, for unacknowledged alarms.")
    console_url: HttpUrl | None = Field(
        default=None, description="The console's URL as recipients reach it, for links."
    )
    webhook: HttpUrl | None = Field(
        default=None, repr=False, description="A URL that receives every event as a JSON POST."
    )
    webhook_headers: Headers = Field(default={}, repr=False, description="Extra request headers for `webhook`.")
    webhooks: Annotated[list[WebhookSettings], AsList] = Field(default=[], description="Further webhooks.")
    mqtt: Annotated[str, _validate_with(parse_mqtt_url)] | None = Field(
        default=None, repr=False, description="A broker, as mqtt:// or mqtts://USER:PASSWORD@HOST:PORT/PREFIX."
    )
    heartbeat: HeartbeatSettings | None = Field(default=None, description="An outside monitor that notices silence.")
    max_disk_mb: float = Field(default=1000.0, gt=0, description="The quota for images and clips. The oldest go first.")

    @property
    def has_receivers(self) -> bool:
        return bool(self.notify or self.escalate or self.webhook or self.webhooks or self.mqtt)
