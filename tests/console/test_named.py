"""Flows, calendars, targets and subscriptions."""

import re

import pytest
from playwright.sync_api import expect

from duly.loopback import Request
from tests.console.browsing import confirm, field, fill, follow, press, rows

URL = "https://hooks.example.com/secret-path"


@pytest.mark.parametrize(
    ("noun", "typed", "stored", "shown", "retyped", "changed"),
    [
        (
            "flow",
            {"Attempts a second": "0.5"},
            {"rate": 0.5},
            "0.5 a second",
            {"State": "Paused"},
            {"paused": True},
        ),
        (
            "calendar",
            {"Excluded dates": "2027-12-26\n2027-12-25"},
            {"dates": ["2027-12-25", "2027-12-26"]},
            "2 dates",
            {"Excluded dates": ""},
            {"dates": []},
        ),
        (
            "calendar",
            {"Public holidays": "US, de-by", "Open dates": "2027-10-11"},
            {"holidays": ["DE-BY", "US"], "open": ["2027-10-11"]},
            "DE-BY",
            {"Public holidays": "", "Open dates": ""},
            {"holidays": [], "open": []},
        ),
        ("target", {"URL": URL}, {"url": URL}, URL, {"Method": "PUT"}, {"method": "PUT"}),
        (
            "subscription",
            {"URL": URL, "Format": "Slack"},
            {"format": "slack"},
            "hooks.example.comfailing",
            {"Only this tag": "team=eu"},
            {"tag": "team=eu"},
        ),
    ],
)
def test_each_kind_is_created_edited_and_deleted(
    site, page, visit, noun, typed, stored, shown, retyped, changed
):
    plural = f"{noun}s".title()
    visit()
    follow(page, "Resources")
    follow(page, plural)
    press(page, f"New {noun}")
    fill(page, {"Name": "main"} | typed)
    confirm(page, f"Create {noun}")
    expect(rows(page, plural)).to_contain_text(shown)
    created = site.call("GET", f"{noun}s/main")
    assert created.items() >= stored.items()

    press(page, "Edit main")
    fill(page, retyped)
    confirm(page, "Save changes")
    expect(page.get_by_text("Saved main.")).to_be_visible()
    assert site.call("GET", f"{noun}s/main") == created | changed

    press(page, "Delete main")
    confirm(page, "Delete")
    expect(page.get_by_text(f"No {noun}s yet")).to_be_visible()


def test_a_new_one_never_replaces_another_and_a_refusal_is_shown_at_its_field(site, page, visit):
    site.call("PUT", "flows/crm", {"rate": 5})
    visit("default/flows")
    press(page, "New flow")
    fill(page, {"Name": "crm", "Attempts at once": "many"})
    confirm(page, "Create flow")
    expect(field(page, "Name")).to_have_accessible_description(re.compile("already exists"))
    fill(page, {"Name": "other"})
    confirm(page, "Create flow")
    expect(field(page, "Attempts at once")).to_be_focused()
    expect(field(page, "Attempts at once")).to_have_accessible_description(re.compile("whole number"))
    assert [flow["rate"] for flow in site.call("GET", "flows")["items"]] == [5]


def test_an_edit_keeps_what_another_changed_meanwhile(site, page, visit):
    site.call("PUT", "calendars/off", {"weekdays": ["SUN"]})
    visit("default/calendars")
    press(page, "Edit off")
    page.get_by_label("Sat").check()
    site.call("PUT", "calendars/off", {"weekdays": ["SUN"], "dates": ["2027-12-25"]})
    confirm(page, "Save changes")
    expect(rows(page, "Calendars")).to_contain_text(re.compile("2027-12-25.*Sat, Sun"))


def test_a_subscription_keeps_its_exact_parameters_and_can_be_tested(site, page, visit):
    parameters = b'{"MetricData":[{"MetricName":"<duly.notice>","Value":1.50}],"Namespace":"a"}'
    target = b'{"type":"aws","service":"cloudwatch","action":"PutMetricData"}'
    address = "/v1/namespaces/default/subscriptions/main"
    body = b'{"target":%s,"parameters":%s}' % (target, parameters)
    assert site.answer(Request("PUT", address, "", {}, body)).status == 201
    visit("default/subscriptions")
    press(page, "Edit main")
    page.get_by_label("Skipped").uncheck()
    confirm(page, "Save changes")
    expect(rows(page, "Subscriptions")).not_to_contain_text("skipped")
    assert parameters in site.answer(Request("GET", address, "", {}, b"")).body
    press(page, "Test main")
    expect(rows(page, "Subscriptions")).to_contain_text("Testing")


def test_a_reader_is_told_why_subscriptions_are_closed_and_sees_the_rest(site, page, visit):
    site.call("PUT", "flows/crm", {"rate": 5})
    site.let_only_read()
    visit("default/subscriptions")
    expect(page.get_by_text("You may not read subscriptions")).to_be_visible()
    follow(page, "Flows")
    expect(rows(page, "Flows")).to_contain_text("5 a second")


def test_anothers_change_to_the_same_field_is_named_before_it_is_replaced(site, page, visit):
    site.call("PUT", "calendars/off", {"dates": ["2027-12-24"]})
    visit("default/calendars")
    press(page, "Edit off")
    fill(page, {"Excluded dates": "2027-12-24\n2027-12-26"})
    site.call("PUT", "calendars/off", {"dates": ["2027-12-24", "2027-12-25"]})
    confirm(page, "Save changes")
    expect(field(page, "Excluded dates")).to_have_accessible_description(
        re.compile("entered 2027-12-25 here")
    )
    assert site.call("GET", "calendars/off")["dates"] == ["2027-12-24", "2027-12-25"]
    confirm(page, "Save changes")
    expect(page.get_by_text("Saved off.")).to_be_visible()
    assert site.call("GET", "calendars/off")["dates"] == ["2027-12-24", "2027-12-26"]


def test_one_that_is_in_use_is_deleted_only_after_its_jobs_are_named(site, page, visit):
    site.call("PUT", "flows/crm", {"rate": 5})
    site.put("payroll", flow="crm")
    visit("default/flows")
    press(page, "Delete crm")
    page.get_by_role("dialog").get_by_role("button", name="Delete", exact=True).click()
    expect(page.get_by_text("in use by the job payroll")).to_be_visible()
    assert site.call("GET", "flows/crm")["rate"] == 5
    confirm(page, "Delete anyway")
    expect(page.get_by_text("No flows yet")).to_be_visible()
