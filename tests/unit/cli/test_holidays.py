"""Public holidays and business days, as a user sets them up. Today is 1 June 2027."""

import pytest

from duly.testing import Sandbox
from tests.support.served import HOOK


def days(duly, arguments):
    return [time[5:10] for time in duly.ok(f"preview {arguments} --count 3 --json").json()["times"]]


def test_a_calendar_takes_holidays_and_open_dates_and_keeps_them_through_other_edits(duly):
    duly.ok("calendar set off --holidays xnys,de-by --open 2027-07-05")
    duly.ok("calendar set off 2027-07-07 --weekdays SAT,SUN")
    duly.ok("calendar add off 2027-12-23")
    assert duly.ok("calendar show off").out.splitlines() == [
        "closed every SAT, SUN",
        "closed on the holidays of DE-BY, XNYS",
        "open on 2027-07-05",
        "2027-07-07",
        "2027-12-23",
    ]
    assert days(duly, "@daily --exclude off --after 2027-07-02T12:00Z") == ["07-05", "07-06", "07-08"]
    assert days(duly, "@daily --exclude off --after 2027-06-16T12:00Z") == ["06-17", "06-21", "06-22"]


@pytest.mark.parametrize(("code", "words"), [("Narnia", "ISO code"), ("DE-XX", "use one of BB, BE")])
def test_an_unknown_place_is_refused(duly, code, words):
    assert words in duly.run(f"calendar set off --holidays {code}").err


def test_a_jobs_file_declares_them_and_an_export_changes_nothing(duly, tmp_path):
    (file := tmp_path / "jobs.yaml").write_text(f"""
calendars:
  off: {{holidays: NO, open: [2027-12-25]}}
  us: {{holidays: US}}
jobs:
  pay: {{schedule: {{cron: 0 9 * * *, business_day: 3, exclude: us}}, target: {{type: http, url: "{HOOK}"}}}}
  bill: {{schedule: {{cron: 0 9 31 * *, short_month: last}}, target: {{type: http, url: "{HOOK}"}}}}
""")
    duly.ok(f"apply {file}")
    assert duly.client.get_calendar("off")["holidays"] == ["NO"]
    assert (days(duly, "pay"), days(duly, "bill")) == (
        ["06-03", "07-06", "08-04"],
        ["06-30", "07-31", "08-31"],
    )
    file.write_text(duly.ok("export").out)
    duly.ok(f"apply {file}")
    assert [job["version"] for job in duly.client.list_jobs()] == [1, 1]


def test_why_says_that_a_job_runs_only_on_its_business_day(duly):
    duly.ok(f"create a --cron '0 9 * * *' --business-day -1 --to {HOOK}")
    assert "the last business day" in duly.ok("why a --at 2027-07-31T09:00Z").out
    assert "moved" not in duly.ok("why a --at 2027-07-30T09:00Z").out
    assert "business_day" not in duly.ok("edit a --delay 1h --json").json()["schedule"]


@pytest.mark.parametrize(
    ("last", "is_named"), [("2026-12-25", True), ("2027-07-05", True), ("2027-12-25", False)]
)
def test_a_calendar_that_runs_out_is_pointed_out(duly, last, is_named):
    commands = [
        f"calendar set off {last}",
        "calendar show off",
        "preview @daily --exclude off",
        "doctor --no-canary",
    ]
    for outcome in map(duly.run, commands):
        assert (f"last date in the calendar off is {last}" in outcome.out + outcome.err) == is_named
    assert duly.ok("calendar set off --holidays US").err == ""


def test_the_sandbox_runs_a_job_on_its_business_days():
    with Sandbox(now="2027-01-01T00:00:00Z") as box:
        box.client.put_calendar("us", holidays="US")
        schedule = {"cron": "0 9 * * *", "business_day": 3, "exclude": "us"}
        box.client.put_job("pay", {"schedule": schedule, "target": {"type": "http", "url": HOOK}})
        assert [f"{each.due_at:%m-%d}" for each in box.advance("40d")] == ["01-06", "02-03"]
