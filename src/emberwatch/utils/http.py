"""An HTTP client for cameras and webhooks that keeps credentials out of logs and errors."""

import logging
from collections.abc import Generator
from typing import Any

import httpx

from emberwatch.utils.urls import ParsedUrl

SCHEMES = ("http", "https")
ERRORS = (httpx.HTTPError, httpx.InvalidURL)

logging.getLogger("httpx").setLevel(logging.WARNING)  # at INFO it logs every URL, including any token in it


class ChallengeAuth(httpx.Auth):
    """Sends no credentials until a 401 names a scheme, so that a Digest server never sees the password."""

    def __init__(self, user: str, password: str) -> None:
        self._basic, self._digest = httpx.BasicAuth(user, password), httpx.DigestAuth(user, password)
        self._uses_basic = False

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        if self._uses_basic:
            yield from self._basic.auth_flow(request)
            return
        digest_flow = self._digest.auth_flow(request)
        response = yield next(digest_flow)
        if response.status_code != httpx.codes.UNAUTHORIZED:
            return
        if "digest " not in response.headers.get("www-authenticate", "").lower():
            self._uses_basic = True
            yield from self._basic.auth_flow(request)
            return
        try:
            retry = digest_flow.send(response)
        except (StopIteration, KeyError, NotImplementedError):  # a challenge that httpx cannot answer: keep the 401
            return
        yield retry


def create_client(url: ParsedUrl, timeout_s: float, **options: Any) -> httpx.Client:
    """Create a client that sends the credentials of `url` as Basic, unless `options` has another `auth`."""
    options.setdefault("auth", (url.user, url.password) if url.user or url.password else None)
    return httpx.Client(timeout=timeout_s, **options)


def describe_status(status_code: int) -> str:
    return f"HTTP {status_code} {httpx.codes.get_reason_phrase(status_code)}".strip()


def describe_error(error: Exception) -> str:
    """Describe `error` without its URL. Only network errors are quoted, since others may contain the request."""
    if isinstance(error, httpx.HTTPStatusError):
        return describe_status(error.response.status_code)
    if isinstance(error, httpx.TimeoutException):
        return "timed out"
    if isinstance(error, httpx.RemoteProtocolError):
        return "the connection closed without a valid HTTP response"
    return str(error) if isinstance(error, httpx.NetworkError) else type(error).__name__
