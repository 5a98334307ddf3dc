"""Redrives, backfills and cancels reach the runs that the reader was told of, and say how they went."""

import re

import pytest
from playwright.sync_api import expect

from tests.console.browsing import ONCE, confirm, jump, names, press, rows, why
from tests.console.kit import BUSY, OK, REJECTED


def test_redrive_all_leaves_the_runs_that_failed_after_it_counted(site, page, visit):
    for number in range(7):
        site.put(f"job-{number}", {"delay": 5 if number < 4 else 20}, REJECTED)
    site.advance(10)
    visit("default/failed")
    press(page, "Redrive all")
    expect(page.get_by_role("dialog")).to_contain_text("Redrive 4 runs?")
    site.advance(20)
    confirm(page, "Redrive")
    expect(names(page)).to_have_count(3)
    assert [site.runs(f"job-{number}")[0]["redrives"] for number in range(7)] == [1, 1, 1, 1, 0, 0, 0]


def test_a_redriven_run_stays_in_sight_until_the_target_is_mended_and_took_leaves_out_the_wait(
    site, page, visit
):
    site.put("job", ONCE, REJECTED, retry={"max_backoff": "15s"})
    site.advance(600)
    site.answers["job"] = BUSY
    visit("default/failed")
    page.get_by_role("button", name="Redrive job").click()
    redriven = page.get_by_role("region", name="Just redriven")
    expect(redriven).to_contain_text("Pending")
    for answer, shown in [(BUSY, "503.*Retrying"), (OK, "Succeeded")]:
        site.answers["job"] = answer
        site.advance(30)
        jump(page, 30)
        expect(redriven).to_contain_text(re.compile(shown))
    redriven.get_by_role("link").click()
    expect(rows(page, "Runs").get_by_role("cell").nth(3)).to_have_text(re.compile(r"^\d+ m?s$"))


def pause_for(site, seconds, *, resume=True):
    site.call("POST", "jobs/job/pause")
    site.world.outage(seconds)
    if resume:
        site.call("POST", "jobs/job/resume")


@pytest.mark.parametrize("resume", [True, False])
def test_a_backfill_offers_the_whole_of_a_long_pause_in_one_named_zone(site, page, visit, resume):
    site.put("job", {"cron": "30 * * * *"})
    pause_for(site, 70 * 3600, resume=resume)
    visit("default/jobs/job")
    press(page, "Backfill")
    confirm(page, "Count the runs")
    said = "Backfill 70 runs.*from 2027-06-01 08:30 UTC to 2027-06-04 05:30 UTC"
    expect(page.get_by_role("dialog")).to_have_text(re.compile(said))


@pytest.mark.parametrize(("every", "hours_since", "skipped"), [(600, 18, 420), (60, 2, 4200)])
def test_a_backfill_runs_all_of_a_long_pause_that_is_behind_many_runs(
    site, page, visit, every, hours_since, skipped
):
    site.put("job", {"every": every}, jitter=0)
    pause_for(site, 70 * 3600, resume=True)
    site.advance(hours_since * 3600)
    visit("default/jobs/job")
    press(page, "Backfill")
    confirm(page, "Count the runs")
    expect(page.get_by_role("dialog")).to_have_text(re.compile(f"^Backfill {skipped:,} runs"))
    confirm(page, "Backfill")
    expect(page.get_by_text(f"Backfilling {skipped:,} runs.")).to_be_visible()
    runs = site.world.history("job")
    assert sum(run.count for run in runs if run.origin == "backfill") == skipped


def test_a_backfill_that_needs_too_many_requests_is_refused_and_runs_nothing(site, page, visit):
    site.put("job", {"every": 5}, paused=True)
    site.world.outage(20 * 86400)
    visit("default/jobs/job")
    press(page, "Backfill")
    confirm(page, "Count the runs")
    expect(page.get_by_role("dialog")).to_contain_text("too long for the console", timeout=30_000)
    assert site.runs("job") == []


def start_backfill(site):
    site.put("job", overlap="allow", retry={"backoff": "1h"})
    pause_for(site, 6000)
    site.call("POST", "jobs/job/backfill", {"start": "2027-06-01T08:01Z", "end": "2027-06-01T09:40Z"})


def occurrences(site, state):
    return sum(run["count"] for run in site.runs("job") if run["state"] == state)


def test_cancelling_one_run_of_a_backfill_leaves_the_rest(site, page, visit):
    start_backfill(site)
    site.answers["job"] = BUSY
    site.advance(2)
    first = site.runs("job")[-1]
    visit(f"default/jobs/job?run={first['id']}")
    press(page, "Cancel run")
    expect(page.get_by_label("Cancel the rest of its backfill too")).not_to_be_checked()
    confirm(page, "Cancel run")
    expect(page.locator(".toast")).to_contain_text("Cancelled the Tue 1 Jun, 10:01:00 run")
    assert (occurrences(site, "cancelled"), occurrences(site, "pending") > 50) == (1, True)


def test_a_waiting_span_is_cancelled_from_its_row_and_is_not_said_to_have_run(site, page, visit):
    start_backfill(site)
    visit("default/jobs/job")
    expect(rows(page, "Runs")).to_contain_text("100 occurrences")
    site.advance(2)
    rows(page, "Runs").last.get_by_role("link").click()
    expect(why(page)).to_contain_text("Chosen time")
    why(page).get_by_role("button", name=re.compile(r"Cancel \d\d runs")).click()
    site.advance(1)
    confirm(page, "Cancel runs")
    expect(page.locator(".toast")).to_contain_text("that were waiting")
    left = occurrences(site, "cancelled")
    assert left + occurrences(site, "succeeded") == 100
    expect(page.locator(".toast")).not_to_contain_text("10:01:00")
    press(page, "Backfill")
    confirm(page, "Count the runs")
    cause = f"{100 - left} already ran or will run, and {left} got cancelled"
    expect(page.get_by_role("alert")).to_contain_text(cause)


def test_a_minute_in_which_most_runs_failed_is_not_explained_by_a_success(site, page, visit):
    site.put("job", {"every": 5})
    site.advance(77)
    site.answers["job"] = REJECTED
    site.advance(60)
    visit("default/jobs/job?at=2027-06-01T08:01Z")
    expect(why(page)).to_contain_text("12 runs: 8 failed, 4 succeeded. The 08:01:20 UTC run failed")
