import pytest
from playwright.sync_api import expect

from tests.dashboard.browser import CHROMIUM, chromium

expect.set_options(timeout=30_000)


# Playwright keeps an event loop running, which must be gone before other areas' tests start theirs.
@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("Chromium is not on PATH")
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    """A tab that fails its test on a script error, a broken policy or a request to another host."""
    faults = []
    screen = {"viewport": {"width": 1280, "height": 900}, "timezone_id": "UTC"}
    with browser.new_context(**screen) as context:
        tab = context.new_page()
        tab.on("pageerror", lambda error: faults.append(error.stack))
        tab.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        tab.on("request", lambda call: "//127.0.0.1:" in call.url or faults.append(call.url))
        yield tab
    assert not faults
