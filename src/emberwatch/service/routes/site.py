"""The site as a whole: status, events, receivers, the report, the model, metrics and probes."""

from collections.abc import Callable

from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import Field
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import BaseRoute, Route

from emberwatch.cameras.site import Site
from emberwatch.events.receivers import check_receivers
from emberwatch.events.site_report import build_site_report
from emberwatch.runtime.model_reloader import ModelReloader
from emberwatch.service.middleware import PROBE_PATHS
from emberwatch.service.responses import create_page_response
from emberwatch.service.sessions import get_session_cookie, renew_session_cookie
from emberwatch.service.site_status import read_site_status
from emberwatch.service.validation import PageQuery, RequestModel, parse_query


class ReportQuery(RequestModel):
    days: int = Field(30, ge=1, le=3660)


class SiteRoutes:
    def __init__(
        self, site: Site, model: ModelReloader, token: str | None, render_metrics: Callable[[], bytes]
    ) -> None:
        self._site, self._model, self._token, self._render_metrics = site, model, token, render_metrics

    def list_routes(self) -> list[BaseRoute]:
        return [
            Route("/v1/status", self.get_status),
            Route("/v1/events", self.list_events),
            Route("/v1/receivers", self.list_receivers),
            Route("/v1/receivers/test", self.test_receivers, methods=["POST"]),
            Route("/v1/report", self.get_report),
            Route("/v1/model", self.get_model),
            Route("/metrics", self.get_metrics),
            *(Route(path, self.get_health) for path in PROBE_PATHS),
        ]

    def get_status(self, request: Request) -> Response:
        status = read_site_status(self._site, self._model)
        response = JSONResponse({**status, "has_session": bool(self._token and get_session_cookie(request))})
        if self._token:
            renew_session_cookie(request, response, self._token)
        return response

    def list_events(self, request: Request) -> Response:
        query = parse_query(request, PageQuery)
        events = self._site.store.list_events(query.limit + 1, query.camera, query.before)
        return create_page_response("events", events, query.limit)

    def list_receivers(self, request: Request) -> Response:
        return JSONResponse({"receivers": self._site.store.list_receivers()})

    def test_receivers(self, request: Request) -> Response:
        return JSONResponse({"results": check_receivers(self._site.config)})

    def get_report(self, request: Request) -> Response:
        return JSONResponse(build_site_report(self._site.store, parse_query(request, ReportQuery).days))

    def get_model(self, request: Request) -> Response:
        return JSONResponse(self._model.to_dict())

    def get_metrics(self, request: Request) -> Response:
        return Response(self._render_metrics(), media_type=CONTENT_TYPE_LATEST)

    async def get_health(self, request: Request) -> Response:
        if self._site.is_analysis_stalled():
            raise HTTPException(503, "Frame analysis has stalled. Restart the service.")
        return PlainTextResponse("\n")
