import base64
import hashlib
import io
import itertools
import ssl
from contextlib import closing
from types import SimpleNamespace
from urllib.request import parse_http_list, parse_keqv_list

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from emberwatch import EmberwatchError
from emberwatch.images import decode_image, encode_jpeg
from emberwatch.media.live_sources import AuthenticationError, LiveSource, SourceError
from emberwatch.media.mjpeg import split_jpeg_stream
from emberwatch.media.stream_decoder import StreamDecoder
from tests.support.camera_servers import run_rtsp_server, run_web_server, write_certificate
from tests.support.footage import MIDDLE, make_scene_image, write_video

PASSWORD = "se@cr/et"
SCENE = make_scene_image(MIDDLE)
JPEG = encode_jpeg(SCENE)


def send_snapshot(request):
    request.reply(200, {"Content-Type": "image/jpeg"}, JPEG)


def send_mjpeg(request):
    request.reply(200, {"Content-Type": "multipart/x-mixed-replace; boundary=frame"}, (JPEG + b"\r\n--frame\r\n") * 3)


def check_basic(request):
    if request.headers["Authorization"] == "Basic " + base64.b64encode(f"admin:{PASSWORD}".encode()).decode():
        return True
    return request.reply(401, {"WWW-Authenticate": 'Basic realm="cam"'})


def check_digest(request):
    def hash_fields(*fields):
        return hashlib.md5(":".join(fields).encode()).hexdigest()

    scheme, _, fields = request.headers.get("Authorization", "").partition(" ")
    expected = hash_fields(hash_fields("admin", "cam", PASSWORD), "abc", hash_fields("GET", request.path))
    if scheme == "Digest" and parse_keqv_list(parse_http_list(fields))["response"] == expected:
        return True
    return request.reply(401, {"WWW-Authenticate": 'Digest realm="cam", nonce="abc"'})


def receive_image(url, certificate=None):
    decoder = None
    with closing(LiveSource(url, 0.01, certificate).open_connection()) as connection:
        for buffer in connection:
            decoder = decoder or StreamDecoder(buffer, 320)
            if frame := decoder.decode_frame(buffer.newest):
                return frame.decode_full_size()


def assert_is_scene(rgb):
    assert np.abs(rgb.astype(int) - SCENE).mean() < 5


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    directory = tmp_path_factory.mktemp("certificates")
    return SimpleNamespace(camera=write_certificate(directory / "a.pem"), other=write_certificate(directory / "b.pem"))


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("video") / "a.ts", 4, fire=(0, 4), x264="keyint=5:bframes=0")


@pytest.mark.parametrize("kind", ["snapshot", "mjpeg", "mpegts"])
@pytest.mark.parametrize(("check_credentials", "scheme"), [(check_basic, "Basic"), (check_digest, "Digest")])
def test_credentials_use_only_the_scheme_that_the_camera_requests(kind, check_credentials, scheme, video):
    received_schemes = set()
    senders = {"snapshot": send_snapshot, "mjpeg": send_mjpeg}
    senders["mpegts"] = lambda request: request.reply(200, {"Content-Type": "video/mp2t"}, video.read_bytes())

    def handle_request(request):
        received_schemes.add(request.headers.get("Authorization", "").partition(" ")[0])
        if check_credentials(request):
            senders[kind](request)

    with run_web_server(handle_request) as host:
        assert_is_scene(receive_image(f"http://admin:{PASSWORD}@{host}/video"))
    assert received_schemes == {"", scheme}


@pytest.mark.parametrize("check_credentials", [check_basic, check_digest])
def test_wrong_password_is_sent_once(check_credentials):
    headers = []

    def handle_request(request):
        headers.append(request.headers["Authorization"])
        check_credentials(request)

    with run_web_server(handle_request) as host, pytest.raises(AuthenticationError, match="HTTP 401"):
        receive_image(f"http://admin:wrong@{host}/")
    assert len(list(filter(None, headers))) == 1


@pytest.mark.parametrize("encoding", ["PEM", "DER"])
def test_https_accepts_the_pinned_certificate(certificates, tmp_path, encoding):
    path = certificates.camera
    if encoding == "DER":
        path = tmp_path / "camera.cer"
        path.write_bytes(ssl.PEM_cert_to_DER_cert(certificates.camera.read_text()))
    with run_web_server(send_snapshot, certificates.camera) as host:
        assert_is_scene(receive_image(f"https://{host}/", path))


@pytest.mark.parametrize(("is_pinned", "reason"), [(True, "differs from the pinned"), (False, "not trusted")])
def test_https_sends_no_request_to_a_server_with_another_certificate(certificates, is_pinned, reason):
    requests = []
    with run_web_server(requests.append, certificates.camera) as host, pytest.raises(SourceError, match=reason):
        receive_image(f"https://admin:secret@{host}/", certificates.other if is_pinned else None)
    assert requests == []


@pytest.mark.parametrize("content", [b"", b"text", b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----"])
def test_malformed_certificate_file_is_named(tmp_path, content):
    (tmp_path / "camera.pem").write_bytes(content)
    with pytest.raises(EmberwatchError, match=r"camera\.pem cannot be read"):
        LiveSource("https://127.0.0.1/", certificate=tmp_path / "camera.pem")


@pytest.mark.slow
def test_rtsps_requires_the_pinned_certificate_and_the_password(certificates, tmp_path, video):
    with run_rtsp_server(tmp_path, video, certificates.camera) as host:
        assert_is_scene(receive_image(f"rtsps://admin:secret@{host}/camera", certificates.camera))
        for certificate in (certificates.other, None):
            with pytest.raises(SourceError) as error_info:
                receive_image(f"rtsps://admin:secret@{host}/camera", certificate)
            assert "secret" not in str(error_info.value)
        with pytest.raises(AuthenticationError):
            receive_image(f"rtsps://admin:wrong@{host}/camera", certificates.camera)


@given(
    delimiter=st.sampled_from([b"", b"\r\n--frame\r\nContent-Length: 1\r\n\r\n", b"\nframe\n\n", b"\0" * 7]),
    has_first_delimiter=st.booleans(),
    has_end_marker=st.booleans(),
    chunk_size=st.sampled_from([1, 7, 1000, 100_000]),
)
def test_mjpeg_frames_are_found_whatever_delimits_them(delimiter, has_first_delimiter, has_end_marker, chunk_size):
    stream = io.BytesIO()
    Image.fromarray(SCENE[::4, ::4]).save(stream, "JPEG", exif=b"Exif\0\0" + encode_jpeg(SCENE[:8, :8]))
    jpeg = stream.getvalue()
    content = delimiter * has_first_delimiter + ((jpeg if has_end_marker else jpeg[:-2]) + delimiter) * 3
    chunks = (content[start : start + chunk_size] for start in range(0, len(content), chunk_size))
    frames = list(split_jpeg_stream(chunks))
    assert len(frames) == (3 if has_end_marker else 2)
    assert all(np.array_equal(decode_image(frame).pixels, decode_image(jpeg).pixels) for frame in frames)


def test_stream_without_images_is_rejected():
    with pytest.raises(EmberwatchError, match="no complete JPEG"):
        next(split_jpeg_stream(itertools.repeat(bytes(10_000_000))))


def test_usb_camera_yields_rgb_until_it_is_unplugged(monkeypatch):
    reads = iter([(True, SCENE[..., ::-1].copy()), (False, None)])
    monkeypatch.setattr("cv2.VideoCapture", lambda _: SimpleNamespace(read=reads.__next__, release=lambda: None))
    connection = LiveSource("0").open_connection()
    assert_is_scene(decode_image(next(connection).newest.data).pixels)
    with pytest.raises(SourceError, match="unplugged"):
        next(connection)


def test_missing_usb_device_raises_source_error():
    with pytest.raises(SourceError, match="unplugged"):
        receive_image("/dev/video-missing")
