import pytest
import yaml
from playwright.sync_api import expect

from tests.integration.browser.helpers import assert_loaded, assert_usable_layout, desktop_only, get_button, phone_only
from tests.service.harness import get_camera_row, post_frame, raise_drift
from tests.support.waiting import find_free_port

pytestmark = pytest.mark.slow


def open_camera(page, name):
    get_button(page.locator("#cameras"), name).click()
    return page.get_by_role("dialog", name=name)


def test_camera_is_snoozed_and_missed_fire_is_reported(page, service, screen):
    camera = f"workshop-{screen}"
    post_frame(service, camera)
    dialog = open_camera(page, camera)
    dialog.get_by_label("Snooze duration").select_option("15 minutes")
    get_button(dialog, "Snooze").click()
    expect(page.locator("#summary")).to_contain_text("1 camera snoozed")
    expect(page.locator(".camera")).to_contain_text("Snoozed: no new alarm until")
    assert_usable_layout(page)
    get_button(dialog, "End snooze").click()
    expect(page.locator("#summary")).not_to_contain_text("snoozed")

    get_button(dialog, "Report a missed fire").click()
    assert_loaded(dialog.locator("#missed-frame img"))
    get_button(dialog, "This frame shows a fire").click()
    expect(dialog).to_contain_text("Reported")
    page.keyboard.press("Escape")
    page.get_by_role("link", name="Alarms", exact=True).click()
    page.get_by_label("Show").select_option("missed")
    get_button(page.locator(".record", has_text=f"Missed fire at {camera}"), "Withdraw this report").click()
    expect(page.locator(".record")).to_have_count(0)


def test_drawn_mask_and_keyboard_zone_are_saved(page, service):
    post_frame(service, "vent")
    dialog = open_camera(page, "vent")
    get_button(dialog, "Masks and zones").click()
    assert_loaded(dialog.locator("#region-frame img"))
    frame = dialog.locator("#region-frame img").bounding_box()
    page.mouse.move(frame["x"] + 0.1 * frame["width"], frame["y"] + 0.2 * frame["height"])
    page.mouse.down()
    page.mouse.move(frame["x"] + 0.4 * frame["width"], frame["y"] + 0.6 * frame["height"], steps=3)
    page.mouse.up()
    dialog.get_by_label("Class of Mask 1").select_option("smoke")
    dialog.get_by_label("What to draw").select_option("zone")
    get_button(dialog, "Add rectangle").press("Enter")
    page.keyboard.press("Shift+ArrowLeft")
    get_button(dialog, "Add corner to Zone 2").press("Enter")
    dialog.get_by_label("Name of Zone 2").fill("loading bay")
    assert_usable_layout(page)
    get_button(dialog, "Save").press("Enter")
    expect(dialog).to_contain_text("Masks and zones are saved")

    text = (service.directory / "cameras.yaml").read_text()
    assert "# A comment that must survive." in text
    assert "${DISK_MB}" in text
    saved = yaml.safe_load(text)["cameras"]["vent"]
    assert saved["masks"][0]["label"] == "smoke"
    assert saved["masks"][0]["area"][2] == pytest.approx([0.4, 0.6], abs=0.01)
    assert saved["zones"]["loading bay"][:2] == [[0.25, 0.35], [0.45, 0.35]]


def test_offline_camera_says_why_and_can_be_removed(page, service):
    with (service.directory / "cameras.yaml").open("a") as stream:
        stream.write(f"cameras:\n  gone: http://127.0.0.1:{find_free_port()}/snapshot.jpg\n")
    expect(page.locator(".camera.offline .note")).to_contain_text("refused")
    dialog = open_camera(page, "gone")
    get_button(dialog, "Remove camera").click()
    get_button(dialog, "Remove").click()
    expect(page.locator("#summary")).to_have_text("No camera is being watched")
    assert get_camera_row(service, "gone") is None
    assert "gone" not in (service.directory / "cameras.yaml").read_text()


@desktop_only
def test_drift_shows_reason_and_report(page, service):
    reason = raise_drift(service, "gate")["reasons"][0]
    expect(page.locator(".camera")).to_contain_text(reason)
    dialog = open_camera(page, "gate")
    with page.expect_popup() as popup:
        dialog.get_by_role("link", name="Open the drift report").click()
    expect(popup.value.locator("body")).to_contain_text(reason)
    get_button(dialog, "This view is right").click()
    expect(dialog).to_contain_text("Learning the new view")


@phone_only
def test_hundred_cameras_load_only_visible_frames(page, service):
    for index in range(100):
        post_frame(service, f"camera {index}")
    expect(page.locator(".camera")).to_have_count(100)
    expect(page.locator(".camera img").first).to_be_visible()
    assert page.locator(".camera img").count() < 40
    assert_usable_layout(page)
    page.get_by_label("Find a camera").fill("ERA 77")
    expect(page.locator(".camera:visible h3")).to_have_text(["camera 77"])
    expect(page.locator(".camera:visible img")).to_be_visible()
