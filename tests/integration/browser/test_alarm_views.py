import re
from datetime import date, timedelta

import pytest
from playwright.sync_api import expect

from emberwatch.adaptation.alarm_outcomes import write_alarm_outcomes
from emberwatch.events.types import create_event
from tests.integration.browser.helpers import assert_loaded, assert_usable_layout, desktop_only, get_button, phone_only
from tests.service.harness import FIRE_BOX, make_scene_jpeg, post_frame, raise_alarm
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)> & #/?"
COUNT_TONES = """() => {
  window.toneCount = 0;
  const start = OscillatorNode.prototype.start;
  OscillatorNode.prototype.start = function (...values) { toneCount += 1; start.apply(this, values); };
}"""


def test_each_action_is_applied_and_undone(page, service):
    path = f"/v1/alarms/{raise_alarm(service, MARKUP)['alarm']}"
    expect(page.locator("#summary")).to_contain_text(f"Alarm at {MARKUP}")
    expect(page).to_have_title(re.compile("^Alarm"))
    card = page.locator("#alarms .incident")
    expect(card.locator("img")).to_have_js_property("naturalWidth", 640)
    assert_usable_layout(page)
    for label, undo_label, key in (
        ("Acknowledge", "Unacknowledge", "acknowledged_at"),
        ("Confirm real", "Undo real", "verdict"),
        ("Mark false", "Undo false", "false"),
        ("End alarm", "Reopen", "ended_at"),
    ):
        get_button(card, label).click()
        expect(get_button(card, undo_label)).to_be_visible()
        assert service.get(path).json()[key]
        get_button(card, undo_label).click()
        expect(get_button(card, label)).to_be_visible()
        assert not service.get(path).json()[key]


@phone_only
def test_new_alarm_does_not_move_buttons_or_take_tap(page, service):
    raise_alarm(service, "first")
    button = get_button(page.locator("#alarms .incident", has_text="first"), "Mark false")
    expect(button).to_be_enabled()
    page.keyboard.press("Shift")  # the page is in use
    position = button.bounding_box()
    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 5)  # the guard's timeout cannot expire under load
    alarm_id = raise_alarm(service, "second")["alarm"]
    new_button = get_button(page.locator("#alarms .incident", has_text="second"), "Mark false")
    expect(new_button).to_be_visible()
    assert button.bounding_box() == position
    new_button.tap(force=True)
    page.clock.resume()
    get_button(page.locator("#alarms .incident", has_text="second"), "Acknowledge").tap()
    assert wait_until(lambda: service.store.alarms.get_alarm(alarm_id)["acknowledged_at"])
    assert service.store.alarms.get_alarm(alarm_id)["verdict"] is None


@desktop_only
def test_alarm_that_ended_unseen_sounds_until_acknowledged_by_keyboard(page, service):
    page.evaluate(COUNT_TONES)
    get_button(page, "Sound off").press("Enter")
    raise_alarm(service, "gone")
    service.delete("/v1/cameras?camera=gone")
    expect(page.locator("#summary")).to_contain_text("1 unseen alarm")
    expect(page.locator("#alarms .unseen").first).to_be_visible()
    page.wait_for_function("() => toneCount >= 4")  # the first two confirm the choice
    for _ in range(7):  # five views, the snapshot, the button
        page.keyboard.press("Tab")
    expect(get_button(page, "Acknowledge")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#summary")).not_to_contain_text("unseen")
    expect(get_button(page, "Unacknowledge")).to_be_focused()


def test_notification_link_opens_clip_and_timed_frames_after_sign_in(signed_out_page, service, screen):
    page, camera = signed_out_page, f"linked-{screen}"
    post_frame(service, camera)
    path = f"/v1/alarms/{raise_alarm(service, camera)['alarm']}"
    page.goto(f"/#alarm={path.rpartition('/')[2]}")
    page.get_by_label("Access token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("That token is wrong")
    assert_usable_layout(page)
    page.get_by_label("Access token").fill(service.token)
    page.keyboard.press("Enter")
    dialog = page.get_by_role("dialog", name=f"Fire at {camera}")
    dialog.get_by_label("Frame").press("Home")
    expect(dialog.locator("output")).to_contain_text(re.compile(r"\d:\d\d.* s before"))
    assert_loaded(dialog.locator("img"))

    def has_clip():
        post_frame(service, camera, make_scene_jpeg(fire=True))
        page.wait_for_timeout(500)
        return service.get(path).json()["has_clip"]

    wait_until(has_clip)
    expect(dialog.locator("video")).not_to_have_js_property("videoWidth", 0)
    assert_usable_layout(page)
    get_button(dialog, "Confirm real").click()
    expect(dialog).to_contain_text("Confirmed real")


def test_history_is_filtered_and_paged(page, service, screen):
    camera = f"history-{screen}"
    post_frame(service, camera)
    for index in range(14):
        details = {"alarm": f"{camera}-{index}", "label": "fire", "score": 0.9, "box": FIRE_BOX}
        service.store.announce_event(create_event("alarm_start", camera, **details))
        service.store.alarms.apply_action(details["alarm"], "end")
    service.store.alarms.apply_action(f"{camera}-0", "false")
    outcome = {"camera": camera, "verdict": "false", "raised_before": True, "still_raised": False, "firelike": False}
    write_alarm_outcomes(service.store.directory, "0" * 12, "2027-01-01T00:00:00+00:00", True, {f"{camera}-0": outcome})
    page.get_by_role("link", name="Alarms", exact=True).click()
    cards = page.locator("#history .incident")
    page.locator("[name=camera]").select_option(camera)
    expect(cards.filter(has_text=camera)).to_have_count(12)
    assert_usable_layout(page)
    get_button(page, "Older").click()
    expect(cards).to_have_count(2)
    expect(get_button(page, "Older")).to_be_disabled()
    page.get_by_label("Verdict").select_option("false")
    expect(cards).to_have_count(1)
    expect(cards).to_contain_text("The retrained model would no longer raise this alarm.")
    page.get_by_label("From").fill(str(date.today() + timedelta(days=2)))
    expect(cards).to_have_count(0)

    page.get_by_role("link", name="Report", exact=True).click()
    row = page.locator("#report tr", has_text=camera)
    expect(row.locator("[data-heading=Alarms]")).to_have_text("14")
    expect(row.locator("[data-heading=False]")).to_have_text("1")
    assert_usable_layout(page)


@desktop_only
def test_rejected_candidate_is_shown_after_failed_image_request(page, service):
    details = {"label": "fire", "score": 0.6, "box": FIRE_BOX, "width": 640, "height": 384}
    service.store.evidence.add_rejected_candidate("lamp", make_scene_jpeg(fire=True), **details)
    page.route("**/image", lambda route: route.abort(), times=1)
    page.get_by_role("link", name="Alarms", exact=True).click()
    page.get_by_label("Show").select_option("rejected")
    card = page.locator("#history .record", has_text="Rejected: Fire at lamp")
    expect(card.locator("rect.fire")).to_have_attribute("x", "128")
    expect(card.locator("img")).to_have_js_property("naturalWidth", 640)
