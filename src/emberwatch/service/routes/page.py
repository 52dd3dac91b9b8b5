"""The console's files, sign-in and sign-out, and the API's description."""

import hmac
from pathlib import Path

import yaml
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from emberwatch.service.auth import PAGE_PATH, SESSION_PATH
from emberwatch.service.sessions import delete_session_cookie, get_session_cookie, set_session_cookie
from emberwatch.service.validation import RequestModel, parse_json_body

MESSAGE_PLACEHOLDER = "<!-- message -->"


class SignInBody(RequestModel):
    token: str


class PageRoutes:
    def __init__(self, serving_directory: Path, token: str | None) -> None:
        self._serving_directory, self._token = serving_directory, token
        self._page_directory = serving_directory / "page"

    def list_routes(self) -> list[BaseRoute]:
        return [
            Route("/", self.get_console),
            Mount(PAGE_PATH, StaticFiles(directory=self._page_directory, check_dir=False)),
            Route(SESSION_PATH, self.update_session, methods=["POST", "DELETE"]),
            Route("/openapi.json", self.get_openapi),
            Route("/docs.json", self.get_openapi),  # BentoML's name for it
        ]

    def get_console(self, request: Request) -> Response:
        return HTMLResponse((self._page_directory / "index.html").read_bytes())

    def render_sign_in_page(self, request: Request) -> Response:
        """Respond with 401 at the requested URL, so that a link to an alarm still opens it after sign-in."""
        html = (self._page_directory / "sign-in.html").read_text("utf-8")
        if get_session_cookie(request):
            html = html.replace(
                MESSAGE_PLACEHOLDER, "The token has changed, or the session has expired. Sign in again."
            )
        return HTMLResponse(html, 401, {"WWW-Authenticate": "Bearer"})

    async def update_session(self, request: Request) -> Response:
        response = JSONResponse({"signed_in": request.method == "POST"})
        if request.method == "DELETE":
            delete_session_cookie(request, response)
        elif self._token:
            body = await parse_json_body(request, SignInBody)
            if not hmac.compare_digest(body.token.strip().encode(), self._token.encode()):
                raise HTTPException(401, "That token is wrong. Check it and try again.", {"WWW-Authenticate": "Bearer"})
            set_session_cookie(request, response, self._token)
        return response

    def get_openapi(self, request: Request) -> Response:
        return JSONResponse(yaml.safe_load((self._serving_directory / "openapi.yaml").read_bytes()))
