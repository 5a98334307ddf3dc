import os
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console.kit import QUIET_FLAGS, Site, find_chromium, serving

expect.set_options(timeout=15_000)


# Not for the session: Playwright keeps an event loop running in this thread, which other tests would find.
@pytest.fixture(scope="module")
def browser():
    if not (chromium := find_chromium()):
        stop = pytest.fail if os.environ.get("REQUIRE_BROWSER") == "1" else pytest.skip
        stop("the console's tests need Chromium: put chromium on PATH, or its path in CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET_FLAGS)


@pytest.fixture(scope="module")
def context(browser):
    permissions = ["clipboard-read", "clipboard-write"]
    return browser.new_context(locale="en-GB", timezone_id="Europe/Berlin", permissions=permissions)


@pytest.fixture
def site():
    site = Site()
    with serving(site.app) as site.url:
        yield site


@pytest.fixture
def page(context):
    page = context.new_page()
    yield page
    page.close()


@pytest.fixture
def visit(site, page):
    """Opens an address at the engine's time. The test fails on any script error or request elsewhere."""
    faults = []
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
    page.on("request", lambda request: request.url.startswith(site.url) or faults.append(request.url))

    def visit(place=""):
        page.clock.set_system_time(datetime.fromtimestamp(site.world.now, UTC))
        page.goto(f"{site.url}/#/{place}")

    yield visit
    assert faults == []
