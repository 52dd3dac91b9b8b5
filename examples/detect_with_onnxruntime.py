"""python detect_with_onnxruntime.py MODEL IMAGE, for a model from `emberwatch export --out MODEL`."""

import json
import sys

import cv2
import onnxruntime

session, image = onnxruntime.InferenceSession(sys.argv[1]), cv2.imread(sys.argv[2])
size, side = session.get_inputs()[0].shape[2], max(image.shape[:2])
square = cv2.copyMakeBorder(image, 0, side - image.shape[0], 0, side - image.shape[1], 0, value=(114, 114, 114))
rows = session.run(None, {"images": cv2.dnn.blobFromImage(square, 1 / 255, (size, size), swapRB=True)})[0][0].T
rows[:, :2] -= rows[:, 2:4] / 2  # from the center to the top left corner
thresholds = json.loads(session.get_modelmeta().custom_metadata_map["thresholds"])
for column, label in enumerate(("fire", "smoke"), 4):
    for index in cv2.dnn.NMSBoxes(rows[:, :4].tolist(), rows[:, column].tolist(), thresholds[label], 0.45):
        print(label, rows[index, column], *(rows[index, :4] * side / size))  # left, top, width, height
