import hashlib

from pytest import approx

from emberwatch.data.manifest import load_split
from emberwatch.data.synthetic import write_demo_dataset
from emberwatch.images import decode_image


def test_scenes_are_byte_identical(tmp_path):
    write_demo_dataset(tmp_path, scenes=8)
    content = b"".join(path.read_bytes() for path in sorted(tmp_path.rglob("*.*")))
    assert hashlib.sha256(content).hexdigest()[:16] == "67915212d00e40c6"


def test_scenes_split_evenly_with_exact_fire_boxes(stages):
    write_demo_dataset(stages.data / "demo")
    stages.run_split()
    assert stages.summary["val"] == approx({"images": 32, "negatives": 8, "fire_boxes": 16, "smoke_boxes": 16}, abs=2)
    for sample in load_split(stages.splits, "val", stages.data):
        pixels = decode_image(sample.image).pixels
        rows, columns = ((pixels[..., 0] > 220) & (pixels[..., 2] < 60)).nonzero()
        flames = [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]] if len(rows) else []
        assert sample.boxes[sample.labels == 0].tolist() == flames
