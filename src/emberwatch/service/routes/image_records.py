"""Frames that raised no alarm: candidates that the verifier rejected, and fires that an operator reports as missed."""

from functools import partial

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route

from emberwatch.events.store import EventStore
from emberwatch.events.types import RecordKind
from emberwatch.service.responses import create_jpeg_response, create_page_response
from emberwatch.service.routes.cameras import get_camera_name
from emberwatch.service.site_status import add_retraining_outcomes
from emberwatch.service.validation import PageQuery, parse_query


class ImageRecordRoutes:
    def __init__(self, store: EventStore) -> None:
        self._store = store

    def list_routes(self) -> list[BaseRoute]:
        return [
            Route("/v1/rejected", partial(self.list_records, "rejected")),
            Route("/v1/rejected/{record}/image", self.get_image),
            Route("/v1/missed", partial(self.list_records, "missed")),
            Route("/v1/missed", self.report_missed_fire, methods=["POST"]),
            Route("/v1/missed/{record}", self.withdraw_missed_fire, methods=["DELETE"]),
            Route("/v1/missed/{record}/image", self.get_image),
        ]

    def list_records(self, kind: RecordKind, request: Request) -> Response:
        query = parse_query(request, PageQuery)
        records = self._store.evidence.list_records(kind, query.limit + 1, query.camera, query.before)
        return create_page_response(kind, add_retraining_outcomes(self._store, records, "id"), query.limit)

    def get_image(self, request: Request) -> Response:
        return create_jpeg_response(self._store.evidence.get_record_image_path(request.path_params["record"]))

    def report_missed_fire(self, request: Request) -> Response:
        """Store the recent frame that `frame` names, by default the camera's last."""
        camera, frame_id = get_camera_name(request, self._store), request.query_params.get("frame")
        if frame_id:
            jpeg = self._store.recent_frames.read_frame(camera, frame_id)
        else:
            jpeg = self._store.cameras.get_last_frame(camera)
        if jpeg is None:
            raise HTTPException(404, "That frame is no longer stored. Choose a more recent one.")
        return JSONResponse(self._store.evidence.add_missed_fire(camera, jpeg))

    def withdraw_missed_fire(self, request: Request) -> Response:
        self._store.evidence.delete_record(request.path_params["record"])
        return JSONResponse({"id": request.path_params["record"], "withdrawn": True})
