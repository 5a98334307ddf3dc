"""The focus stays near what the reader was doing."""

from playwright.sync_api import expect

from duly.loopback import problem
from tests.console.browsing import ONCE, YEARLY, names, why
from tests.console.kit import REJECTED, TIMEOUT


def test_after_a_redrive_the_focus_is_on_the_next_row_and_a_second_enter_does_nothing(site, page, visit):
    site.put("last", {"delay": 5}, REJECTED)
    site.put("doubtful", {"delay": 10}, TIMEOUT, retry={"max_attempts": 1})
    site.put("first", {"delay": 15}, REJECTED)
    site.advance(20)
    visit("default/failed")
    page.get_by_role("button", name="Redrive first").press("Enter")
    expect(page.locator("tr:focus")).to_contain_text("doubtful")
    for key in ["Enter", "Tab", "Tab", "Enter"]:
        page.keyboard.press(key)
    page.get_by_role("button", name="Force redrive").press("Enter")
    expect(page.locator("tr:focus")).to_contain_text("last")
    assert len(site.asked("/redrive", "POST")) == 3


def test_after_a_redrive_on_a_jobs_page_the_focus_is_in_the_explanation(site, page, visit):
    site.put("job", ONCE, REJECTED)
    site.advance(10)
    visit("default/jobs/job")
    page.get_by_role("button", name="Redrive").press("Enter")
    expect(why(page).get_by_role("button", name="Cancel run")).to_be_visible()
    expect(why(page)).to_be_focused()


def test_on_the_last_page_the_focus_is_at_the_start_of_the_list(site, page, visit):
    for number in range(26):
        site.world.put(f"job-{number:02}", cron="0 0 1 1 *")
    visit("default/jobs")
    page.get_by_role("link", name="Next").press("Enter")
    expect(names(page)).to_have_text(["job-25"])
    page.keyboard.press("Tab")
    expect(page.get_by_label("Select all")).to_be_focused()


def test_an_error_in_a_dialog_leaves_the_focus_on_its_button(site, page, visit):
    site.put("job", YEARLY)
    visit("default/jobs/job")
    site.intercept = lambda request: request.path.endswith("/trigger") and problem(429, "busy")
    page.get_by_role("button", name="Run now").press("Enter")
    page.keyboard.press("Enter")
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_role("alert")).to_have_text("busy")
    expect(dialog.get_by_role("button", name="Run now")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator(".heading :focus")).to_have_text("Run now")


def test_the_actions_for_ticked_jobs_are_one_tab_stop_from_any_tick(site, page, visit):
    for id in "abc":
        site.put(id, YEARLY)
    visit("default/jobs")
    page.get_by_label("Select c").press("Space")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Pause")).to_be_focused()
