"""Training data for a new verifier head: crops around a detector's own boxes, true and false, in augmented images."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import torch
from torch import Tensor

from emberwatch.boxes import FloatArray
from emberwatch.images import ImageArray
from emberwatch.models.dinov2 import CropEncoder
from emberwatch.models.network import DetectionNetwork
from emberwatch.runtime.verifier import CROP_SIZE, crop_box
from emberwatch.sample import Sample
from emberwatch.training.augmentation import sample_log_uniform
from emberwatch.training.batch import Batch, gather_cells
from emberwatch.training.dataset import BatchDataset
from emberwatch.training.devices import has_bf16, select_device
from emberwatch.training.distributed import DistributedContext
from emberwatch.training.losses import box_ops
from emberwatch.training.sampler import StepSampler
from emberwatch.training.settings import TrainSettings
from emberwatch.utils.processes import get_cpu_count

MIN_TRUE_IOU = 0.3
SCORE_TEMPERATURE = 0.7
"""Boxes are drawn in proportion to their score to this power, so that faint ones occur too."""
MIN_FALSE_SCORE = 0.05
"""A negative image whose boxes all score less gives no candidate: a verifier never sees one like it."""
COMPRESSION_PROBABILITY = 0.4


@torch.no_grad()
def collect_candidate_features(
    network: DetectionNetwork, samples: Sequence[Sample], settings: TrainSettings, image_count: int
) -> tuple[FloatArray, FloatArray]:
    """Return the features of one candidate in each of about `image_count` images, and 1 for a true candidate, else 0.

    An image with boxes gives a candidate that overlaps one of them. Other images give a false candidate.
    """
    device = select_device(settings.device)
    context, settings = DistributedContext(device), settings.model_copy(update={"mosaic": 0})
    sampler, dataset = (
        StepSampler(samples, settings, context),
        BatchDataset(samples, settings, network.variant.multiple, context),
    )
    network, encoder = network.to(device).eval(), CropEncoder(CROP_SIZE).to(device).eval()
    batches, features, targets = dataset.stream_batches(sampler.plan_steps(0)), [], []
    torch.manual_seed(settings.seed)
    with ThreadPoolExecutor(get_cpu_count()) as executor:
        for step in range(-(-image_count // settings.batch)):
            batch = next(batches)
            image_indices, boxes, is_true, top_scores = _draw_candidates(network, batch)
            sampler.record_scores(batch.negative_indices, top_scores)
            if not len(boxes):
                continue
            seeds = step * settings.batch + np.arange(len(boxes))
            crops = executor.map(_crop_candidate, batch.images[image_indices].cpu().numpy(), boxes.cpu().numpy(), seeds)
            inputs = [torch.from_numpy(np.stack(arrays)).to(device) for arrays in zip(*crops, strict=True)]
            with torch.autocast(device.type, torch.bfloat16, has_bf16(device)):
                features.append(encoder(*inputs).half().cpu().numpy())
            targets.append(is_true.float().cpu().numpy())
    return np.concatenate(features), np.concatenate(targets)


def _draw_candidates(network: DetectionNetwork, batch: Batch) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the indices of the images that have a candidate, its box, whether it is true, and each top score."""
    outputs = network.compute_outputs(batch.images)
    priors = torch.from_numpy(network.make_priors(*batch.images.shape[1:3])).to(batch.images.device)
    scores, boxes = outputs.compute_scores().amax(2), box_ops.decode_xyxy(outputs.offsets, priors)
    target_iou = box_ops.compute_paired_iou(boxes[batch.batch_indices], batch.boxes[:, None])
    best_iou = torch.zeros_like(scores).scatter_reduce_(
        0, batch.batch_indices[:, None].expand_as(target_iou), target_iou, "amax"
    )
    is_true_image = (best_iou >= MIN_TRUE_IOU).any(1)
    is_negative_image = ~gather_cells(batch.positive_cells, priors).any(1) & (scores.amax(1) >= MIN_FALSE_SCORE)
    weights = torch.where(is_true_image[:, None], scores**SCORE_TEMPERATURE * (best_iou >= MIN_TRUE_IOU), scores**2)
    prior_indices = torch.multinomial(weights / weights.amax(1, keepdim=True).clamp(min=1e-30) + 1e-12, 1)[:, 0]
    (image_indices,) = (is_true_image | is_negative_image).nonzero(as_tuple=True)
    limits = boxes.new_tensor([batch.images.shape[2], batch.images.shape[1]] * 2)
    candidate_boxes = boxes[image_indices, prior_indices[image_indices]].clamp(min=0).minimum(limits)
    return image_indices, candidate_boxes, is_true_image[image_indices], scores.amax(1)


def _crop_candidate(image: ImageArray, box: FloatArray, seed: int) -> tuple[ImageArray, FloatArray]:
    """Crop `box`, sometimes after a camera's downscaling and compression, so that image quality predicts nothing."""
    rng = np.random.default_rng(seed)
    if rng.random() < COMPRESSION_PROBABILITY:
        scale = sample_log_uniform(rng, 0.5, 1)
        resized = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        _, encoded = cv2.imencode(".jpg", resized, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(30, 90))])
        image, box = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR), np.uint8), box * scale
    return crop_box(image, box)
