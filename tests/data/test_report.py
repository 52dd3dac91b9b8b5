import base64
import re

from emberwatch.data.anchors import compare_anchors
from emberwatch.data.manifest import load_split
from emberwatch.data.report import write_report
from emberwatch.images import decode_image
from tests.data.exports import (
    EXPECTED_BOXES,
    encode_image,
    make_image,
    make_yolo_export,
    write_files,
)


def test_report_is_complete_self_contained_and_escaped(stages):
    copy = {"images/copy.jpg": encode_image(make_image("images/a.jpg"), quality=40), "labels/copy.txt": "1 .5 .5 .1 .1"}
    write_files(
        stages.data,
        make_yolo_export(EXPECTED_BOXES, ("smoke", "<script>", "fire"))
        | copy
        | {"labels/gone.txt": "", "x&y.jpg": None},
    )
    stages.run_split()
    anchors = compare_anchors(load_split(stages.splits, "train", stages.data), 3, 416, seed=0)
    write_report(stages.data, stages.manifest, stages.splits, {"ember": anchors}, page := stages.root / "report.html")
    html = page.read_text()
    for text in ("&lt;script&gt;: 1", "x&amp;y.jpg", "labels/gone.txt", "<h3>2 images</h3>", "K-means++"):
        assert text in html
    assert "<script" not in html
    assert "http" not in re.sub(r'src="data:.*?"', "", html)
    tiles = [decode_image(base64.b64decode(tile)) for tile in re.findall(r'base64,(.*?)"', html)]
    assert [(tile.width, tile.height) for tile in tiles] == [(200, 100)] * 7
