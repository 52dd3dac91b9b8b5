"""Detection in an uploaded image, which is either a still or the frame of a camera."""

import itertools
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from pydantic import ConfigDict, Field
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route

from emberwatch.cameras.site import Site
from emberwatch.images import count_image_frames, decode_image, decode_image_frames, downscale_image, encode_jpeg
from emberwatch.runtime.detections import Detections
from emberwatch.runtime.detector import Detector, find_best_frame
from emberwatch.runtime.model_reloader import ModelReloader, describe_model
from emberwatch.service.executor import BoundedExecutor
from emberwatch.service.metrics import Metrics
from emberwatch.service.responses import create_jpeg_response
from emberwatch.service.uploads import BodyReader, Upload, parse_upload
from emberwatch.service.validation import RequestModel, Timestamp, parse_parameters

STILL_QUEUE_TIMEOUT_S = 2.0
CAMERA_QUEUE_TIMEOUT_S = 15.0
"""Frames queue for seconds while several alarms are verified, which is when none may be refused."""
PREVIEW_SIZE = 1600
MAX_ANIMATION_FRAMES = 300
BENTOML_DETECT_PATH = "/detect"

Result = TypeVar("Result")


class DetectOptions(RequestModel):
    """An unknown option is refused: with a misspelt `camera`, that camera would never raise an alarm."""

    model_config = ConfigDict(extra="forbid")

    camera: str | None = None
    conf: float | None = Field(None, ge=0, le=1)
    captured_at: Timestamp | None = None
    verify: bool = False
    tiles: bool = True


DEFAULT_OPTIONS = DetectOptions.model_validate({})


class PreviewOptions(RequestModel):
    frame: int = Field(0, ge=0, lt=MAX_ANIMATION_FRAMES)


class DetectionRoutes:
    """Stills have their own queue, so that a flood of them never gets a camera's frame refused."""

    def __init__(self, site: Site, model: ModelReloader, thread_count: int, metrics: Metrics) -> None:
        self._site, self._model, self._metrics = site, model, metrics
        self._still_executor = BoundedExecutor(thread_count, STILL_QUEUE_TIMEOUT_S)
        self._camera_executor = BoundedExecutor(thread_count, CAMERA_QUEUE_TIMEOUT_S)
        self._body_reader = BodyReader()

    @property
    def pending_count(self) -> int:
        return self._still_executor.pending_count + self._camera_executor.pending_count

    def close(self) -> None:
        self._still_executor.close()
        self._camera_executor.close()

    def list_routes(self) -> list[BaseRoute]:
        return [
            Route("/v1/detect", self.post_image, methods=["POST"]),
            Route("/v1/preview", self.post_preview, methods=["POST"]),
            Route(BENTOML_DETECT_PATH, self.post_image, methods=["POST"]),
            Route("/schema.json", JSONResponse(describe_bentoml_api()), methods=["GET"]),
        ]

    async def post_image(self, request: Request) -> Response:
        start_time = time.perf_counter()
        result = await self._process_upload(request, self._analyze_upload)
        self._metrics.duration.observe(time.perf_counter() - start_time)
        for detection in result["detections"]:
            self._metrics.detections.labels(detection["label"]).inc()
        return JSONResponse(result)

    async def post_preview(self, request: Request) -> Response:
        return create_jpeg_response(await self._process_upload(request, _render_preview))

    async def _process_upload(self, request: Request, process: Callable[[Upload], Result]) -> Result:
        with self._body_reader.track_body(request):
            body = await self._body_reader.read_body(request)
            upload = await parse_upload(request, body, has_json_fields=request.scope["path"] == BENTOML_DETECT_PATH)
            executor = self._camera_executor if "camera" in dict(upload.options) else self._still_executor
            return await executor.run_job(partial(process, upload))

    def _analyze_upload(self, upload: Upload) -> dict[str, Any]:
        """Return what `emberwatch detect --json` prints, with the model's identity."""
        options = parse_parameters(DetectOptions, upload.options) if upload.options else DEFAULT_OPTIONS
        detector = self._model.detector
        model = describe_model(detector)
        if options.camera is None:
            if options.captured_at:
                raise HTTPException(400, "`captured_at` applies to the frames of a camera. Add `camera`.")
            frame_index, detections = _detect_in_still(detector, upload.content, options)
            return {"source": upload.filename or "upload", "frame": frame_index, **detections.to_dict(), "model": model}
        if options.verify:
            raise HTTPException(400, "`verify` applies to stills. A camera's alarms are always verified.")
        captured_at = options.captured_at.timestamp() if options.captured_at else None
        detections, events = self._site.observe_posted_frame(
            options.camera, detector, upload.content, captured_at, options.conf
        )
        result = {"source": options.camera, "frame": 0, **detections.to_dict(), "model": model}
        return result | {"camera": options.camera, "events": events}


def describe_bentoml_api() -> dict[str, Any]:
    """Return the schema from which BentoML's clients build their `detect` method.

    The route is not a `bentoml.api`, because BentoML downloads a file input that is given as a URL.
    """
    properties = {"image": {"type": "file"}} | DetectOptions.model_json_schema()["properties"]
    route = {
        "name": "detect",
        "route": BENTOML_DETECT_PATH,
        "doc": "Detect fire and smoke in an image.",
        "input": {"type": "object", "properties": properties, "required": ["image"]},
        "output": {"type": "object"},
    }
    return {"name": "emberwatch", "type": "service", "routes": [route]}


def _detect_in_still(detector: Detector, content: bytes, options: DetectOptions) -> tuple[int, Detections]:
    """Return the index and the detections of the frame with the highest score. Most images have one frame."""
    detect = partial(detector.detect, conf=options.conf, verify=options.verify)
    frame_count = count_image_frames(content)
    if frame_count == 1:
        return 0, detect(content, tiles=options.tiles)
    if frame_count > MAX_ANIMATION_FRAMES:
        message = f"The image has {frame_count} frames, over {MAX_ANIMATION_FRAMES}. Use `emberwatch detect`."
        raise HTTPException(413, message)
    return find_best_frame(detect, content)


def _render_preview(upload: Upload) -> bytes | None:
    """Return the image as the detector sees it, upright and in 8 bits, as a JPEG that any browser shows."""
    frame_index = parse_parameters(PreviewOptions, upload.options).frame
    if frame_index:
        image, _ = next(itertools.islice(decode_image_frames(upload.content), frame_index, None), (None, None))
    else:
        image = decode_image(upload.content, PREVIEW_SIZE)
    return encode_jpeg(downscale_image(image.pixels, PREVIEW_SIZE)) if image else None
