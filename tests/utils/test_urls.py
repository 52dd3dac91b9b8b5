from urllib.parse import unquote, urlsplit

import pytest

from emberwatch import EmberwatchError
from emberwatch.utils.urls import ParsedUrl, redact_credentials


def parse_url(text):
    return ParsedUrl.parse(text, ["rtsp", "rtmp", "https"], "a camera")


@pytest.mark.parametrize("host", ["cam.example", "192.0.2.1"])
@pytest.mark.parametrize(
    "password", ["plain", "p@ss", "a/b", "a#b", "a?b", "a:b", "12/34", "100%", "gr\xfcn", "a b", "p@ss/w", "a?b=c"]
)
def test_unescaped_password_is_parsed_and_not_shown(host, password):
    url = parse_url(f"rtsp://admin:{password}@{host}:554/main?by=a@b")
    parts = urlsplit(url.format_url())
    assert (unquote(parts.password), parts.hostname, parts.port, parts.query) == (password, host, 554, "by=a@b")
    assert (url.name, repr(url)) == (f"{host}:554/main", f"rtsp://{host}:554")


def test_escaped_password_is_not_escaped_twice():
    assert parse_url("rtsp://admin:p%40ss@[::1]/x").format_url() == "rtsp://admin:p%40ss@[::1]/x"


@pytest.mark.parametrize(
    ("origin", "tail"),
    [
        ("https://hooks.example", "/webhookb2/aaa@bbb/x"),
        ("https://hooks.example:8443", "/users/me@example.com/x"),
        ("https://user:pw@hooks.example", "/users/me@example.com/x"),
        ("https://localhost:8080", "/a@b"),
        ("https://[::1]:8080", "/a@b.example"),
        ("https://cam", "/snap@2x.jpg"),
        ("rtsp://nvr:554", "/user=a&password=p@ss"),
        ("rtsp://127.0.0.1:554", "/user=viewer&password=test@:12&channel=1&stream=0.sdp"),
    ],
)
def test_at_sign_in_path_does_not_change_the_host(origin, tail):
    url = parse_url(origin + tail)
    assert (url.host, url.tail) == (urlsplit(origin).hostname, tail)


@pytest.mark.parametrize("text", ["https://hub:8123/hook/me@example.com/x", "rtsp://admin:p@s.s/w@192.0.2.1/x"])
def test_ambiguous_url_is_refused(text):
    with pytest.raises(EmberwatchError, match=r"ambiguous.*%40"):
        parse_url(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("rtsp://cam/user=a&password=p@ss&channel=1", "cam"),
        ("rtsp://cam?pwd=secret", "cam"),
        ("rtsp://cam/abcdefghijklmnopq", "cam"),
        ("rtsp://cam/a;secret", "cam"),
        ("rtsp://cam/live/x7Kq2LmZ", "cam/live"),
        ("rtsp://cam/token/abc", "cam"),
        ("rtmp://cam/live/abc", "cam/live"),
        ("rtsp://cam/Streaming/Channels/101", "cam/Streaming/Channels/101"),
        ("https://cam/axis-cgi/mjpg/video.cgi?x=1", "cam/axis-cgi/mjpg/video.cgi"),
    ],
)
def test_name_omits_secrets_in_the_path(text, expected):
    assert parse_url(text).name == expected


@pytest.mark.parametrize(
    "text", ["rtsp://admin:secret", "rtps://admin:secret@cam", "rtsp://admin:secret@", "rtsp://a..b"]
)
def test_error_does_not_quote_the_url(text):
    with pytest.raises(EmberwatchError) as error:
        parse_url(text)
    assert "secret" not in str(error.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("rtsp:/admin:secret@cam/x?pwd=secret", "rtsp://cam/***"),
        ("/work/rtmp:/cam/live/secret", "rtmp://cam/***"),
        ("rtsp://admin:secret", "rtsp://***"),
        ("admin:secret@cam/x?pwd=secret", "***cam/x?pwd=***"),
        ("clips/day=3/snap@2x.jpg", "clips/day=3/snap@2x.jpg"),
        ("models:/emberwatch@champion", "models:/emberwatch@champion"),
    ],
)
def test_redact_credentials(text, expected):
    assert redact_credentials(text) == expected
