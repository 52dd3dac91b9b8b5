"""Events as JSON in POST requests, and the heartbeat request."""

import json
import math
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime

import httpx

from emberwatch.events.notifier import (
    CONNECT_TIMEOUT_S,
    DeliveryError,
    Notifier,
    RejectedError,
    UnreachableError,
    compute_receiver_key,
)
from emberwatch.events.settings import HeartbeatSettings, WebhookSettings
from emberwatch.events.types import Event
from emberwatch.utils import http
from emberwatch.utils.clock import Clock
from emberwatch.utils.urls import ParsedUrl

RESPONSE_TIMEOUT_S = 30.0  # generous, because a slow response delays no other event
MAX_REDIRECTS = 5
HEARTBEAT_RETRY_S = 10.0
REJECTION_STATUSES = (400, 409, 413, 422)


class HttpEndpoint:
    def __init__(self, url: str, description: str, headers: dict[str, str]) -> None:
        self.url = ParsedUrl.parse(url, http.SCHEMES, description)
        self._client = http.create_client(self.url, RESPONSE_TIMEOUT_S)
        self._client.timeout = httpx.Timeout(RESPONSE_TIMEOUT_S, connect=CONNECT_TIMEOUT_S)
        self._client.headers.update(headers)

    def send_request(self, method: str, content: str | None = None) -> None:
        """Raise `DeliveryError` unless the endpoint responds with 2xx, possibly after redirects on the same host."""
        url = self.url.format_url(with_credentials=False)
        try:
            for _ in range(MAX_REDIRECTS + 1):
                with self._client.stream(method, url, content=content) as response:
                    if response.is_success or response.status_code == httpx.codes.SEE_OTHER:  # 303: it was processed
                        return
                    if response.next_request is None:
                        raise _create_status_error(response)
                    url = _get_redirect_url(response, response.next_request.url)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise UnreachableError(http.describe_error(error)) from None
        except http.ERRORS as error:
            raise DeliveryError(http.describe_error(error)) from None
        raise DeliveryError(f"more than {MAX_REDIRECTS} redirects")

    def close(self) -> None:
        self._client.close()


class WebhookNotifier(Notifier):
    kind = "webhook"

    def __init__(self, settings: WebhookSettings) -> None:
        self._settings = settings
        headers = httpx.Headers({"Content-Type": "application/json"})
        headers.update(settings.headers)
        self._endpoint = HttpEndpoint(settings.url, "the webhook", dict(headers))
        self.name = settings.name or repr(self._endpoint.url)
        self.key = compute_receiver_key(self.kind, self._endpoint.url.format_url(with_credentials=False))

    def accepts_event(self, event: Event) -> bool:
        return self._settings.matches_event(event)

    def send_event(self, event: Event) -> None:
        self._endpoint.send_request("POST", json.dumps(event))

    def close(self) -> None:
        self._endpoint.close()


class HeartbeatNotifier(Notifier):
    """Requests a URL at intervals while `is_healthy` returns True, so that an outside monitor notices silence."""

    kind = "heartbeat"

    def __init__(self, settings: HeartbeatSettings, clock: Clock, is_healthy: Callable[[], bool]) -> None:
        self._interval_s, self._clock, self._is_healthy = settings.interval_s, clock, is_healthy
        self._endpoint = HttpEndpoint(settings.url, "the heartbeat", {})
        self._due_s = -math.inf
        self._error: DeliveryError | None = None
        self.name = repr(self._endpoint.url)
        self.key = compute_receiver_key(self.kind, self._endpoint.url.format_url(with_credentials=False))

    def accepts_event(self, event: Event) -> bool:
        return False

    def send_event(self, event: Event) -> None:
        self._endpoint.send_request("GET")

    def refresh_state(self) -> None:
        now_s = self._clock.monotonic()
        if now_s >= self._due_s and self._is_healthy():
            try:
                self._endpoint.send_request("GET")
                self._error, self._due_s = None, now_s + self._interval_s
            except DeliveryError as error:
                self._error, self._due_s = error, now_s + min(self._interval_s, HEARTBEAT_RETRY_S)
        if self._error:
            raise DeliveryError(str(self._error))

    def close(self) -> None:
        self._endpoint.close()


def _get_redirect_url(response: httpx.Response, target: httpx.URL) -> str:
    """Return `target` if the event and its headers may follow: to the same origin, or to HTTPS on the same host."""
    source = response.url
    is_upgrade = (source.scheme, target.scheme) == ("http", "https")
    if target.host == source.host and (is_upgrade or (target.scheme, target.port) == (source.scheme, source.port)):
        return str(target)
    origin = f"{target.scheme}://{target.netloc.decode()}"
    raise DeliveryError(f"HTTP {response.status_code} redirects to another server, {origin}; configure the final URL")


def _create_status_error(response: httpx.Response) -> DeliveryError:
    message = http.describe_status(response.status_code)
    error_class = RejectedError if response.status_code in REJECTION_STATUSES else DeliveryError
    return error_class(message, _parse_retry_after_s(response.headers.get("retry-after", "")))


def _parse_retry_after_s(header: str) -> float:
    if header.isdecimal():
        return float(header)
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    return 0.0
