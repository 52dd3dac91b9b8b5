import itertools

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.integration.browser.helpers import assert_usable_layout, desktop_only, get_button
from tests.service.harness import FIRE_BOX, encode_image, make_scene_image
from tests.support.color_model import FIRE
from tests.support.receivers import WebhookServer

pytestmark = pytest.mark.slow


def choose_file(page, name, content):
    page.set_input_files("#file", {"name": name, "mimeType": "application/octet-stream", "buffer": content})
    expect(page.locator("#trial")).not_to_contain_text("Analysing")
    expect(page.locator("#trial")).to_contain_text(name)


def test_rotated_tiff_and_webp_are_shown_upright(page):
    exif = Image.Exif()
    exif[0x0112] = 6
    rotated = Image.fromarray(make_scene_image(fire=True)).rotate(90, expand=True)
    for image_format in ("TIFF", "WEBP"):
        choose_file(page, f"photo.{image_format}", encode_image(rotated, image_format, exif=exif))
        expect(page.locator("#trial img")).to_have_js_property("naturalWidth", 640)
        box = page.locator("#trial rect.fire")
        assert [float(box.get_attribute(name)) for name in ("x", "y")] == FIRE_BOX[:2]
    assert_usable_layout(page)
    choose_file(page, "notes.jpg", b"some notes")
    expect(page.locator("#trial .failure")).to_contain_text("format")


@desktop_only
def test_labels_of_crowded_boxes_do_not_overlap(page):
    choose_file(page, "blaze.png", encode_image(Image.new("RGB", (640, 384), FIRE), "PNG"))
    areas = [label.bounding_box() for label in page.locator("#trial text").all()]
    assert 1 < len(areas) < page.locator("#trial rect").count()
    for first, second in itertools.combinations(areas, 2):
        assert (
            abs(first["x"] - second["x"]) >= 0.9 * first["width"]
            or abs(first["y"] - second["y"]) >= 0.8 * first["height"]
        )


def test_receiver_test_and_broken_edit_are_reported(page, service):
    page.get_by_role("link", name="System").click()
    expect(page.locator("#model")).to_contain_text("run-1")
    with WebhookServer() as server:
        server.respond = lambda event: 403
        (service.directory / "cameras.yaml").write_text(f"webhook: {server.url}")
        expect(page.locator("#receivers")).to_contain_text(server.url.split("/")[2])
        get_button(page, "Send a test message").click()
        expect(page.locator("#receiver-test")).to_contain_text("403")
    (service.directory / "cameras.yaml").write_text("cameras: [")
    expect(page.locator("#problems")).to_contain_text("the previous settings apply")
    assert_usable_layout(page)
    get_button(page, "Sign out").click()
    expect(page.get_by_label("Access token")).to_be_visible()
    assert page.request.get("/v1/status").status == 401


@desktop_only
def test_lost_connection_and_invalid_session_do_not_look_quiet(page):
    page.route("**/v1/status", lambda route: route.abort())
    expect(page.locator("#summary")).to_contain_text("No contact with the service")
    page.unroute("**/v1/status")
    expect(page.locator("#summary")).not_to_contain_text("No contact")
    (cookie,) = page.context.cookies()
    page.context.add_cookies([cookie | {"value": cookie["value"][:-8] + "0" * 8}])  # as if signed with another token
    page.get_by_role("link", name="Sign in again").click()
    expect(page.get_by_role("alert")).to_contain_text("The token has changed")
