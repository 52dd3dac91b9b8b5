import numpy as np
import pytest
from PIL import Image

from emberwatch import Detector
from emberwatch.images import encode_jpeg
from emberwatch.runtime.verifier import FEATURE_COUNT, VerifierHead
from emberwatch.service import uploads
from tests.service.harness import FIRE_BOX, encode_image, get_camera_row, make_scene_image, make_scene_jpeg, post_frame
from tests.support.color_model import FIRE, write_color_model
from tests.support.waiting import wait_until

JPEG = make_scene_jpeg(fire=True)


@pytest.mark.parametrize(
    ("request_options", "source"),
    [
        ({"content": JPEG}, "upload"),
        ({"content": JPEG, "headers": {"content-type": "application/x-www-form-urlencoded"}}, "upload"),
        ({"content": iter([JPEG[:999], JPEG[999:]])}, "upload"),
        ({"files": {"image": ("höf.jpg", JPEG)}}, "höf.jpg"),
        ({"files": {"image": ("x.jpg", JPEG)}, "data": {"camera": "yard"}}, "yard"),
        ({"content": JPEG, "params": {"camera": "../yard/<b>"}}, "../yard/<b>"),
    ],
)
def test_each_upload_encoding_matches_detector(client, color_model, request_options, source):
    result = client.post("/v1/detect", **request_options).json()
    expected = {"source": source, "frame": 0, **Detector(color_model).detect(JPEG).to_dict()}
    assert {key: result[key] for key in expected} == expected
    assert [detection["box"] for detection in result["detections"]] == [FIRE_BOX]


def test_boxes_refer_to_upright_image(client):
    exif = Image.Exif()
    exif[0x0112] = 6
    rotated = encode_image(
        Image.fromarray(make_scene_image(fire=True)).rotate(90, expand=True), "JPEG", exif=exif, quality=95
    )
    result = client.post("/v1/detect", content=rotated).json()
    assert (result["width"], result["height"], result["detections"][0]["box"]) == (640, 384, FIRE_BOX)


@pytest.mark.parametrize(
    ("request_options", "status", "reason"),
    [
        ({"content": b""}, 400, "empty"),
        ({"content": b"some notes"}, 400, "format"),
        ({"content": JPEG[:3000]}, 400, "truncated"),
        ({"json": {"image": "x.jpg"}}, 400, "never fetched"),
        ({"files": {"image": (None, "x.jpg")}}, 400, "image=@FILE"),
        ({"files": {"file": JPEG}}, 400, "fields are: file"),
        ({"files": [("image", JPEG), ("image", JPEG)]}, 400, "exactly one"),
        ({"content": JPEG, "headers": {"content-type": "multipart/form-data"}}, 400, "boundary"),
        ({"content": JPEG, "headers": {"content-type": "multipart/form-data; boundary=x"}}, 400, "form"),
        ({"content": JPEG, "params": {"camra": "yard"}}, 400, "`camra` is not an option"),
        ({"content": JPEG, "params": {"camera": ""}}, 400, "camera name"),
        ({"content": JPEG, "params": {"camera": ["a", "b"]}}, 400, "two values"),
        ({"content": JPEG, "params": {"conf": "nan"}}, 400, "conf: "),
        ({"content": JPEG, "params": {"conf": "high"}}, 400, "conf: "),
        ({"content": JPEG, "params": {"camera": "a", "captured_at": "yesterday"}}, 400, "captured_at: "),
        ({"content": JPEG, "params": {"captured_at": "1700000000"}}, 400, "Add `camera`"),
        ({"content": encode_image(Image.new("1", (8001, 8000)), "PNG")}, 413, "64 megapixels"),
    ],
)
def test_bad_request_gets_reason(client, request_options, status, reason):
    response = client.post("/v1/detect", **request_options)
    assert response.status_code == status
    assert reason in response.json()["error"]


def test_buffered_bytes_are_bounded(client, monkeypatch):
    monkeypatch.setattr(uploads, "MAX_BUFFERED_BYTES", len(JPEG))
    statuses = [client.post("/v1/detect", content=body).status_code for body in (JPEG, JPEG + b" ", JPEG)]
    assert statuses == [200, 503, 200]


def test_conf_does_not_affect_camera(client):
    result = client.post("/v1/detect?camera=yard&conf=1", content=JPEG).json()
    assert result["detections"] == []
    assert get_camera_row(client, "yard")["detections"][0]["box"] == FIRE_BOX
    assert len(client.post("/v1/detect?camera=yard&conf=0", content=JPEG).json()["detections"]) == 100


def test_animation_gives_its_frame_with_fire(client):
    first, *others = (Image.fromarray(make_scene_image(fire=index == 2)) for index in range(4))
    animation = encode_image(first, "PNG", save_all=True, append_images=others, compress_level=1)
    result = client.post("/v1/detect", content=animation).json()
    assert result["frame"] == 2
    assert result["detections"][0]["box"] == FIRE_BOX
    preview = client.post("/v1/preview?frame=2", content=animation).content
    assert client.post("/v1/detect", content=preview).json()["detections"][0]["box"] == FIRE_BOX


def test_small_flame_in_large_still_is_found_by_tiles(client, color_model):
    image = np.full((1440, 2560, 3), 90, np.uint8)
    image[700:770, 1500:1570] = FIRE
    jpeg = encode_jpeg(image)
    assert len(Detector(color_model).detect(jpeg)) == 0
    left, top, right, bottom = client.post("/v1/detect", content=jpeg).json()["detections"][0]["box"]
    assert 1500 < (left + right) / 2 < 1570
    assert 700 < (top + bottom) / 2 < 770
    assert client.post("/v1/detect?tiles=false", content=jpeg).json()["detections"] == []


@pytest.mark.slow
def test_verifier_rejects_still_on_request_and_camera_always(make_client, tmp_path):
    rejecting_head = VerifierHead(np.zeros((FEATURE_COUNT, 1)), np.zeros(1), np.zeros(1), -5, 0)
    client = make_client(model=write_color_model(tmp_path / "verified.onnx", verifier=rejecting_head.to_dict()))
    assert client.post("/v1/detect", content=JPEG).json()["detections"]
    assert client.post("/v1/detect?verify=true", content=JPEG).json()["detections"] == []

    def list_rejected_candidates():
        post_frame(client, "lamp", make_scene_jpeg(fire=True))
        return client.get("/v1/rejected").json()["rejected"]

    candidate = wait_until(list_rejected_candidates)[0]
    assert (candidate["camera"], candidate["box"]) == ("lamp", FIRE_BOX)
    assert client.get(f"/v1/rejected/{candidate['id']}/image").is_success
