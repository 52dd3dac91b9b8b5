"""The BentoML service around `Application`. `serving/service.py` declares it."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import bentoml
from bentoml._internal.utils.analytics.usage_stats import do_not_track
from starlette.types import ASGIApp, Receive, Scope, Send

from emberwatch.service.settings import load_service_settings
from emberwatch.utils.ports import LOOPBACK_HOST

if TYPE_CHECKING:
    from emberwatch.service.application import Application

# `bentoml serve` caches its decision on usage reports before it imports Emberwatch, which opts out.
do_not_track.cache_clear()


class DirectService(bentoml.Service):
    """Leaves start-up and shutdown to BentoML, and passes every request directly to the application.

    No path then bypasses the access check, BentoML's Swagger page with its third-party scripts is unreachable, and a
    request skips middleware that costs as much as the application's own handling.
    """

    def to_asgi(self, is_main: bool = True) -> ASGIApp:
        bentoml_app = super().to_asgi(is_main)

        async def dispatch_request(scope: Scope, receive: Receive, send: Send) -> None:
            app = bentoml_app if scope["type"] == "lifespan" else bentoml.get_current_service().application
            await app(scope, receive, send)

        return dispatch_request


SERVICE_OPTIONS: dict[str, Any] = {
    "name": "emberwatch",
    "service_class": DirectService,
    "workers": 1,  # a camera's alarms are in the memory of one process, whose threads use all cores
    "http": {"host": "0.0.0.0" if os.environ.get("BENTOML_CONTAINERIZED") else LOOPBACK_HOST},
    "metrics": {"enabled": False},
}


class ApplicationHost:
    """The base of the service's class."""

    serving_directory: ClassVar[Path]
    application: "Application | None" = None
    """`emberwatch serve` sets this on the class, so that a start-up error is a message instead of a traceback."""

    def __init__(self) -> None:
        if self.application is None:
            from emberwatch.service.application import Application  # BentoML's supervisor needs no inference engine

            logging.getLogger("emberwatch").setLevel(logging.INFO)
            self.application = Application(self.serving_directory, load_service_settings())

    @bentoml.on_shutdown
    def close(self) -> None:
        if self.application:
            self.application.close()
