"""What surrounds every request: the access check, errors as JSON, security headers and the count of responses."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from emberwatch.errors import EmberwatchError, ImageTooLargeError
from emberwatch.service.auth import TOKEN_REQUIRED, SignInRequired, check_access, is_listening_beyond_loopback
from emberwatch.service.metrics import Metrics

PROBE_PATHS = ("/healthz", "/livez", "/readyz")
DRAIN_TIMEOUT_S = 5
SECURITY_HEADERS = {
    b"cache-control": b"no-store",
    b"content-security-policy": b"default-src 'self'; img-src 'self' blob:; base-uri 'none'; frame-ancestors 'none'",
    b"cross-origin-resource-policy": b"same-origin",
    b"x-content-type-options": b"nosniff",
}

logger = logging.getLogger(__name__)


class RequestMiddleware:
    def __init__(
        self, router: ASGIApp, token: str | None, metrics: Metrics, render_sign_in_page: Callable[[Request], Response]
    ) -> None:
        self._router, self._token, self._metrics = router, token, metrics
        self._render_sign_in_page = render_sign_in_page
        self._is_exposed = not token and is_listening_beyond_loopback()
        if self._is_exposed:
            logger.error("Every request will be refused. %s", TOKEN_REQUIRED)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            return await send({"type": "websocket.close"})
        scope["app"] = self  # with this key, the router raises its 404 and 405 instead of sending plain text
        exchange = _Exchange(receive, send)
        try:
            if scope["path"] not in PROBE_PATHS:
                check_access(Request(scope), self._token, self._is_exposed)
            await self._router(scope, exchange.receive, exchange.send)
        except SignInRequired:
            await self._render_sign_in_page(Request(scope))(scope, exchange.receive, exchange.send)
        except Exception as error:
            if exchange.status:
                raise
            await _create_error_response(error)(scope, exchange.receive, exchange.send)
        endpoint = scope["route"].path_format if "route" in scope else "other"
        self._metrics.requests.labels(endpoint, exchange.status).inc()


class _Exchange:
    """The ASGI channels of one request."""

    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        self._has_unread_body = True
        self.status = 0

    async def receive(self) -> Message:
        message = await self._receive()
        self._has_unread_body = message.get("more_body", False)
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            message["headers"] = list((SECURITY_HEADERS | dict(message["headers"])).items())
        elif self.status >= 400 and self._has_unread_body:
            await self._send({**message, "more_body": True})
            await self._drain_body()
            message = {"type": "http.response.body"}
        await self._send(message)

    async def _drain_body(self) -> None:
        """Read the rest of the body: a client that is still sending would get a broken pipe instead of the error."""
        with suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_TIMEOUT_S):
                while self._has_unread_body:
                    await self.receive()


def _create_error_response(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, EmberwatchError):
        return JSONResponse({"error": str(error)}, 413 if isinstance(error, ImageTooLargeError) else 400)
    logger.error("A request failed.", exc_info=error)
    return JSONResponse({"error": "The service failed on this request. Its log has the reason."}, 500)
