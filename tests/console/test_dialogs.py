"""A dialog acts on the page that the reader sees, and loses nothing that they typed."""

import pytest
from playwright.sync_api import expect

from tests.console.browsing import confirm, field, fill, follow, press, rows, title
from tests.console.kit import BUSY


@pytest.fixture(autouse=True)
def targets(site):
    for namespace in ("prod", "staging"):
        site.call(
            "PUT", "targets/crm", {"type": "http", "url": f"https://{namespace}.example.com"}, namespace
        )


def test_a_dialog_that_is_still_loading_does_not_open_over_another_namespace(site, page, visit):
    visit("prod/targets")
    with site.slow("GET", "/prod/targets/crm"):
        press(page, "Edit crm")
        fill(page, {"Namespace": "staging"})
        page.keyboard.press("Enter")
        expect(rows(page, "Targets")).to_contain_text("staging.example.com")
    page.evaluate("untilAtRest()")
    expect(page.get_by_role("dialog")).to_have_count(0)
    press(page, "Edit crm")
    expect(page.get_by_role("dialog")).to_have_accessible_description("In the namespace staging")


def test_the_tap_that_leaves_the_namespace_field_does_not_reach_the_old_page(page, visit):
    visit("prod/targets")
    expect(rows(page, "Targets")).to_have_count(1)
    fill(page, {"Namespace": "staging"})
    assert not page.evaluate("document.activeElement.blur(), document.querySelector('tbody button')")


def test_a_namespace_that_is_refused_does_not_stay_in_its_field(page, visit):
    visit("prod/targets")
    fill(page, {"Namespace": "Staging"})
    press(page, "Delete crm")
    expect(page.get_by_role("dialog")).to_have_accessible_description("In the namespace prod")
    expect(page.locator(".top input")).to_have_value("prod")
    expect(page.locator(".toast")).to_contain_text("This is still prod")


def test_escape_keeps_what_was_typed_and_does_not_hide_a_save_that_is_under_way(site, page, visit):
    visit("prod/flows")
    press(page, "New flow")
    fill(page, {"Name": "crm"})
    for _ in range(3):
        page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_contain_text("Go back discards it")
    with site.slow("PUT", "/flows/crm"):
        confirm(page, "Create flow")
        page.keyboard.press("Escape")
        expect(field(page, "Name")).to_have_value("crm")
    expect(rows(page, "Flows")).to_have_count(1)


def test_a_field_that_is_changed_back_after_a_lost_reply_is_saved(site, page, visit):
    site.call("PUT", "flows/crm", {"rate": 5})
    site.lose_next_reply("PUT", "/flows/crm")
    visit("default/flows")
    press(page, "Edit crm")
    for rate, said in {"9": "no reply", "5": "Saved crm."}.items():
        fill(page, {"Attempts a second": rate})
        confirm(page, "Save changes")
        expect(page.get_by_text(said)).to_be_visible()
    assert site.call("GET", "flows/crm")["rate"] == 5


def test_deleting_the_only_row_of_the_last_page_leads_to_the_page_before(site, page, visit):
    for number in range(26):
        site.call("PUT", f"flows/flow-{number:02}", {"rate": 1})
    visit("default/flows")
    follow(page, "Next")
    press(page, "Delete flow-25")
    confirm(page, "Delete")
    expect(rows(page, "Flows")).to_have_count(25)
    expect(title(page)).to_have_text("Flows")


def test_a_subscription_that_is_corrected_no_longer_shows_its_old_failure(site, page, visit):
    site.call("PUT", "subscriptions/team", {"target": {"type": "http", "url": "https://old.example.com/"}})
    site.answers["team"] = BUSY
    site.call("POST", "subscriptions/team/test")
    site.advance(600)
    visit("default/subscriptions")
    expect(rows(page, "Subscriptions")).to_contain_text("Try later")
    press(page, "Edit team")
    fill(page, {"URL": "https://new.example.com/"})
    confirm(page, "Save changes")
    expect(rows(page, "Subscriptions")).to_contain_text("Testing")
    site.answers.clear()
    site.advance(5)
    assert site.call("GET", "subscriptions/team")["status"]["waiting"] == 0
