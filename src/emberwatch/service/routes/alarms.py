"""Alarms: their records, their evidence and the operator's actions."""

from functools import partial
from typing import Any, Literal

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import BaseRoute, Route

from emberwatch.cameras.site import Site
from emberwatch.events.snapshots import get_frame_offset_s
from emberwatch.events.types import AlarmAction, AlarmRecord
from emberwatch.service.responses import create_jpeg_response, create_page_response
from emberwatch.service.site_status import add_retraining_outcomes
from emberwatch.service.validation import PageQuery, Timestamp, parse_query

ACTIONS: tuple[AlarmAction, ...] = ("acknowledge", "confirm", "false", "end")


class AlarmQuery(PageQuery):
    verdict: Literal["real", "false", "none"] | None = None
    since: Timestamp | None = None
    until: Timestamp | None = None


class AlarmRoutes:
    def __init__(self, site: Site) -> None:
        self._store = site.store

    def list_routes(self) -> list[BaseRoute]:
        routes: list[BaseRoute] = [
            Route("/v1/alarms", self.list_alarms),
            Route("/v1/alarms/{alarm}", self.get_alarm),
            Route("/v1/alarms/{alarm}/snapshot", self.get_snapshot),
            Route("/v1/alarms/{alarm}/main-stream", self.get_main_stream_image),
            Route("/v1/alarms/{alarm}/clip", self.get_clip),
            Route("/v1/alarms/{alarm}/frames/{index:int}", self.get_frame),
        ]
        for action in ACTIONS:
            handler = partial(self.apply_action, action)
            routes.append(Route(f"/v1/alarms/{{alarm}}/{action}", handler, methods=["POST", "DELETE"]))
        return routes

    def list_alarms(self, request: Request) -> Response:
        """Without a filter or a cursor, older alarms that are still open follow the newest `limit`."""
        query = parse_query(request, AlarmQuery)
        filters = query.model_dump(exclude={"limit"}, exclude_none=True)
        alarms = add_retraining_outcomes(self._store, self._store.alarms.list_alarms(query.limit + 1, **filters))
        older_open_alarms = [] if filters else [alarm for alarm in alarms[query.limit :] if not alarm["ended_at"]]
        return create_page_response("alarms", alarms, query.limit, "alarm", older_open_alarms)

    def get_alarm(self, request: Request) -> Response:
        return JSONResponse(self._describe_alarm(self._find_alarm(request)))

    def get_snapshot(self, request: Request) -> Response:
        return create_jpeg_response(self._store.evidence.read_snapshot(self._find_alarm(request)["alarm"]))

    def get_main_stream_image(self, request: Request) -> Response:
        return create_jpeg_response(self._store.evidence.get_main_stream_path(self._find_alarm(request)["alarm"]))

    def get_clip(self, request: Request) -> Response:
        path = self._store.evidence.get_clip_path(self._find_alarm(request)["alarm"])
        if path is None:
            raise HTTPException(404, "This alarm has no clip. A clip is saved some seconds after its alarm starts.")
        return FileResponse(path, media_type="video/mp4")

    def get_frame(self, request: Request) -> Response:
        paths = self._store.evidence.list_alarm_frames(self._find_alarm(request)["alarm"])
        index = request.path_params["index"]
        return create_jpeg_response(paths[index] if index < len(paths) else None)

    def apply_action(self, action: AlarmAction, request: Request) -> Response:
        """POST applies `action`, and DELETE undoes it. `queued` counts the frames that a new verdict labels."""
        previous = self._find_alarm(request)
        alarm = self._store.alarms.apply_action(previous["alarm"], action, undo=request.method == "DELETE")
        row = self._describe_alarm(alarm)
        has_new_verdict = alarm["verdict"] not in (None, previous["verdict"])
        return JSONResponse(row | {"queued": row["frames"] if has_new_verdict else 0})

    def _describe_alarm(self, alarm: AlarmRecord) -> dict[str, Any]:
        offsets_s = [get_frame_offset_s(path) for path in self._store.evidence.list_alarm_frames(alarm["alarm"])]
        (row,) = add_retraining_outcomes(self._store, [alarm])
        has_main_stream = self._store.evidence.get_main_stream_path(alarm["alarm"]) is not None
        return row | {"frames": len(offsets_s), "frame_offsets_s": offsets_s, "has_main_stream": has_main_stream}

    def _find_alarm(self, request: Request) -> AlarmRecord:
        alarm = self._store.alarms.get_alarm(request.path_params["alarm"])
        if alarm is None:
            raise HTTPException(404, "There is no such alarm. /v1/alarms lists them.")
        return alarm
