"""Generated views from a lookout tower. The plume is drawn independently of the training compositor."""

import base64

import cv2
import numpy as np
import onnx

from emberwatch.images import encode_jpeg
from emberwatch.plumes.model import SHIPPED_PLUME_MODEL

WIDTH, HEIGHT, HORIZON = 384, 256, 110
FIRE_POSITION = (250, 135)
START_TIMESTAMP = 1_600_000_000


def render_landscape(seed=0):
    rng = np.random.default_rng(seed)
    relief = sum(cv2.resize(rng.normal(0, 4, (side // 2, side)), (WIDTH, HEIGHT)) for side in (12, 48, 192, 384))
    rows = np.arange(HEIGHT)[:, None, None]
    haze = np.exp(-np.abs(rows - HORIZON) / 40)
    ground = (np.array([75, 70, 50]) + relief[..., None]) * (1 - 0.6 * haze) + 0.6 * haze * np.array([120, 130, 150])
    sky = np.array([110, 150, 215]) * (1 - haze) + haze * np.array([205, 215, 230])
    return np.where(rows < HORIZON, sky, ground)


def render_tower_frame(landscape, minute, plume_age=0, shift=(0, 0), gain=1.0):
    """Return the frame of `minute`, with a plume that is `plume_age` minutes old if that is positive."""
    rng = np.random.default_rng(minute)
    image = landscape
    if plume_age > 0:
        density = np.zeros((HEIGHT, WIDTH))
        for age in np.linspace(0, min(plume_age, 8), 30):
            center = np.add(FIRE_POSITION, (3 * age, -5 * age)) + rng.normal(0, 0.5 + 0.4 * age, 2)
            cv2.circle(density, center.astype(int).tolist(), int(2 + age), 0.6 / (1 + 0.2 * age), -1)
        opacity = cv2.GaussianBlur(density, (0, 0), 1.5)[..., None]
        image = image * (1 - opacity) + 200 * opacity
    image = np.roll(image, shift, axis=(1, 0)) * gain + rng.normal(0, 1, (HEIGHT, WIDTH, 1))
    return image.clip(0, 255).astype(np.uint8)


def write_tower_sequence(directory, frame_count, ignition_minute=None, seed=0):
    """Write a frame a minute, named as in FIgLib."""
    directory.mkdir(parents=True)
    landscape = render_landscape(seed)
    for minute in range(frame_count):
        offset = minute - (frame_count if ignition_minute is None else ignition_minute)
        image = render_tower_frame(landscape, minute, plume_age=offset + 1)
        (directory / f"{START_TIMESTAMP + 60 * minute}_{60 * offset:+06d}.jpg").write_bytes(encode_jpeg(image))
    return directory


def encode_blind_plume_network():
    """Return the `network` of `ModelInfo.plumes` for the shipped graph with a bias that hides every plume."""
    model = onnx.load(SHIPPED_PLUME_MODEL)
    bias = next(tensor for tensor in model.graph.initializer if tensor.name == "head.bias")
    bias.CopyFrom(onnx.numpy_helper.from_array(np.array([-1000], np.float32), bias.name))
    return base64.b64encode(model.SerializeToString()).decode()
