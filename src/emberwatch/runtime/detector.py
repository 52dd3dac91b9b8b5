"""`Detector`: an image in, boxes out."""

import os
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import TypeGuard

import numpy as np
from PIL import Image

from emberwatch import CLASSES
from emberwatch.boxes import FloatArray, clip_boxes
from emberwatch.errors import EmberwatchError, ImageError
from emberwatch.images import (
    Channels,
    DecodedImage,
    ImageArray,
    ImageSource,
    compute_resized_size,
    count_image_frames,
    decode_image,
    decode_image_frames,
    letterbox_image,
)
from emberwatch.media.frames import Frame
from emberwatch.paths import get_default_model_path
from emberwatch.runtime.detections import Detections
from emberwatch.runtime.engines import ENGINES, Engine, EngineName, OpenVinoEngine, select_engine
from emberwatch.runtime.model_info import INPUT_SIZES, ModelInfo
from emberwatch.runtime.postprocessing import make_priors, postprocess_outputs
from emberwatch.runtime.tiling import add_tile_detections, needs_tiles
from emberwatch.runtime.verifier import Verifier, VerifierHead
from emberwatch.utils.files import hash_bytes

DetectorInput = ImageSource | DecodedImage | ImageArray | Frame


class BaseDetector:
    """The path from an image to boxes, around any engine."""

    def __init__(self, engine: Engine, size: int | None = None, threads: int | None = None) -> None:
        self._engine, self._threads, self.info = engine, threads, ModelInfo.from_json(engine.metadata)
        self.size = size or self.info.size
        self._grids: dict[tuple[int, int], tuple[FloatArray, FloatArray]] = {}

    @cached_property
    def verifier(self) -> Verifier | None:
        """The verifier that was trained for this model. A model without one is never overruled."""
        return Verifier(VerifierHead.from_dict(self.info.verifier), self._threads) if self.info.verifier else None

    def detect(
        self,
        image: DetectorInput,
        channels: Channels | None = None,
        conf: float | None = None,
        *,
        verify: bool = False,
        tiles: bool = False,
        size: int | None = None,
    ) -> Detections:
        """Detect in a path, encoded bytes, a PIL image, or an array whose channel order is `channels`.

        `conf` replaces the model's calibrated thresholds, and `size` the detector's size. With `verify`, boxes that the
        model's verifier rejects are dropped. With `tiles`, a large image is also searched for small fires.
        An animation gives the detections of its frame with the highest score.
        """
        if conf is not None and not 0 <= conf <= 1:
            raise EmberwatchError(f"conf must be 0 to 1, got {conf}.")
        size = size or self.size
        if _is_animation(image):
            detect_frame = partial(self.detect, conf=conf, verify=verify, tiles=tiles, size=size)
            return find_best_frame(detect_frame, image)[1]
        if isinstance(image, np.ndarray):
            _validate_array(image, channels)
            decoded = DecodedImage(image, image.shape[1], image.shape[0])
        else:
            decoded, channels = _decode_input(image, size), "rgb"
        detections = self._detect_decoded(decoded, channels or "rgb", conf, size)
        is_tiled = tiles and needs_tiles(decoded.width, decoded.height, size)
        if not is_tiled and not (verify and len(detections)):
            return detections
        if not isinstance(image, np.ndarray) and decoded.pixels.shape[1] < decoded.width:
            decoded = _decode_input(image, None)
        rgb = decoded.pixels if channels == "rgb" else decoded.pixels[..., ::-1]
        if is_tiled:
            detections = add_tile_detections(
                partial(self.detect, channels="rgb", conf=conf, size=size), rgb, detections, size
            )
        return self.verifier.filter_detections(rgb, detections) if verify and self.verifier else detections

    def _detect_decoded(self, image: DecodedImage, channels: Channels, conf: float | None, size: int) -> Detections:
        resized_size = compute_resized_size(image.width, image.height, size)
        padded_image = letterbox_image(image.pixels, resized_size, self.info.multiple, channels)
        all_scores, offsets, features = self._engine.run(padded_image)
        priors, calibrated_thresholds = self._get_grid(*padded_image.shape[:2])
        thresholds = calibrated_thresholds if conf is None else np.array(conf, np.float32)
        boxes, scores, labels = postprocess_outputs(all_scores[0], offsets[0], priors, thresholds)
        if len(boxes):
            scale = np.array([image.width / resized_size[0], image.height / resized_size[1]] * 2, np.float32)
            boxes = clip_boxes(boxes * scale, image.width, image.height)
            has_extent = boxes[:, 2:] > boxes[:, :2]
            if np.count_nonzero(has_extent) < has_extent.size:  # a box lay in the padding
                keep_mask = has_extent.all(axis=1)
                boxes, scores, labels = boxes[keep_mask], scores[keep_mask], labels[keep_mask]
        return Detections(boxes, scores, labels, image.width, image.height, features[0])

    def _get_grid(self, height: int, width: int) -> tuple[FloatArray, FloatArray]:
        """Return the priors of a padded image, and the calibrated thresholds at each."""
        if (height, width) not in self._grids:
            priors = make_priors(height, width, self.info.strides, self.info.anchors)
            thresholds = np.array([self.info.thresholds[name] for name in CLASSES], np.float32)
            self._grids[height, width] = priors, np.tile(thresholds, (len(priors), 1))
        return self._grids[height, width]


class Detector(BaseDetector):
    """Finds fire and smoke. One detector may serve several threads at once.

    `model` is an ONNX file made by Emberwatch: by default the workspace's champion, else the shipped model.
    `size` is the longer side that the network sees, by default the model's own. `threads` is the number of cores
    that one call uses, by default all. `engine` overrides the choice between OpenVINO and ONNX Runtime.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        size: int | None = None,
        threads: int | None = None,
        engine: EngineName | None = None,
    ) -> None:
        if size is not None and size not in INPUT_SIZES:
            raise EmberwatchError(f"size must be {INPUT_SIZES[0]} to {INPUT_SIZES[-1]} pixels, got {size}.")
        if threads is not None and threads < 1:
            raise EmberwatchError(f"threads must be at least 1, got {threads}.")
        self.path, self.engine = Path(model or get_default_model_path()), select_engine(engine)
        try:
            content = self.path.read_bytes()
            super().__init__(ENGINES[self.engine](content, threads), size, threads)
        except (OSError, EmberwatchError) as error:
            reason = str(getattr(error, "strerror", error)).rstrip(".")
            raise EmberwatchError(f"The model {self.path} cannot be used: {reason}.") from error
        except Exception as error:  # the engines' exceptions share no narrower base
            raise EmberwatchError(f"{self.path} is not a complete ONNX model made by `emberwatch run`.") from error
        self.version = hash_bytes(content)

    def prepare_to_replace(self, previous: "Detector") -> None:
        """Compile for the inputs and the concurrency that `previous` is serving."""
        engines = self._engine, previous._engine
        if isinstance(engines[0], OpenVinoEngine) and isinstance(engines[1], OpenVinoEngine):
            engines[0].prepare_like(engines[1])


def find_best_frame(detect: Callable[[DecodedImage], Detections], animation: ImageSource) -> tuple[int, Detections]:
    """Return the index and the detections of the frame with the highest score."""
    results = enumerate(detect(frame) for frame, _ in decode_image_frames(animation))
    return max(results, key=lambda result: result[1].scores.max(initial=0))


def _is_animation(image: DetectorInput) -> TypeGuard[ImageSource]:
    return isinstance(image, str | bytes | os.PathLike) and count_image_frames(image) > 1


def _decode_input(image: ImageSource | DecodedImage | Frame, at_least: int | None) -> DecodedImage:
    """Decode `image` with a longer side of `at_least` pixels or more. None stands for its full size."""
    if isinstance(image, DecodedImage):
        return image
    if isinstance(image, str | bytes | os.PathLike | Image.Image):
        return decode_image(image, at_least)
    if at_least:
        return image.decode_resized()
    pixels = image.decode_full_size()
    return DecodedImage(pixels, pixels.shape[1], pixels.shape[0])


def _validate_array(image: np.ndarray, channels: str | None) -> None:
    if channels not in ("rgb", "bgr"):
        raise ImageError('An array must name its order: pass channels="bgr" (OpenCV) or channels="rgb".')
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
        raise ImageError(f"An array must be uint8 of shape (height, width, 3), not {image.dtype} of {image.shape}.")
