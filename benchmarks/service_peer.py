"""A plain BentoML service around YOLO26n, as its users write one. It runs in the peer's environment."""

import os
from typing import Any

import bentoml
from PIL.Image import Image

WORKERS = int(os.environ["PEER_WORKERS"])


@bentoml.service(workers=WORKERS, logging={"access": {"enabled": False}})
class Peer:
    def __init__(self) -> None:
        from ultralytics import YOLO
        from ultralytics.nn.tasks import DetectionModel

        self.model = YOLO("yolo26n.yaml")  # untrained: the weights do not change the time of a model without NMS
        self.model.model = DetectionModel("yolo26n.yaml", nc=2, verbose=False)

    @bentoml.api
    def detect(self, image: Image) -> list[dict[str, Any]]:
        return self.model.predict(image, imgsz=int(os.environ["PEER_SIZE"]), verbose=False)[0].summary()
