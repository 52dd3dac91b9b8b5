"""Access control: the token, a session cookie or, if no token is set, any program on this machine."""

import base64
import hmac
import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

import psutil
from starlette.exceptions import HTTPException
from starlette.requests import Request

from emberwatch.service.sessions import get_session_cookie, is_valid_session
from emberwatch.service.settings import TOKEN_ENV

SESSION_PATH = "/v1/session"
PAGE_PATH = "/page"
TOKEN_REQUIRED = (
    f"The service needs a token on any address but loopback. Set {TOKEN_ENV} to a long random string, such as "
    "`openssl rand -hex 24` prints, and start it again."
)


class SignInRequired(HTTPException):
    """A browser navigated here without valid credentials. The response is the sign-in page."""

    def __init__(self) -> None:
        super().__init__(401, headers={"WWW-Authenticate": "Bearer"})


@lru_cache
def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def is_listening_beyond_loopback() -> bool:
    """Inspect this process's sockets: BentoML passes its worker a listening socket, but not its address."""
    connections = psutil.Process().net_connections("tcp")
    listeners = [connection for connection in connections if connection.status == psutil.CONN_LISTEN]
    return not all(is_loopback(listener.laddr.ip) for listener in listeners)


def check_access(request: Request, token: str | None, is_exposed: bool) -> None:
    """Raise `HTTPException` if `request` is not allowed. `is_exposed`: the service listens beyond loopback."""
    if _is_cross_site(request):
        raise HTTPException(403, "A page of another site may not use this service. Call it from a program.")
    if token:
        _check_credentials(request, token)
    elif is_exposed or not (request.client and is_loopback(request.client.host)):  # a proxy forwards its client's
        raise HTTPException(401, TOKEN_REQUIRED, {"WWW-Authenticate": "Bearer"})
    elif not _is_loopback_authority(request.headers.get("host", "localhost")):  # DNS rebinding
        raise HTTPException(403, f"The Host header must be localhost or a loopback address. {TOKEN_REQUIRED}")


@lru_cache
def _is_loopback_authority(authority: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{authority}").hostname)
    except ValueError:
        return False


def _check_credentials(request: Request, token: str) -> None:
    if hmac.compare_digest(_get_presented_token(request), token.encode()) or is_valid_session(request, token):
        return
    path = request.scope["path"]
    if path == SESSION_PATH or path.startswith(f"{PAGE_PATH}/"):  # what the sign-in page needs
        return
    accepted_types = request.headers.get("accept", "") if request.method == "GET" else ""
    if path == "/" and accepted_types.startswith("text/html"):
        raise SignInRequired
    # Cameras send basic credentials only after a challenge. In the console, that challenge would open a password box.
    is_console = "x-requested-with" in request.headers or accepted_types.startswith("image/")
    challenge = "Bearer" if is_console or get_session_cookie(request) else 'Basic realm="Emberwatch", charset="UTF-8"'
    message = "The token is missing or wrong. Sign in, or send it as a bearer token or as the basic password."
    raise HTTPException(401, message, {"WWW-Authenticate": challenge})


def _is_cross_site(request: Request) -> bool:
    """Return True if a browser sent `request` for a page of another origin. Following a link here is allowed."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        is_navigation = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
        return site not in ("same-origin", "none") and not is_navigation
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


def _get_presented_token(request: Request) -> bytes:
    """Return the bearer token, or the password of basic authentication."""
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        try:
            return base64.b64decode(value).partition(b":")[2]
        except ValueError:
            return b""
    return value.strip().encode("latin-1") if scheme.lower() == "bearer" else b""
