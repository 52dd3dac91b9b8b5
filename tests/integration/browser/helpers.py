import pytest
from playwright.sync_api import expect

desktop_only = pytest.mark.parametrize("screen", ["desktop"])
phone_only = pytest.mark.parametrize("screen", ["phone"])

_FIND_SMALL_TARGETS = """() => [...document.querySelectorAll("a, button, input, select")]
  .filter((node) => node.checkVisibility())
  .filter((node) => Math.min(node.offsetWidth, node.offsetHeight) < 44)
  .map((node) => node.outerHTML)"""
_FIND_OVERFLOW = """() => [document.documentElement, ...document.querySelectorAll("dialog[open]")]
  .filter((node) => node.scrollWidth > node.clientWidth)
  .map((node) => node.tagName)"""


def get_button(parent, name):
    return parent.get_by_role("button", name=name, exact=True)


def assert_loaded(image):
    expect(image).to_be_visible()
    expect(image).not_to_have_js_property("naturalWidth", 0)


def assert_usable_layout(page):
    assert page.evaluate(_FIND_SMALL_TARGETS) == []
    assert page.evaluate(_FIND_OVERFLOW) == []
