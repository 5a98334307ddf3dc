"""Starting and ending maintenance, and its banner."""

import re

import pytest
from playwright.sync_api import expect

from duly.loopback import problem
from tests.console.browsing import YEARLY, confirm, fill, follow, jump, names, press


def banner(page):
    return page.get_by_role("region", name="Maintenance")


def test_maintenance_is_started_shown_on_every_page_of_its_namespace_and_ended(site, page, visit):
    visit()
    press(page, "Start maintenance")
    page.get_by_label("Note").fill("Database upgrade")
    page.get_by_label("Ends").select_option("In 1 hour")
    confirm(page, "Start maintenance")
    expect(banner(page)).to_contain_text(re.compile("Database upgrade.*role/on-call.*Ends Tue 1 Jun, 11:00"))
    assert site.call("GET", "maintenance")["on"]
    follow(page, "Jobs")
    expect(banner(page)).to_be_visible()
    visit("other/jobs")
    expect(banner(page)).to_have_count(0)
    fill(page, {"Namespace": "default"})
    page.keyboard.press("Enter")

    press(page, "End maintenance")
    confirm(page, "End maintenance")
    expect(banner(page)).to_have_count(0)
    assert not site.call("GET", "maintenance")["on"]


def test_anothers_maintenance_appears_by_itself(site, page, visit):
    with page.expect_response("**/maintenance"):
        visit("default/jobs")
    expect(page.locator(".loading")).to_have_count(0)
    site.call("PUT", "maintenance")
    jump(page, 30)
    expect(banner(page)).to_be_visible()


def test_a_reader_who_may_not_ask_about_maintenance_gets_the_page_without_a_complaint(site, page, visit):
    site.put("job", YEARLY)
    site.intercept = lambda request: request.path.endswith("/maintenance") and problem(403, "no")
    visit("default/jobs")
    expect(names(page)).to_have_text(["job"])
    expect(page.locator(".banner [aria-busy=false]")).to_be_empty()


def test_starting_maintenance_does_not_shorten_one_that_another_has_just_started(site, page, visit):
    visit()
    press(page, "Start maintenance")
    page.get_by_label("Ends").select_option("In 15 minutes")
    theirs = site.call("PUT", "maintenance", {"note": "Restore"})
    confirm(page, "Start maintenance")
    expect(page.get_by_role("alert")).to_contain_text("already on")
    assert site.call("GET", "maintenance") == theirs


@pytest.mark.parametrize("ended_first", [True, False])
def test_a_banner_that_is_out_of_date_does_not_end_anothers_maintenance(site, page, visit, ended_first):
    site.call("PUT", "maintenance", {"note": "Mine"})
    visit("default/jobs")
    press(page, "End maintenance")
    if ended_first:
        site.call("DELETE", "maintenance")
    theirs = site.call("PUT", "maintenance", {"note": "Restore"})
    confirm(page, "End maintenance")
    expect(page.get_by_role("alert")).to_contain_text("so it stays on")
    expect(page.locator(".maintenance")).to_contain_text("Restore")
    assert site.call("GET", "maintenance") == theirs


def test_a_next_run_that_falls_in_maintenance_is_not_counted_down_to(site, page, visit):
    site.put("soon")
    site.put("yearly", YEARLY)
    site.call("PUT", "maintenance", {"until": "2027-06-01T09:00Z"})
    visit("default/jobs")
    expect(page.locator("[data-due]")).to_have_text([re.compile("^Held by maint"), re.compile(r"^in \d+ d")])


def test_a_check_for_maintenance_that_fails_says_so_and_is_tried_again(site, page, visit):
    site.call("PUT", "maintenance")
    site.intercept = lambda request: request.path.endswith("/maintenance") and problem(500, "oops")
    visit("default/jobs")
    expect(page.get_by_text("Could not check whether maintenance is on")).to_be_visible()
    site.intercept = lambda request: None
    jump(page, 10)
    expect(page.locator(".banner")).to_have_text(re.compile("^Maintenance is on.*End maintenance$"))
