"""The recipes in docs/schedules.md, and calendars from .ics files, as a user types them."""

import pytest

from tests.support.served import HOOK

NEW_YORK = "--timezone America/New_York"
HOLIDAYS = """\
BEGIN:VCALENDAR
VERSION:2.0
BEGIN:VEVENT
UID:year-end
SUMMARY:Year end
DTSTART;VALUE=DATE:20271230
DTEND;VALUE=DATE:20280101
END:VEVENT
BEGIN:VEVENT
UID:memorial
SUMMARY:Memorial Day
DTSTART;VALUE=DATE:20270531
RRULE:FREQ=YEARLY;BYMONTH=5;BYDAY=-1MO;COUNT=4
EXDATE;VALUE=DATE:20290528
END:VEVENT
BEGIN:VEVENT
UID:memorial
RECURRENCE-ID;VALUE=DATE:20300527
DTSTART;VALUE=DATE:20300528
END:VEVENT
BEGIN:VEVENT
UID:outlook
DTSTART;TZID=Europe/Berlin:20271003T000000
DTEND;TZID=Europe/Berlin:20271004T000000
END:VEVENT
BEGIN:VEVENT
UID:cancelled
STATUS:CANCELLED
DTSTART;VALUE=DATE:20270801
END:VEVENT
BEGIN:VEVENT
UID:meeting
DTSTART:20270802T090000Z
END:VEVENT
END:VCALENDAR
"""
DATES = ["2027-05-31", "2027-10-03", "2027-12-30", "2027-12-31", "2028-05-29", "2030-05-28"]


@pytest.mark.parametrize(
    ("flags", "dates", "last"),
    [
        (f"--cron '0 9 * * TUE#2' {NEW_YORK}", "10-12 11-09 12-14", None),
        (
            f"--rrule 'FREQ=WEEKLY;INTERVAL=2' --start '2027-10-26 09:00' {NEW_YORK}",
            "10-26 11-09 11-23",
            None,
        ),
        (
            f"--rrule 'FREQ=DAILY;INTERVAL=90' --start '2027-10-05 09:00' {NEW_YORK}",
            "10-05 01-03 04-02",
            None,
        ),
        (
            f"--rrule 'FREQ=WEEKLY;INTERVAL=2' --start '2027-10-26 09:00' --count 10 {NEW_YORK}",
            "10-26 11-09 11-23",
            "2028-02-29T14:00:00Z",
        ),
        (f"--cron '0 9 L * *' --exclude closed --on-excluded previous {NEW_YORK}", "10-29 11-30 12-29", None),
        (
            "--rrule 'DTSTART;TZID=America/New_York:20271004T090000\nRRULE:FREQ=WEEKLY;BYDAY=MO,WE;COUNT=3'",
            "10-04 10-06 10-11",
            "2027-10-11T13:00:00Z",
        ),
    ],
)
def test_a_recipe_keeps_its_local_time_and_survives_an_export(duly, tmp_path, flags, dates, last):
    duly.ok("calendar set closed 2027-12-30 2027-12-31 --weekdays sat,sun")
    job = duly.ok(f"create a {flags} --to {HOOK} --json").json()
    shown = duly.ok("preview a --after 2027-10-01T00:00Z --count 3 --json").json()
    assert [time[5:16] for time in shown["local_times"]] == [f"{day}T09:00" for day in dates.split()]
    assert (job["last_due_at"], shown["last_due_at"], shown["warnings"]) == (last, last, [])
    assert ("Last due" in duly.ok("show a").out) == bool(last)

    (file := tmp_path / "jobs.yaml").write_text(duly.ok("export").out)
    duly.ok(f"apply {file}")
    assert duly.client.get_job("a")["version"] == 1
    assert duly.client.get_calendar("closed")["weekdays"] == ["SAT", "SUN"]


def test_a_rule_is_previewed_bare_and_total_is_the_schedules_count(duly):
    shown = duly.ok(
        "preview 'FREQ=DAILY;BYHOUR=9' --after 2027-10-01T12:00Z --total 4 --count 2 --json"
    ).json()
    assert (shown["times"][1:], shown["last_due_at"]) == (["2027-10-03T09:00:00Z"], "2027-10-05T09:00:00Z")
    assert shown["warnings"] == []


def test_a_new_rule_brings_its_own_start_and_zone(duly):
    duly.ok(f"create a --every 1d --start 2027-07-01T00:00Z --to {HOOK}")
    job = duly.ok("edit a --json --rrule 'DTSTART;TZID=Asia/Tokyo:20270801T090000 RRULE:FREQ=DAILY'").json()
    assert (job["schedule"]["timezone"], job["next_due_at"]) == ("Asia/Tokyo", "2027-08-01T00:00:00Z")


@pytest.mark.parametrize(("encoding", "end"), [("utf-8", " \n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")])
def test_an_ics_file_gives_its_all_day_events_and_keeps_the_weekdays(duly, tmp_path, encoding, end):
    (file := tmp_path / "holidays.ics").write_text(HOLIDAYS.replace("\n", end), encoding=encoding, newline="")
    duly.ok("calendar set closed --weekdays SUN")
    assert "left out 1 event" in duly.ok(f"calendar set closed @{file}").err
    duly.ok("calendar add closed 2031-01-01")
    duly.ok("calendar remove closed 2031-01-01")
    assert duly.client.get_calendar("closed") == {
        "name": "closed",
        "dates": DATES,
        "weekdays": ["SUN"],
        "holidays": [],
        "open": [],
    }
    assert duly.ok("calendar set closed --weekdays none --json").json()["weekdays"] == []


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("END:VCALENDAR", "", "cut short"),
        ("20271230", "20271330", "Year end"),
        ("20280101", "99990101", "100,000 days"),
        ("BYDAY=-1MO", "BYMONTHDAY=31;BYYEARDAY=1", "matches no date"),
    ],
)
def test_a_damaged_ics_file_is_refused_by_its_cause(duly, tmp_path, old, new, words):
    (file := tmp_path / "holidays.ics").write_text(HOLIDAYS.replace(old, new))
    assert words in duly.run(f"calendar set closed @{file}").err
    assert list(duly.client.list_calendars()) == []
