"""On a screen 390 px wide."""

import pytest
from playwright.sync_api import expect

from duly.core.model.delivery import Result
from tests.console.browsing import field, leave, rows
from tests.console.kit import REJECTED

LONG = "send-the-monthly-invoices-to-every-customer-in-the-european-region"


@pytest.fixture(autouse=True)
def phone(site, page):
    page.set_viewport_size({"width": 390, "height": 844})
    site.put(
        LONG, answer=REJECTED, description="Word " * 40, owner="billing@example.com", tags={"a": "b" * 99}
    )
    site.advance(70)


@pytest.mark.parametrize(
    ("place", "table", "parts"),
    [
        ("jobs", "Jobs", "a.name, .badge, [type=checkbox]"),
        ("failed", "Failed runs", "a.name, .badge, button"),
        ("runs", "Runs", "a.name, .badge, button"),
    ],
)
def test_a_rows_name_state_and_action_are_in_view_together(page, visit, place, table, parts):
    visit(f"default/{place}")
    found = rows(page, table).locator(parts)
    expect(found).to_have_count(3)
    for part in found.all():
        expect(part).to_be_in_viewport(ratio=1)


def test_the_preview_comes_between_the_schedule_and_the_button(page, visit):
    visit("default/new")
    parts = [field(page, "Cron expression"), field(page, "Preview"), page.get_by_text("Create job")]
    tops = [part.bounding_box()["y"] for part in parts]
    assert tops == sorted(tops)


def test_no_page_scrolls_sideways(site, page, visit):
    site.call("PUT", f"targets/{LONG}", {"type": "http", "url": f"https://example.com/{LONG}"})
    site.call("PUT", "maintenance", {"note": LONG})
    for place in [
        "overview",
        "jobs",
        f"jobs/{LONG}",
        f"edit/{LONG}",
        "runs",
        "upcoming",
        "targets",
        "changes",
        "health",
    ]:
        leave(page, site.url)
        visit(f"default/{place}")
        expect(page.get_by_role("region", name="Maintenance")).to_be_visible()
        expect(page.locator(".loading")).to_have_count(0)
        widths = page.locator("html, .card > .scrolls").evaluate_all("all => all.map(e => e.scrollWidth)")
        assert max(widths) <= 390, place
    expect(page.get_by_role("link", name="Health", exact=True)).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("width", [390, 1100])
def test_the_longest_id_leaves_every_action_in_view(site, page, visit, width):
    longest = "w" * 128
    site.put(longest, {"delay": 5}, REJECTED)
    site.call("PUT", f"flows/{longest}", {"rate": 1})
    site.advance(10)
    page.set_viewport_size({"width": width, "height": 1400})
    for place, action in {"failed": "Redrive w", "runs": "Redrive w", "flows": "Delete w"}.items():
        leave(page, site.url)
        visit(f"default/{place}")
        expect(page.get_by_role("button", name=action)).to_be_in_viewport(ratio=1)
    page.get_by_role("button", name="Delete w").click()
    expect(page.get_by_role("dialog").get_by_role("button", name="Delete")).to_be_in_viewport(ratio=1)


def test_the_failing_host_healths_column_names_and_the_first_attempt_are_whole(site, page, visit):
    def is_whole(part):
        return part.evaluate("e => e.scrollWidth <= e.clientWidth && e.scrollHeight <= e.clientHeight")

    down = Result("unreachable", detail="The name could not be resolved: invoices.eu-west-1.example.com")
    site.put("down", {"delay": 5}, down, retry={"max_attempts": 8, "backoff": 1, "max_backoff": 1})
    site.advance(60)
    for place in ("overview", "failed"):
        leave(page, site.url)
        visit(f"default/{place}")
        assert is_whole(page.get_by_text("invoices.eu-west-1.example.com"))
    visit("default/jobs/down")
    assert is_whole(page.get_by_role("list", name="Attempts"))
    visit("default/health")
    backlog = rows(page, "Shards").first.get_by_text("overdue timer")
    assert backlog.evaluate("e => getComputedStyle(e, '::before').content") == '"Backlog"'
