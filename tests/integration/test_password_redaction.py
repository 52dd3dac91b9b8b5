import sys

import pytest

from emberwatch.cli.main import main

URL = "rtsp://admin:secret@127.0.0.1/live/secret-stream-key-0123456789"


@pytest.mark.parametrize(
    "arguments",
    [
        ["watch", "--cameras", URL],
        ["drift", "--baseline", URL, "--current", URL],
        ["evaluate", URL],
        ["data", "show", URL],
    ],
    ids=lambda arguments: arguments[0],
)
def test_camera_url_in_place_of_a_path_is_not_echoed(arguments, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["emberwatch", *arguments])
    with pytest.raises(SystemExit) as exit_info:
        main()
    output = f"{exit_info.value.code}{capsys.readouterr()}"
    assert "Error" in output
    assert "secret" not in output
