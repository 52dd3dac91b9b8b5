import pytest

from tests.support.camera_servers import run_rtsp_server
from tests.support.footage import write_video

pytestmark = pytest.mark.slow


def test_benchmark_measures_each_camera_and_names_those_that_fail(run_command, color_model, tmp_path):
    video = write_video(tmp_path / "a.mp4", 4, size=(640, 384), x264="keyint=25:bframes=0")
    with run_rtsp_server(tmp_path, video) as host:
        cameras = f"live: 'rtsp://admin:secret@{host}/camera', locked: 'rtsp://admin:wrong@{host}/camera', file: a.mp4"
        (tmp_path / "cameras.yaml").write_text(f"cameras: {{{cameras}}}")
        status, (report,), stderr = run_command("benchmark", "--seconds", 2, "--model", color_model, "--json")
    assert status == 1
    assert "camera locked: the camera rejected the user name or password" in stderr
    assert [(cost["camera"], cost["codec"], cost["width"]) for cost in report["cameras"]] == [
        ("live", "h264", 640),
        ("file", "h264", 640),
    ]
    assert all(0 < cost["reduced_rate_cores"] < cost["full_rate_cores"] for cost in report["cameras"])
    assert 0 < report["full_rate_cameras"] < report["max_cameras"]


def test_benchmark_without_a_source_says_what_to_specify(run_command):
    status, _, stderr = run_command("benchmark")
    assert status == 1
    assert "nothing to measure" in stderr
