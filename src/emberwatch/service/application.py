"""The ASGI application: a running site, its model and all routes."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import cv2
from starlette.exceptions import HTTPException
from starlette.routing import Router
from starlette.types import Receive, Scope, Send

from emberwatch.cameras.location import SiteLocation, locate_site
from emberwatch.cameras.site import Site
from emberwatch.errors import EmberwatchError
from emberwatch.events.messages import describe_event
from emberwatch.paths import CAMERAS_FILE
from emberwatch.runtime.model_reloader import ModelReloader
from emberwatch.service.metrics import Metrics
from emberwatch.service.middleware import RequestMiddleware
from emberwatch.service.routes.alarms import AlarmRoutes
from emberwatch.service.routes.cameras import CameraRoutes
from emberwatch.service.routes.detection import DetectionRoutes
from emberwatch.service.routes.image_records import ImageRecordRoutes
from emberwatch.service.routes.page import PageRoutes
from emberwatch.service.routes.site import SiteRoutes
from emberwatch.service.settings import BUNDLED_MODEL, ServiceSettings
from emberwatch.service.site_status import read_site_status
from emberwatch.utils.processes import get_worker_count

logger = logging.getLogger(__name__)


class Application:
    """Watches the cameras from construction until `close`.

    `serving_directory` holds the page, the OpenAPI file and, in a Bento, the model. `console_url` is the default base
    of the links in notifications.
    """

    def __init__(self, serving_directory: Path, settings: ServiceSettings, console_url: str | None = None) -> None:
        cv2.setNumThreads(1)  # requests and cameras already run in parallel
        if settings.cameras and not settings.cameras.exists():
            raise EmberwatchError(f"The cameras file {settings.cameras} does not exist.")
        self.location = _locate_service(serving_directory, settings)
        thread_count = get_worker_count(settings.threads)
        with ExitStack() as resources:
            self.model = ModelReloader(self._select_model_locator(serving_directory, settings), settings.size)
            resources.callback(self.model.close)
            self.site = Site(
                self.location.cameras_file,
                self.location.state_directory,
                lambda: self.model.detector,
                thread_count,
                serving=True,
                webhook=settings.webhook,
                mqtt=settings.mqtt,
                console_url=console_url,
                get_model_error=lambda: self.model.error,
                on_event=lambda event: logger.info("%s", describe_event(event)),
            )
            resources.callback(self.site.close, reason="the service was shut down")
            self._metrics = Metrics()
            self._detection = DetectionRoutes(self.site, self.model, thread_count, self._metrics)
            resources.callback(self._detection.close)
            self._middleware = self._create_middleware(serving_directory, settings.token)
            self.site.start()
            self._resources = resources.pop_all()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._middleware(scope, receive, send)

    def close(self) -> None:
        self._resources.close()

    def _select_model_locator(self, serving_directory: Path, settings: ServiceSettings) -> Callable[[], Path]:
        bundled_model = serving_directory / BUNDLED_MODEL
        fixed_path = settings.model or (bundled_model if bundled_model.exists() else None)
        return lambda: fixed_path or self.location.get_model_path()

    def _create_middleware(self, serving_directory: Path, token: str | None) -> RequestMiddleware:
        page = PageRoutes(serving_directory, token)
        routes = [
            *self._detection.list_routes(),
            *SiteRoutes(self.site, self.model, token, self._render_metrics).list_routes(),
            *CameraRoutes(self.site).list_routes(),
            *AlarmRoutes(self.site).list_routes(),
            *ImageRecordRoutes(self.site.store).list_routes(),
            *page.list_routes(),
        ]
        router = Router(routes, redirect_slashes=False, default=_raise_not_found)
        return RequestMiddleware(router, token, self._metrics, page.render_sign_in_page)

    def _render_metrics(self) -> bytes:
        status = read_site_status(self.site, self.model)
        return self._metrics.render_text(status, self.site.store.count_events(), self._detection.pending_count)


def _locate_service(serving_directory: Path, settings: ServiceSettings) -> SiteLocation:
    """A Bento's default cameras file is in its state directory: masks saved in its image would be lost with it."""
    location = locate_site(settings.cameras, settings.state)
    if settings.cameras is None and (serving_directory / BUNDLED_MODEL).exists():
        return replace(location, cameras_file=location.state_directory / CAMERAS_FILE)
    return location


async def _raise_not_found(scope: Scope, receive: Receive, send: Send) -> None:
    raise HTTPException(404, "There is no such path. /openapi.json lists them.")
