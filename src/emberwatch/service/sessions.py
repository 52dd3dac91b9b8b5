"""Session cookies. Each is signed with the token, so it survives a restart and ends when the token changes."""

import hmac
import time

from starlette.requests import Request
from starlette.responses import Response

SESSION_LIFETIME_S = 30 * 86400
RENEWAL_AGE_S = 86400


def get_session_cookie(request: Request) -> str:
    return request.cookies.get(_get_cookie_name(request), "")


def is_valid_session(request: Request, token: str) -> bool:
    expiry, _, signature = get_session_cookie(request).partition(".")
    return hmac.compare_digest(signature.encode(), _sign_expiry(expiry, token).encode()) and time.time() < int(expiry)


def set_session_cookie(request: Request, response: Response, token: str) -> None:
    """Start a session. `SameSite=Lax` lets a link in a notification open the console signed in."""
    expiry = str(int(time.time()) + SESSION_LIFETIME_S)
    response.set_cookie(
        _get_cookie_name(request),
        f"{expiry}.{_sign_expiry(expiry, token)}",
        max_age=SESSION_LIFETIME_S,
        httponly=True,
        samesite="lax",
        secure=request.url.scheme == "https",
    )


def renew_session_cookie(request: Request, response: Response, token: str) -> None:
    """Extend a valid session once it is `RENEWAL_AGE_S` old, so that a console that stays open is never signed out."""
    if is_valid_session(request, token):
        expiry = int(get_session_cookie(request).partition(".")[0])
        if expiry - time.time() < SESSION_LIFETIME_S - RENEWAL_AGE_S:
            set_session_cookie(request, response, token)


def delete_session_cookie(request: Request, response: Response) -> None:
    response.delete_cookie(_get_cookie_name(request))


def _get_cookie_name(request: Request) -> str:
    """Include the port, since browsers share cookies between the services of one host."""
    return f"emberwatch_session_{request.url.port or 0}"


def _sign_expiry(expiry: str, token: str) -> str:
    return hmac.new(token.encode(), f"emberwatch session until {expiry}".encode(), "sha256").hexdigest()
