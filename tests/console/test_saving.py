"""A job's form says truly what it did, and stores what the reader meant."""

import re

import pytest
from playwright.sync_api import expect

from duly.client import Client
from duly.console import mount
from duly.console.proxy import forward
from duly.ports import Page
from tests.console.browsing import YEARLY, confirm, field, fill, follow, press, title
from tests.support.served import serving

URL = "https://example.com/orders"
ORDERS = {"Id": "orders", "Cron expression": "0 9 * * *", "URL": URL}


def test_a_paused_job_with_the_same_id_and_settings_is_not_passed_off_as_created(site, page, visit):
    for attempt in range(2):
        visit("default/new")
        fill(page, ORDERS)
        press(page, "Create job")
        if not attempt:
            expect(title(page)).to_have_text("orders Active")
            site.call("POST", "jobs/orders/pause")
    expect(field(page, "Id")).to_have_accessible_description(re.compile("already exists. It is paused"))


@pytest.mark.parametrize("another_edits", [False, True])
def test_a_field_that_is_changed_back_after_a_lost_reply_is_saved(site, page, visit, another_edits):
    site.put("job", YEARLY, owner="first")
    site.lose_next_reply("POST", "/batch")
    visit("default/edit/job")
    fill(page, {"Owner": "second"})
    press(page, "Save changes")
    expect(page.get_by_role("alert")).to_have_text("no reply")
    fill(page, {"Owner": "first"})
    if another_edits:
        site.call("PATCH", "jobs/job", {"timeout": 45})
        press(page, "Save changes")
        expect(page.get_by_role("alert")).to_contain_text("Someone changed this job")
    press(page, "Save changes")
    expect(page.get_by_text("Saved job.")).to_be_visible()
    job = site.call("GET", "jobs/job")
    assert (job["owner"], job["timeout"]) == ("first", 45 if another_edits else 30)


def test_cancel_while_a_new_job_is_being_checked_creates_nothing(site, page, visit):
    visit("default/new")
    fill(page, ORDERS)
    with site.slow("POST", "/batch"):
        press(page, "Create job")
        follow(page, "Cancel")
        expect(title(page)).to_have_text("Jobs")
    expect(page.locator(".toast")).to_contain_text("Nothing was saved")
    assert site.call("GET", "jobs")["items"] == []


def test_cancel_is_refused_once_the_job_has_been_sent(site, page, visit):
    visit("default/new")
    fill(page, ORDERS)
    with site.slow("PUT", "/jobs/orders"):
        with page.expect_request(lambda request: request.method == "PUT"):
            press(page, "Create job")
        follow(page, "Cancel")
        expect(page.get_by_role("alert")).to_contain_text("too late to cancel")
    expect(title(page)).to_have_text("orders Active")


def test_tags_or_headers_in_another_notation_are_refused_and_not_stored_as_others(site, page, visit):
    visit("default/new")
    fill(page, ORDERS)
    for label, text in [
        ("Tags", "team=billing, env=prod"),
        ("Tags", "team=billing env=prod"),
        ("Tags", "tier: gold"),
        ("Headers", "X-A: 1, X-B: 2"),
    ]:
        fill(page, {label: text})
        press(page, "Create job")
        expect(field(page, label)).to_have_accessible_description(re.compile(f"{text}.*one to a line"))
    fill(page, {"Tags": "aws:team=Sales, EU\nurgent", "Headers": "Accept: a/b; q=1, c/d"})
    press(page, "Create job")
    expect(title(page)).to_have_text("orders Active")
    assert site.call("GET", "jobs/orders")["tags"] == {"aws:team": "Sales, EU", "urgent": ""}


@pytest.mark.parametrize("typed", ["9:00", "05.01.2027 10:00"])
def test_a_time_that_is_not_understood_gets_an_example_in_the_jobs_zone(page, visit, typed):
    visit("default/new")
    fill(page, ORDERS | {"Start": typed})
    press(page, "Create job")
    example = re.compile("like 2027-03-14T09:30, which is read in 'Europe/Berlin'")
    expect(field(page, "Start")).to_have_accessible_description(example)


def test_through_duly_ui_a_reader_is_refused_in_place_and_keeps_what_they_typed(site, page, visit):
    site.put("job", YEARLY)
    site.call("PUT", "flows/crm", {"rate": 5})
    site.let_only_read()
    with serving(site.api) as api, Client(api) as client, serving(mount(forward(client))) as site.url:
        visit("default/edit/job")
        fill(page, {"Owner": "mine"})
        press(page, "Save changes")
        expect(page.get_by_role("alert")).to_contain_text("403 Forbidden")
        expect(field(page, "Owner")).to_have_value("mine")
        visit("default/flows")
        press(page, "Edit crm")
        fill(page, {"Attempts a second": "9"})
        press(page, "Save changes")
        expect(page.get_by_role("alert")).to_contain_text("403 Forbidden")
        expect(field(page, "Attempts a second")).to_have_value("9")
    assert (site.call("GET", "jobs/job")["owner"], site.call("GET", "flows/crm")["rate"]) == (None, 5)


def test_through_duly_ui_a_request_keeps_its_condition(site, page, visit):
    site.call("PUT", "maintenance", {"note": "Mine"})
    with serving(site.api) as api, Client(api) as client, serving(mount(forward(client))) as site.url:
        visit("default/jobs")
        press(page, "End maintenance")
        confirm(page, "End maintenance")
        expect(page.get_by_text("Ended maintenance.")).to_be_visible()
    assert site.asked("/maintenance", "DELETE")[0].headers["if-match"].startswith('"')


def test_a_job_that_the_list_does_not_have_yet_is_shown_and_is_not_created_twice(site, page, visit):
    site.world.store.query_index = lambda range, limit, after=None: Page([], None)
    for attempt in range(2):
        visit("default/jobs")
        expect(page.get_by_text("No jobs yet")).to_be_visible()
        visit("default/new")
        fill(page, ORDERS)
        press(page, "Create job")
        if not attempt:
            expect(title(page)).to_have_text("orders Active")
    expect(field(page, "Id")).to_have_accessible_description(re.compile("already exists"))
