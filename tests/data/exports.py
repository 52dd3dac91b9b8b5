"""Small exports in every format, written from one description so that each can be compared with it."""

import io
import json
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from emberwatch import CLASSES
from emberwatch.data.settings import SourceOptions
from emberwatch.data.sources.reader import open_source

WIDTH, HEIGHT = 200, 100
EXPECTED_BOXES = {
    "a.jpg": [("fire", (20, 10, 60, 50)), ("smoke", (100, 0, 200, 40))],
    "café no.2 b.jpg": [("smoke", (10, 20, 30, 90))],
    "empty.jpg": [],
}


def make_image(seed, size=(WIDTH, HEIGHT)):
    """Return a distinct image for each seed: smooth blobs of a few colors."""
    rng = np.random.default_rng(zlib.crc32(str(seed).encode()))
    colors = rng.integers(0, 256, (3, 3), dtype=np.uint8)
    return Image.fromarray(colors[rng.integers(0, 3, (7, 9))]).resize(size, Image.Resampling.BILINEAR)


def encode_image(image, format="JPEG", **options):
    stream = io.BytesIO()
    image.save(stream, format, **options)
    return stream.getvalue()


def write_files(root, files):
    """Write `files` under `root`. A content of None is an image that is seeded by its name."""
    for name, content in files.items():
        content = encode_image(make_image(name)) if content is None else content
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def make_yolo_export(boxes_by_image, names=("smoke", "other", "fire")):
    files = {"data.yaml": f"train: ../nowhere\nnames: {list(names)}\n"}
    for image, boxes in boxes_by_image.items():
        rows = [
            f"{names.index(name)} {(x1 + x2) / 2 / WIDTH} {(y1 + y2) / 2 / HEIGHT} "
            f"{(x2 - x1) / WIDTH} {(y2 - y1) / HEIGHT}\n"
            for name, (x1, y1, x2, y2) in boxes
        ]
        files |= {f"images/{image}": None, f"labels/{image.rpartition('.')[0]}.txt": "".join(rows)}
    return files


def make_voc_xml(image, boxes, size=(WIDTH, HEIGHT)):
    objects = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>"
        f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>\n"
        for name, (x1, y1, x2, y2) in boxes
    )
    sides = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>\n<filename>{image}</filename>{sides}\n{objects}</annotation>"


def make_voc_export(boxes_by_image):
    labels = {
        f"Annotations/{image.rpartition('.')[0]}.xml": make_voc_xml(image, boxes)
        for image, boxes in boxes_by_image.items()
    }
    return labels | {f"JPEGImages/{image}": None for image in boxes_by_image}


def make_coco_document(boxes_by_image):
    ids = {"fire and smoke": 0, "smoke": 7, "fire": 3, "other": 4}
    images = [
        {"id": 5 * n, "file_name": image, "width": WIDTH, "height": HEIGHT} for n, image in enumerate(boxes_by_image)
    ]
    annotations = [
        {"id": f"{n}.{k}", "image_id": 5 * n, "category_id": ids[name], "bbox": [x1, y1, x2 - x1, y2 - y1]}
        for n, boxes in enumerate(boxes_by_image.values())
        for k, (name, (x1, y1, x2, y2)) in enumerate(boxes)
    ]
    return {
        "categories": [{"id": n, "name": name} for name, n in ids.items()],
        "images": images,
        "annotations": annotations,
    }


def make_coco_export(boxes_by_image):
    return {"annotations/instances.json": json.dumps(make_coco_document(boxes_by_image))} | {
        f"pictures/{image}": None for image in boxes_by_image
    }


def make_rectangle(name, box, **fields):
    x1, y1, x2, y2 = (100 * edge / side for edge, side in zip(box, (WIDTH, HEIGHT) * 2, strict=True))
    return {"value": {"x": x1, "y": y1, "width": x2 - x1, "height": y2 - y1, "rectanglelabels": [name], **fields}}


def make_label_studio_export(boxes_by_image):
    tasks = [
        {
            "data": {"image": f"/data/upload/3/0a1b2c3d-{image}"},
            "annotations": [{"result": [make_rectangle(*b) for b in boxes]}],
        }
        for image, boxes in boxes_by_image.items()
    ]
    return {"project-3.json": json.dumps(tasks)} | {f"images/{image}": None for image in boxes_by_image}


def make_csv_export(boxes_by_image):
    rows = [
        f"{image},{WIDTH},{HEIGHT},{name},{','.join(map(str, box))}\n"
        for image, boxes in boxes_by_image.items()
        for name, box in boxes or [("", [""] * 4)]
    ]
    return {"boxes.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\n" + "".join(rows)} | dict.fromkeys(
        boxes_by_image
    )


def make_labelme_export(boxes_by_image):
    files = dict.fromkeys(boxes_by_image)
    for image, boxes in boxes_by_image.items():
        shapes = [{"label": name, "points": [box[:2], box[2:]], "shape_type": "rectangle"} for name, box in boxes]
        document = {"shapes": shapes, "imagePath": image, "imageWidth": WIDTH, "imageHeight": HEIGHT, "flags": {}}
        files[f"{Path(image).stem}.json"] = json.dumps(document)
    return files


def make_cvat_export(boxes_by_image):
    elements = []
    for index, (image, boxes) in enumerate(boxes_by_image.items()):
        shapes = ['<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'.format(name, *box) for name, box in boxes]
        elements.append(
            f'<image id="{index}" name="{image}" width="{WIDTH}" height="{HEIGHT}">{"".join(shapes)}</image>'
        )
    return {"annotations.xml": f"<annotations>{''.join(elements)}</annotations>"} | {
        f"images/{image}": None for image in boxes_by_image
    }


def make_create_ml_export(boxes_by_image):
    def convert_box(name, box):
        x1, y1, x2, y2 = box
        return {
            "label": name,
            "coordinates": {"x": (x1 + x2) / 2, "y": (y1 + y2) / 2, "width": x2 - x1, "height": y2 - y1},
        }

    document = [
        {"image": image, "annotations": [convert_box(*pair) for pair in boxes]}
        for image, boxes in boxes_by_image.items()
    ]
    return {"_annotations.createml.json": json.dumps(document)} | dict.fromkeys(boxes_by_image)


def make_supervisely_export(boxes_by_image):
    files = {"meta.json": json.dumps({"classes": [{"title": "fire", "shape": "rectangle"}], "tags": []})}
    for image, boxes in boxes_by_image.items():
        objects = [
            {"classTitle": name, "geometryType": "rectangle", "points": {"exterior": [box[:2], box[2:]]}}
            for name, box in boxes
        ]
        document = {"size": {"width": WIDTH, "height": HEIGHT}, "objects": objects, "tags": []}
        files |= {f"img/{image}": None, f"ann/{image}.json": json.dumps(document)}
    return files


EXPORTERS = [
    make_yolo_export,
    make_voc_export,
    make_coco_export,
    make_label_studio_export,
    make_csv_export,
    make_labelme_export,
    make_cvat_export,
    make_create_ml_export,
    make_supervisely_export,
]


def read_source(root, files=None, **options):
    with open_source(write_files(root, files or {}), SourceOptions(**options)) as dataset:
        return dataset


def get_boxes(dataset, full_paths=False):
    return {
        entry.image if full_paths else Path(entry.image).name: [
            (CLASSES[label], box) for label, box in zip(entry.labels, entry.boxes, strict=True)
        ]
        for entry in dataset.entries
    }
