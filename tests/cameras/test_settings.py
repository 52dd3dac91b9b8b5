import pytest

from emberwatch import EmberwatchError
from emberwatch.cameras.location import locate_site
from emberwatch.cameras.sample_settings import SAMPLE_CAMERAS_YAML
from emberwatch.cameras.settings import CamerasConfig
from emberwatch.cameras.settings_loader import load_cameras_config
from emberwatch.cameras.source_resolution import add_sources, expand_sources
from emberwatch.paths import CHAMPION_MODEL, SHIPPED_MODEL, WORKSPACE_MARKERS


@pytest.fixture
def load_text(tmp_path):
    def write_and_load(text, encoding="utf-8"):
        (tmp_path / "cameras.yaml").write_text(text, encoding)
        return load_cameras_config(tmp_path / "cameras.yaml")

    return write_and_load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "cameras:\r\n  007: a.mp4\r\n  no: 0\r\n",
        "cameras:\n  007: {source: a.mp4, masks: }\n  no: {source: 0}\n",
        "cameras:\n- {name: 007, source: a.mp4}\n- {name: no, source: 0}\n",
    ],
)
def test_camera_list_formats_are_equivalent(load_text, tmp_path, text, encoding):
    sources = {name: camera.source for name, camera in load_text(text, encoding).cameras.items()}
    assert sources == {"007": str(tmp_path / "a.mp4"), "no": "0"}


def test_camera_inherits_unset_rule_keys(load_text):
    text = "rule: {hold_s: 2, thresholds: {fire: 0.7}}\ncameras: {a: {rule: {clear_s: 5, thresholds: {smoke: 0.4}}}}"
    rule = load_text(text).get_camera_settings("a").rule
    assert (rule.hold_s, rule.clear_s, rule.thresholds) == (2, 5, {"fire": 0.7, "smoke": 0.4})


def test_variables_are_substituted_and_hidden(load_text, monkeypatch):
    monkeypatch.setenv("GATE", "secret")
    settings = load_text("cameras:\n  a: rtsp://admin:${GATE}@cam\nwebhook: http://hook/${GATE}")
    assert settings.cameras["a"].source == "rtsp://admin:secret@cam"
    assert "secret" not in repr(settings)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cameras: {a: {mask: []}}", "cameras.a.mask is not a setting. Did you mean masks"),
        ("drift: {windw: 3}", "drift.windw is not a setting. Did you mean window"),
        ("cameras: {a: {masks: [[10, 10, 200, 200]]}}", "fractions of the frame"),
        ("cameras: {a: {masks: [0, 0, 1, 1]}}", "write an area as"),
        ("cameras: {a: {zones: {z: [0.1, 0, 0.1, 1]}}}", "no width"),
        ("cameras:\n  a: x.mp4\n  a: y.mp4", "line 3 repeats"),
        ("cameras: [{name: a}, {name: a}]", "same name"),
        ("cameras: {'rtsp://admin:secret@cam': }", "needs a name"),
        ("cameras: {a: {masks: [{area: [0, 0, 1, 1], label: steam}]}}", "'fire' or 'smoke'"),
        ("cameras: ['rtsp://admin:secret@cam']", "needs a name"),
        ("cameras:\n  a: 'rtsp://admin:secret@cam\n b: [", "not valid YAML"),
        ("cameras: {a: {interval: 'rtsp://admin:secret@cam'}}", "cameras.a.interval"),
        ("mqtt: ${NOT_SET_ANYWHERE}", "NOT_SET_ANYWHERE is not set"),
        ("rule: {rate: 0}", "greater than 0"),
        ("version: 2", "Upgrade"),
        ("", "must hold settings"),
    ],
)
def test_invalid_file_is_reported_without_secrets(load_text, text, message):
    with pytest.raises(EmberwatchError, match=message) as error_info:
        load_text(text)
    assert "cameras.yaml" in str(error_info.value)
    assert "secret" not in str(error_info.value)


def test_sources_get_unique_names(tmp_path):
    for name in ("north/a.mp4", "north/a.jpg", "south/a.mp4", "south/b.mkv", "tower/1.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    sources = [str(tmp_path), "0", "rtsp://u:p@cam/live?channel=1", "rtsp://u:p@cam/live?channel=2"]
    names = list(add_sources(CamerasConfig(), expand_sources(sources)).cameras)
    assert names == ["north/a", "south/a", "b", "tower", "usb-0", "cam/live", "cam/live-2"]


def test_sample_is_valid_with_and_without_its_comment_marks(load_text, monkeypatch):
    assert load_text(SAMPLE_CAMERAS_YAML).cameras == {}
    for name in ("GATE_PASSWORD", "NTFY_TOPIC", "MAIL_PASSWORD", "MQTT_PASSWORD"):
        monkeypatch.setenv(name, "secret")
    body = SAMPLE_CAMERAS_YAML[SAMPLE_CAMERAS_YAML.index("\ncameras:") :]
    config = load_text(body.replace("\n# ", "\n"))
    assert list(config.cameras) == ["gate", "yard", "dock"]
    assert config.has_receivers


@pytest.mark.parametrize("option", ["cameras_file", "state_directory"])
def test_workspace_is_found_from_any_working_directory(tmp_path, monkeypatch, option):
    workspace = tmp_path / "site"
    for name in (*WORKSPACE_MARKERS, CHAMPION_MODEL):
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).touch()
    monkeypatch.chdir(tmp_path)
    paths = {"cameras_file": workspace / "cameras.yaml", "state_directory": workspace / ".emberwatch"}
    location = locate_site(**dict.fromkeys(paths) | {option: paths[option]})
    assert location.get_model_path() == workspace / CHAMPION_MODEL
    assert location.cameras_file == paths["cameras_file"]
    assert location.state_directory == paths["state_directory"]
    assert locate_site(None, None).get_model_path() == SHIPPED_MODEL
