"""Cameras: their frames, snoozes, masks and zones, drift and removal.

A camera is named in the query, because its name may contain any character.
"""

from collections import Counter
from typing import Any

from pydantic import Field
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import BaseRoute, Route

from emberwatch.cameras.site import Site
from emberwatch.drift.report import render_camera_report
from emberwatch.drift.store import request_accept
from emberwatch.events.store import EventStore
from emberwatch.service.responses import create_jpeg_response
from emberwatch.service.site_status import list_camera_rows
from emberwatch.service.validation import RequestModel, parse_json_body, parse_query

REPORT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"


class SnoozeQuery(RequestModel):
    duration_s: float = Field(gt=0)


class Zone(RequestModel):
    name: str = Field(min_length=1)
    area: list[Any]


class RegionsBody(RequestModel):
    masks: list[dict[str, Any]]
    zones: list[Zone]


def get_camera_name(request: Request, store: EventStore) -> str:
    """Return the `camera` parameter, or raise 404 if there is no such camera."""
    name = request.query_params.get("camera", "")
    if store.cameras.get_camera(name) is None:
        raise HTTPException(404, f"There is no camera {name!r}. Add ?camera=NAME; /v1/cameras lists the names.")
    return name


class CameraRoutes:
    def __init__(self, site: Site) -> None:
        self._site, self._store = site, site.store

    def list_routes(self) -> list[BaseRoute]:
        return [
            Route("/v1/cameras", self.list_cameras),
            Route("/v1/cameras", self.remove_camera, methods=["DELETE"]),
            Route("/v1/cameras/frame", self.get_frame),
            Route("/v1/cameras/frames", self.list_recent_frames),
            Route("/v1/cameras/snooze", self.update_snooze, methods=["POST", "DELETE"]),
            Route("/v1/cameras/regions", self.get_regions),
            Route("/v1/cameras/regions", self.put_regions, methods=["PUT"]),
            Route("/v1/drift/report", self.get_drift_report),
            Route("/v1/drift/accept", self.accept_view, methods=["POST"]),
        ]

    def list_cameras(self, request: Request) -> Response:
        frame_count = len(self._site.manager.labelling_queue)
        return JSONResponse({"cameras": list_camera_rows(self._store), "frames_to_label": frame_count})

    def remove_camera(self, request: Request) -> Response:
        camera = get_camera_name(request, self._store)
        self._site.remove_camera(camera)
        return JSONResponse({"camera": camera, "removed": True})

    def get_frame(self, request: Request) -> Response:
        camera = get_camera_name(request, self._store)
        if frame_id := request.query_params.get("frame"):
            return create_jpeg_response(self._store.recent_frames.read_frame(camera, frame_id))
        return create_jpeg_response(self._store.cameras.get_last_frame(camera))

    def list_recent_frames(self, request: Request) -> Response:
        return JSONResponse({"frames": self._store.recent_frames.list_frames(get_camera_name(request, self._store))})

    def update_snooze(self, request: Request) -> Response:
        camera = get_camera_name(request, self._store)
        duration_s = parse_query(request, SnoozeQuery).duration_s if request.method == "POST" else 0
        self._store.cameras.snooze_camera(camera, duration_s)
        return JSONResponse({"camera": camera, "snoozed_until": self._store.cameras.get_snoozes().get(camera)})

    def get_regions(self, request: Request) -> Response:
        regions = self._site.get_regions(get_camera_name(request, self._store))
        zones = [{"name": name, "area": area} for name, area in regions["zones"].items()]
        return JSONResponse({"masks": regions["masks"], "zones": zones})

    async def put_regions(self, request: Request) -> Response:
        return await run_in_threadpool(self._save_regions, request, await parse_json_body(request, RegionsBody))

    def get_drift_report(self, request: Request) -> Response:
        cameras = [get_camera_name(request, self._store)] if "camera" in request.query_params else None
        html = render_camera_report(self._store.directory, cameras)
        return HTMLResponse(html, headers={"Content-Security-Policy": REPORT_POLICY})

    def accept_view(self, request: Request) -> Response:
        camera = get_camera_name(request, self._store)
        request_accept(self._store.directory, camera)
        return JSONResponse({"camera": camera, "accepted": True})

    def _save_regions(self, request: Request, body: RegionsBody) -> Response:
        for name, count in Counter(zone.name for zone in body.zones).items():
            if count > 1:
                raise HTTPException(400, f"{count} zones are named {name!r}. Give each its own name.")
        zones = {zone.name: zone.area for zone in body.zones}
        self._site.save_regions(get_camera_name(request, self._store), body.masks, zones)
        return self.get_regions(request)
