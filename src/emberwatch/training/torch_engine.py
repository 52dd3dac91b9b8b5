"""Detections from a torch network, through the same code path as a model file."""

import copy
from collections.abc import Sequence

import torch

from emberwatch.boxes import FloatArray
from emberwatch.evaluation.inference import detect_samples
from emberwatch.images import ImageArray
from emberwatch.models.network import DetectionNetwork
from emberwatch.runtime.detections import Detections
from emberwatch.runtime.detector import BaseDetector
from emberwatch.sample import Sample


class TorchEngine:
    def __init__(self, network: DetectionNetwork) -> None:
        self.network, self.metadata = network.eval(), network.get_model_info().to_json()

    @torch.no_grad()
    def run(self, padded_image: ImageArray) -> Sequence[FloatArray]:
        images = torch.from_numpy(padded_image[None]).to(next(self.network.parameters()).device)
        return [output.cpu().numpy() for output in self.network(images)]


def predict_samples(network: DetectionNetwork, samples: Sequence[Sample], size: int | None = None) -> list[Detections]:
    """Detect with a fused copy of `network`, which gives the same results faster."""
    fused = copy.deepcopy(network).fuse().to(memory_format=torch.channels_last)
    return detect_samples(BaseDetector(TorchEngine(fused), size), samples)
