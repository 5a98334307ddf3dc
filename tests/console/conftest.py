import os
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console.browsing import WATCH_REQUESTS
from tests.console.kit import QUIET_FLAGS, Site, find_chromium, serving

expect.set_options(timeout=15_000)


# Not for the session: Playwright keeps an event loop running in this thread, which other tests would find.
@pytest.fixture(scope="module")
def browser():
    if not (chromium := find_chromium()):
        stop = pytest.fail if os.environ.get("REQUIRE_BROWSER") == "1" else pytest.skip
        stop("the console's tests need Chromium: put chromium on PATH, or its path in CHROMIUM")
    with sync_playwright() as playwright:
        # Set for the process: an emulated zone can be lost when a page moves to another site.
        env = {**os.environ, "TZ": "Europe/Berlin"}
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET_FLAGS, env=env)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def page(browser):
    """One tab, since a new one costs more than most tests. Each test's site is an origin of its own."""
    page = browser.new_page(locale="en-GB", permissions=["clipboard-read", "clipboard-write"])
    page.add_init_script(WATCH_REQUESTS)
    return page


@pytest.fixture
def site():
    site = Site()
    with serving(site.app) as site.url:
        yield site


@pytest.fixture
def visit(site, page):
    """Opens an address at the engine's time. The test fails on any script error or request elsewhere."""
    faults = []
    watchers = {
        "pageerror": lambda error: faults.append(error.stack),
        "console": lambda line: "Content Security" in line.text and faults.append(line.text),
        "request": lambda request: request.url.startswith(site.url) or faults.append(request.url),
    }
    for event, watcher in watchers.items():
        page.on(event, watcher)

    def visit(place=""):
        page.clock.set_system_time(datetime.fromtimestamp(site.world.now, UTC))
        page.goto(f"{site.url}/#/{place}")

    yield visit
    for event, watcher in watchers.items():
        page.remove_listener(event, watcher)
    page.goto("about:blank")
    assert faults == []
