"""The plain alternative to `watch`: an OpenCV capture thread for each camera, and YOLO26n INT8 at the same rate.

python benchmarks/cameras_peer.py MODEL.xml URL...
"""

import sys
import threading
import time

import cv2
import openvino

from emberwatch.alarms.settings import RuleSettings

INTERVAL_S = 1 / RuleSettings().rate


def watch_camera(url: str, request: openvino.InferRequest) -> None:
    """Decode every frame, but convert only those that are analysed."""
    capture = cv2.VideoCapture(url, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    _, _, height, width = request.get_input_tensor().shape
    next_time_s = time.monotonic()
    while capture.grab():
        if time.monotonic() >= next_time_s:
            next_time_s = max(next_time_s + INTERVAL_S, time.monotonic() - INTERVAL_S)
            request.infer(cv2.dnn.blobFromImage(capture.retrieve()[1], 1 / 255, (width, height), swapRB=True))
    print(f"{url} ended", file=sys.stderr)


def main() -> None:
    cv2.setNumThreads(1)
    config = {"PERFORMANCE_HINT": "THROUGHPUT", "INFERENCE_PRECISION_HINT": "f32"}
    model = openvino.Core().compile_model(sys.argv[1], "CPU", config)
    for url in sys.argv[2:]:
        threading.Thread(target=watch_camera, args=(url, model.create_infer_request())).start()


if __name__ == "__main__":
    main()
