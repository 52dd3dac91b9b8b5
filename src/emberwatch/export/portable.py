"""Export in the layout that YOLO consumers read, for use outside Emberwatch.

The input is float RGB in 0 to 1, (batch, 3, height, width). The output is (batch, 4 + classes, priors): the center and
size of each box in input pixels, then its class scores. The consumer applies thresholds and non-maximum suppression.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from emberwatch import CLASSES
from emberwatch.errors import EmberwatchError
from emberwatch.export.gptq import apply_gptq_rounding
from emberwatch.export.onnx_export import capture_graph, make_image_dimensions, optimize_graph
from emberwatch.export.quantization import quantize_graph
from emberwatch.images import ImageArray, decode_image, letterbox_image
from emberwatch.models.network import DetectionNetwork
from emberwatch.runtime.postprocessing import decode_boxes
from emberwatch.utils.files import write_atomically

OUTPUT_NAME = "output0"


@dataclass(frozen=True)
class PortableOptions:
    width: int
    height: int
    batch: int = 1
    dynamic_size: bool = False
    dynamic_batch: bool = False
    threshold_at: float | None = None
    """If set, scores are remapped so that each class's calibrated threshold becomes this value."""


class _DecodingNetwork(nn.Module):
    score_exponents: Tensor

    def __init__(self, network: DetectionNetwork, score_exponents: Sequence[float] | None) -> None:
        super().__init__()
        self.network, self._info, self._is_remapped = network, network.get_model_info(), score_exponents is not None
        self.register_buffer("score_exponents", torch.tensor(score_exponents or [1.0] * len(CLASSES)))

    def forward(self, images: Tensor) -> Tensor:
        outputs = self.network.compute_normalized_outputs(images)
        centers, sizes = decode_boxes(outputs.offsets.tanh(), self._make_priors(images.shape[2], images.shape[3]))
        scores = outputs.compute_scores()
        return torch.cat([centers, sizes, scores**self.score_exponents if self._is_remapped else scores], 2).mT

    def _make_priors(self, height: int, width: int) -> Tensor:
        """Build `postprocessing.make_priors` in the graph, where the sides may be symbolic."""
        levels = []
        for stride, anchors in zip(self._info.strides, self._info.anchors, strict=True):
            shape = height // stride, width // stride, len(anchors), -1
            y, x = ((torch.arange(count) + 0.5) * stride for count in shape[:2])
            constants = torch.tensor([[*anchor, stride] for anchor in anchors])[None, None]
            columns = x[None, :, None, None], y[:, None, None, None], constants
            levels.append(torch.cat([column.expand(shape) for column in columns], 3).reshape(-1, 5))
        return torch.cat(levels)


def export_portable_model(
    network: DetectionNetwork,
    thresholds: dict[str, float],
    options: PortableOptions,
    output_path: Path,
    calibration_paths: Sequence[Path] = (),
) -> None:
    """Write `network` in float32, or with `calibration_paths` in INT8 with the zero points of 0 that TensorRT needs."""
    variant, network = network.variant, network.fuse()
    if options.width % variant.multiple or options.height % variant.multiple:
        raise EmberwatchError(
            f"Both sides must be a multiple of {variant.multiple}, got {options.width}x{options.height}."
        )
    if options.dynamic_batch and variant.block == "dynamic":
        raise EmberwatchError(f"{variant.name} has dynamic convolutions, which need a fixed batch size.")
    calibration_images = [_read_resized_image(path, options) for path in calibration_paths]
    if calibration_images:
        network = apply_gptq_rounding(network, calibration_images)
    exponents = None
    if options.threshold_at:
        exponents = [float(np.log(options.threshold_at) / np.log(thresholds[name])) for name in CLASSES]
        thresholds = dict.fromkeys(CLASSES, options.threshold_at)
    dynamic_axes = {0: torch.export.Dim("batch")} if options.dynamic_batch else {}
    if options.dynamic_size:
        dynamic_axes |= zip((2, 3), make_image_dimensions(variant.multiple), strict=True)
    batch = 2 if options.dynamic_batch else options.batch  # an example of 1 would fix the dimension
    example = torch.zeros(batch, 3, options.height, options.width)
    model = optimize_graph(capture_graph(_DecodingNetwork(network, exponents), example, (OUTPUT_NAME,), dynamic_axes))
    if calibration_images:
        inputs = (np.stack([image.transpose(2, 0, 1) / np.float32(255)] * batch) for image in calibration_images)
        model = quantize_graph(model, inputs, is_symmetric=True)
    onnx.helper.set_model_props(model, {"names": str(dict(enumerate(CLASSES))), "thresholds": json.dumps(thresholds)})
    write_atomically(output_path, model.SerializeToString())


def _read_resized_image(path: Path, options: PortableOptions) -> ImageArray:
    size = options.width, options.height
    return letterbox_image(decode_image(path, max(size)).pixels, size, 1)
