"""Protection of the local Prefect server, which has no authentication, from web pages in the user's browser."""

import re
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

LOOPBACK_HOST_PATTERN = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")  # any port, for an SSH tunnel


@dataclass(frozen=True)
class SameOriginMiddleware:
    """Respond with 403 unless `Host` is a loopback name and `Origin`, if present, is that same host.

    CORS alone stops neither a form's POST, a WebSocket, nor a page whose DNS name is rebound to loopback.
    """

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or _is_same_origin(Headers(scope=scope)):
            await self.app(scope, receive, send)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
        else:
            await JSONResponse({"detail": "Foreign Host or Origin header."}, 403)(scope, receive, send)


def _is_same_origin(headers: Headers) -> bool:
    host = headers.get("host", "").lower()
    return bool(LOOPBACK_HOST_PATTERN.fullmatch(host)) and headers.get("origin") in (None, f"http://{host}")
