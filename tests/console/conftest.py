import os
import subprocess
from dataclasses import replace
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from duly.loopback import listen, url_of
from tests.console.browsing import WATCH_REQUESTS, leave
from tests.console.kit import QUIET_FLAGS, Site, find_chromium
from tests.support.served import serving

expect.set_options(timeout=15_000)

ESBUILD = Path(__file__).with_name("tools") / "node_modules" / ".bin" / "esbuild"
# Without RenderDocument a tab keeps its frame from page to page. This list replaces Playwright's own.
QUICK = "--disable-features=RenderDocument,PaintHolding,HttpsUpgrades,MediaRouter,OptimizationHints"


# Not for the session: Playwright keeps an event loop running in this thread, which other tests would find.
@pytest.fixture(scope="package")
def browser():
    if not (chromium := find_chromium()):
        stop = pytest.fail if os.environ.get("REQUIRE_BROWSER") == "1" else pytest.skip
        stop("the console's tests need Chromium: put chromium on PATH, or its path in CHROMIUM")
    with sync_playwright() as playwright:
        # Set for the process: an emulated zone can be lost when a page moves to another site.
        env = {**os.environ, "TZ": "Europe/Berlin"}
        browser = playwright.chromium.launch(executable_path=chromium, args=[*QUIET_FLAGS, QUICK], env=env)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def tab(browser):
    """One for a file, since a new one costs more than most tests."""
    with browser.new_page(locale="en-GB", permissions=["clipboard-read", "clipboard-write"]) as tab:
        tab.add_init_script(WATCH_REQUESTS)
        yield tab


@pytest.fixture(scope="module")
def listener():
    """A file's sites take turns on one origin, so its tab fetches and compiles the console only once."""
    with listen(0) as listener:
        yield listener


@pytest.fixture(scope="package")
def script():
    """The console's modules in one file, which loads sooner. Without esbuild they are loaded one by one."""
    entry = files("duly.console") / "static" / "app.js"
    if not ESBUILD.exists():
        return entry.read_bytes()
    return subprocess.check_output([ESBUILD, entry, "--bundle", "--format=esm", "--tree-shaking=false"])


@pytest.fixture
def site(listener, script):
    site = Site()

    def with_files_kept(request):
        reply = site.app(request)
        if request.path == "/app.js":
            reply = replace(reply, body=script)
        if request.path.endswith((".js", ".css", ".svg")):
            return replace(reply, headers=reply.headers | {"Cache-Control": "max-age=3600"})
        return reply

    with serving(with_files_kept, listener.dup()) as site.url:
        yield site


@pytest.fixture
def page(tab, listener, site):
    yield tab
    leave(tab, url_of(listener))
    tab.evaluate("localStorage.clear(), sessionStorage.clear()")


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
    assert faults == []
