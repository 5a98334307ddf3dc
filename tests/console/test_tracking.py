"""Runs that were only accepted, and tracking in the form."""

from playwright.sync_api import expect

from duly.core.model.delivery import Result
from tests.console.browsing import field, follow, press, rows, title, why

MACHINE = {"type": "stepfunctions", "arn": "arn:aws:states:us-east-1:123456789012:stateMachine:close"}


def test_a_run_that_was_only_accepted_is_shown_so(site, page, visit):
    site.put("report", answer=Result("accepted", 202))
    site.advance(70)
    visit("default/runs")
    expect(rows(page, "Runs")).to_contain_text("Accepted")
    visit("default/jobs")
    expect(rows(page, "Jobs")).to_contain_text("Accepted")
    follow(page, "report")
    expect(why(page)).to_contain_text("Accepted")
    expect(page.get_by_role("main")).not_to_contain_text("Succeeded")


def test_the_form_edits_a_tracked_job(site, page, visit):
    site.put("job", {"cron": "0 9 * * *"}, target=MACHINE)
    visit("default/edit/job")
    page.get_by_text("Retries and policies").click()
    expect(field(page, "The result comes")).to_have_value("track")
    field(page, "If an execution or task fails").select_option("retry")
    press(page, "Save changes")
    expect(title(page)).to_have_text("job Active")
    spec = site.world.job().spec
    assert (spec.completion, spec.retry.on_failed_work) == ("track", "retry")
