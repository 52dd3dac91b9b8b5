import pytest

from emberwatch import EmberwatchError
from emberwatch.cameras.sample_settings import SAMPLE_CAMERAS_YAML
from emberwatch.cameras.settings_editor import get_regions, remove_camera_entry, save_regions
from emberwatch.cameras.settings_loader import load_cameras_config

TRIANGLE = [[0.1, 0.1], [0.5, 0.1], [0.3, 0.45]]
MASKS = [{"area": TRIANGLE, "label": "smoke"}, {"area": [[0.0, 0.0], [1.0, 0.0], [1.0, 0.1]], "label": None}]
ZONES = {"bay: #1": TRIANGLE, "007": TRIANGLE, "null": TRIANGLE}
COMMENTED = """\
# Site north
cameras:
  007: rtsp://admin:${PASSWORD}@cam/1  # by the gate
  # the yard floods
  yard:
    source: "rtsp://admin:${PASSWORD}@cam/2"
    masks:
      - [0.8, 0.0, 1.0, 0.25]  # street lamp
  # posts its frames
  dock:
# who is told
webhook: http://hook.example/${PASSWORD}
"""


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("PASSWORD", "secret")
    return tmp_path / "cameras.yaml"


@pytest.mark.parametrize("camera", ["007", "yard", "dock", "new: one", "no"])
@pytest.mark.parametrize(
    "text",
    [
        COMMENTED,
        COMMENTED.replace("\n", "\r\n"),
        SAMPLE_CAMERAS_YAML,
        "cameras:\n- name: 007\n- {name: yard, source: a.mp4}\n",
        "cameras: {yard: a.mp4, dock: }",
        "cameras:\n  yard: &shared {masks: [[0, 0, 1, 1]]}\n  dock: *shared\n  007: {<<: *shared}\n",
    ],
    ids=["commented", "crlf", "sample", "list", "flow", "anchors"],
)
def test_saving_regions_changes_nothing_else(path, text, camera):
    path.write_bytes(text.encode())
    before = load_cameras_config(path)
    save_regions(path, camera, MASKS, ZONES)
    after = load_cameras_config(path)
    assert get_regions(after.cameras[camera]) == {"masks": MASKS, "zones": ZONES}
    assert after.cameras[camera].source == before.get_camera_settings(camera).source
    assert after.webhook == before.webhook
    assert all(after.cameras[name] == before.cameras[name] for name in before.cameras if name != camera)
    assert "secret" not in path.read_text()
    comments = [line[line.index("#") :] for line in text.splitlines() if "#" in line and "lamp" not in line]
    assert [comment for comment in comments if comment not in path.read_text()] == []


def test_unchanged_mask_keeps_its_line(path):
    path.write_text(COMMENTED)
    masks = get_regions(load_cameras_config(path).cameras["yard"])["masks"]
    save_regions(path, "yard", masks + MASKS, {})
    assert "      - [0.8, 0.0, 1.0, 0.25]  # street lamp\n" in path.read_text()
    assert len(load_cameras_config(path).cameras["yard"].masks) == 3
    save_regions(path, "yard", [], {})
    assert load_cameras_config(path).cameras["yard"].masks == []


def test_file_is_created_private_and_keeps_its_permissions(path):
    save_regions(path, "gate", MASKS, {})
    assert path.stat().st_mode & 0o777 == 0o600
    path.chmod(0o640)
    save_regions(path, "gate", [], ZONES)
    assert path.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("masks", "zones", "message"),
    [([{"area": [[0, 0], [5, 0], [5, 5]]}], {}, "fractions"), ([], {"${PASSWORD}": TRIANGLE}, "variable")],
)
def test_invalid_regions_leave_file_unchanged(path, masks, zones, message):
    path.write_text(COMMENTED)
    with pytest.raises(EmberwatchError, match=message):
        save_regions(path, "yard", masks, zones)
    assert path.read_text() == COMMENTED


def test_entries_can_be_removed_until_none_is_left(path):
    path.write_text(COMMENTED)
    assert [remove_camera_entry(path, name) for name in ("007", "007", "yard", "dock")] == [True, False, True, True]
    assert load_cameras_config(path).cameras == {}
    assert "# who is told" in path.read_text()
    assert "cameras:\n" in path.read_text()
