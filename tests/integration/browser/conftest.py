"""One service and one Chromium for each test module. Each test starts with a site that has no camera."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from emberwatch.events.store import EventStore
from tests.service.harness import SERVE_COMMAND, run_service
from tests.support.color_model import write_color_model

TOKEN = "s3cret-token"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
CHROMIUM_ARGUMENTS = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True},
}
CAMERAS_YAML = """\
# A comment that must survive.
rule: {hold_s: 0.1}
drift: {sample_every_s: 0, window: 3, persistence: 2}
max_disk_mb: ${DISK_MB}
"""

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running on this thread, so it must not outlive the module."""
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=CHROMIUM_ARGUMENTS)


@pytest.fixture(scope="module")
def shared_service(tmp_path_factory, browser):
    directory = tmp_path_factory.mktemp("site")
    (directory / "cameras.yaml").write_text(CAMERAS_YAML)
    write_color_model(directory / "model.onnx", run_id="run-1")
    command = [*SERVE_COMMAND, "--model", "model.onnx", "--state", "state"]
    with run_service(command, directory, EMBERWATCH_TOKEN=TOKEN, DISK_MB="100") as client:
        client.headers["authorization"] = f"Bearer {TOKEN}"
        with EventStore(directory / "state") as store:
            client.token, client.store = TOKEN, store
            yield client


@pytest.fixture
def service(shared_service):
    yield shared_service
    for camera in shared_service.store.cameras.list_cameras():
        shared_service.store.cameras.remove_camera(camera["camera"])
    for alarm in shared_service.store.alarms.list_unresolved_alarms():
        shared_service.store.alarms.apply_action(alarm["alarm"], "acknowledge")
    (shared_service.directory / "cameras.yaml").write_text(CAMERAS_YAML)


@pytest.fixture(params=SCREENS)
def screen(request):
    return request.param


@pytest.fixture
def signed_out_page(browser, service, screen):
    """Fail the test if the page throws, violates its security policy, or requests another origin."""
    origin, errors = str(service.base_url), []
    context = browser.new_context(base_url=origin, **SCREENS[screen])
    page = context.new_page()
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
    page.on("request", lambda request: request.url.startswith((origin, "blob:", "data:")) or errors.append(request.url))
    yield page
    context.close()
    assert errors == []


@pytest.fixture
def page(signed_out_page, service):
    signed_out_page.request.post("/v1/session", data={"token": service.token})
    signed_out_page.goto("/")
    return signed_out_page
