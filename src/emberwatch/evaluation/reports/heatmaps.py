"""Heat maps: where a network's backbone finds the evidence for its strongest boxes.

The method is LayerCAM (Jiang et al., 2021), a Grad-CAM that keeps the gradient of each location, which suits small
objects. A map shows where a model looked, not that it is right.
"""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.nn import functional

from emberwatch.boxes import FloatArray
from emberwatch.evaluation.reports.image_grids import TILE_SIZE, render_captioned_grid
from emberwatch.images import ImageArray, compute_resized_size, decode_image, downscale_image, letterbox_image
from emberwatch.models.network import DetectionNetwork

MIN_RELATIVE_SCORE = 0.5
"""The minimum score of a prior that contributes, as a fraction of the best score."""


def compute_heatmap(network: DetectionNetwork, pixels: ImageArray) -> tuple[FloatArray, float]:
    """Return a map normalized to 0 to 1 in the shape of `pixels`, and the best score, which gives its scale."""
    height, width, _ = pixels.shape
    resized_size = compute_resized_size(width, height, network.size)
    padded_image = letterbox_image(pixels, resized_size, network.variant.multiple)
    outputs = network.eval().compute_outputs(torch.from_numpy(padded_image[None]))
    scores = outputs.compute_scores()
    gradients = torch.autograd.grad(scores[scores >= MIN_RELATIVE_SCORE * scores.max()].sum(), outputs.maps)
    heat = torch.zeros(padded_image.shape[:2])
    for features, gradient in zip(outputs.maps, gradients, strict=True):
        evidence = (features.detach() * gradient.relu()).sum(1, keepdim=True).relu()
        heat += functional.interpolate(evidence, padded_image.shape[:2], mode="bilinear")[0, 0]
    heatmap = cv2.resize(heat[: resized_size[1], : resized_size[0]].numpy(), (width, height))
    return np.asarray(heatmap / max(heatmap.max(), 1e-30), np.float32), scores.max().item()


def render_heatmap_grid(networks: Sequence[DetectionNetwork], images: Sequence[Path]) -> ImageArray:
    """Render a row for each image: the image, then its heat map for each network."""
    tiles = []
    for image in images:
        pixels = decode_image(image, max(network.size for network in networks)).pixels
        tiles.append((image.name, downscale_image(pixels, TILE_SIZE)))
        for network in networks:
            heat, score = compute_heatmap(network, pixels)
            colors = cv2.applyColorMap((heat * 255).astype(np.uint8), cv2.COLORMAP_TURBO)[..., ::-1]
            tiles.append(
                (
                    f"{network.variant.name}: best score {score:.2f}",
                    downscale_image(np.asarray(pixels // 2 + colors // 2, np.uint8), TILE_SIZE),
                )
            )
    return render_captioned_grid(tiles, 1 + len(networks))
