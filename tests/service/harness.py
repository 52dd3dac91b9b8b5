"""Real service processes on loopback, and images for which the color model has known detections."""

import io
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager

import httpx
import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from emberwatch.images import encode_jpeg
from tests.support.color_model import FIRE, SMOKE
from tests.support.waiting import find_free_port, wait_until

SERVE_COMMAND = [sys.executable, "-m", "emberwatch", "serve"]
FIRE_BOX = [128.0, 64.0, 192.0, 128.0]
CAMERAS_YAML = """\
# A comment that must survive.
rule: {hold_s: 0.1}
drift: {sample_every_s: 0, window: 3, persistence: 2}
cameras:
  masked: {masks: [[0, 0, 0.5, 0.5]]}
"""
_rng = np.random.default_rng(0)


def make_scene_image(fire=False, smoke=False):
    """Return 640 × 384 pixels of gray blocks, with sensor noise. The fire or smoke in `FIRE_BOX` flickers."""
    blocks = np.random.default_rng(1).integers(40, 200, (24, 40, 1), np.uint8).repeat(16, 0).repeat(16, 1)
    image = blocks + _rng.integers(0, 4, (384, 640, 3), np.uint8)
    if fire or smoke:
        image[64:128, 128:192] = FIRE if fire else SMOKE
        image[64:128, 128:192, 1] = _rng.integers(20, 140, (8, 8), np.uint8).repeat(8, 0).repeat(8, 1)
    return image


def make_scene_jpeg(**options):
    return encode_jpeg(make_scene_image(**options))


def encode_image(image, image_format, **options):
    stream = io.BytesIO()
    image.save(stream, image_format, **options)
    return stream.getvalue()


def post_frame(client, camera, content=None, **options):
    """Post one frame of `camera`, and return the events that it caused."""
    response = client.post("/v1/detect", params={"camera": camera, **options}, content=content or make_scene_jpeg())
    assert response.status_code == 200, response.text
    return response.json()["events"]


def find_event(events, event_type):
    return next((event for event in events if event["event"] == event_type), None)


def raise_alarm(client, camera):
    """Post fire until the camera's alarm opens, and return that event."""
    return wait_until(lambda: find_event(post_frame(client, camera, make_scene_jpeg(fire=True)), "alarm_start"))


def raise_drift(client, camera):
    """Let a camera with `sample_every_s: 0` learn its baseline, then cover it."""
    for _ in range(30):
        post_frame(client, camera)
    return wait_until(lambda: find_event(post_frame(client, camera, encode_jpeg(make_scene_image() // 40)), "drift"))


def get_camera_row(client, name):
    return next((row for row in client.get("/v1/cameras").json()["cameras"] if row["camera"] == name), None)


def read_metric(client, name, **labels):
    """Return the sum of the matching samples, or None if there is none."""
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples if sample.name == f"emberwatch_{name}"]
    values = [sample.value for sample in samples if labels.items() <= sample.labels.items()]
    return sum(values) if values else None


@contextmanager
def run_service(command, working_directory, **environment):
    """Yield a client of the service that `command` starts, with its `process`, `directory` and `read_log()`."""
    port = find_free_port()
    environment = os.environ | {"HOME": str(working_directory), "PYTHONFAULTHANDLER": "1"} | environment
    with (
        tempfile.NamedTemporaryFile("a+") as log,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client,
    ):
        command = [*command, "--port", str(port)]
        process = subprocess.Popen(command, cwd=working_directory, env=environment, stdout=log, stderr=log)
        client.process, client.directory = process, working_directory
        client.read_log = lambda: log.seek(0) or log.read()
        try:
            wait_until(lambda: process.poll() is not None or "Traceback" in client.read_log() or is_ready(client), 120)
            assert is_ready(client, 30), client.read_log()
            yield client
        finally:
            process.terminate()
            process.wait(60)


def is_ready(client, timeout_s=2):
    try:
        return client.get("/readyz", timeout=timeout_s).is_success
    except httpx.TransportError:
        return False
