import math
import subprocess
import sys

import pytest

from duly.core.errors import Invalid
from duly.core.schedule.calendars import ClosedDays, is_excluded
from duly.core.schedule.checks import check_schedule
from duly.core.schedule.definition import Schedule
from duly.core.schedule.timeline import Timeline
from duly.core.schedule.times import DAY, LATEST, format_time, parse_time

NOW = parse_time("2027-01-01T00:00Z")
NEW_YORK = "America/New_York"


def timeline(**fields) -> Timeline:
    return Timeline(Schedule(**fields), NOW)


@pytest.mark.parametrize(
    ("fields", "first"),
    [
        ({"at": NOW - 100}, NOW - 100),
        ({"at": 0}, 0),
        ({"delay": 0}, NOW),
        ({"delay": 90}, NOW + 90),
        ({"every": 60}, NOW + 60),
        ({"every": 60, "start": NOW}, NOW),
        ({"every": 60, "start": NOW - 100}, NOW + 20),
        ({"cron": "@daily"}, NOW),
        ({"cron": "@daily", "start": NOW + DAY, "end": NOW + DAY}, NOW + DAY),
    ],
)
def test_a_new_schedule_has_the_promised_first_occurrence(fields, first):
    check_schedule(Schedule(**fields), NOW)
    assert timeline(**fields).first() == first


@pytest.mark.parametrize(
    ("cron", "expected"),
    [
        ("@MIDNIGHT", ["01-02", "01-03"]),
        ("0 0 L-2 * *", ["01-29", "02-26", "03-29"]),
        ("0 0 L-1W * *", ["01-29", "02-26", "03-30"]),
        ("0 0 31W * *", ["01-29", "03-31", "05-31", "07-30"]),
        ("0 0 1,L * *", ["01-31", "02-01", "02-28"]),
        ("0 0 15W * MON#1", ["01-04", "01-15", "02-01"]),
        ("0 0 * * 7L", ["01-31", "02-28"]),
        ("0 0 * * friL", ["01-29", "02-26"]),
        ("0 0 * * MON#5", ["03-29", "05-31"]),
        ("0 0 * * FRI-TUE/2", ["01-03", "01-05", "01-08"]),
        ("0 0 * * 7-1", ["01-03", "01-04", "01-10"]),
        ("0 0 * * sunday", ["01-03", "01-10"]),
        ("0 0 1 NOV-MAR/2 *", ["03-01", "11-01"]),
        ("cron(0 0 ? * L *)", ["01-02", "01-09"]),
        ("cron(0 0 ? * 7-2 2027-2030)", ["01-02", "01-03", "01-04", "01-09"]),
    ],
)
def test_each_day_form_picks_the_dates_on_the_2027_calendar(cron, expected):
    t, found = NOW, []
    for _ in expected:
        t = timeline(cron=cron).after(t)
        found.append(format_time(t)[:10])
    assert found == [f"2027-{day}" for day in expected]


def test_a_decade_of_five_second_occurrences_is_counted_exactly():
    line = timeline(cron="*/5 * * * * *", timezone=NEW_YORK)
    assert line.count(NOW, NOW + 3650 * DAY - 1) == 3650 * DAY // 5
    assert line.nth_latest(NOW, 10_000) == NOW - 9999 * 5


def test_a_daily_time_in_the_gap_occurs_on_every_day_unless_gaps_are_skipped():
    year = NOW, NOW + 365 * DAY
    assert timeline(cron="30 2 * * *", timezone=NEW_YORK).count(*year) == 365
    assert timeline(cron="30 2 * * *", timezone=NEW_YORK, dst_gap="skip").count(*year) == 364


def test_counting_back_crosses_decades_and_stops_at_the_start():
    assert timeline(cron="@daily", timezone=NEW_YORK).nth_latest(NOW, 10_000) == parse_time(
        "1999-08-16T04:00Z"
    )
    assert timeline(cron="@daily", start=NOW - 2 * DAY).nth_latest(NOW, 3) == NOW - 2 * DAY
    assert timeline(cron="@daily", start=NOW - 2 * DAY).nth_latest(NOW, 4) is None


@pytest.mark.parametrize("fields", [{"cron": "@daily", "timezone": "Pacific/Kiritimati"}, {"every": DAY}])
def test_searches_end_at_the_edges_of_time(fields):
    line = timeline(**fields)
    assert line.after(math.inf) is None
    assert line.latest(-math.inf) is None
    assert LATEST - DAY < line.latest(10**30) <= LATEST
    assert line.count(NOW + 1, NOW) == 0


def test_a_period_follows_clock_changes_and_ignores_the_end():
    due = parse_time("2027-03-13 09:00", NEW_YORK)
    assert timeline(cron="0 9 * * *", timezone=NEW_YORK, end=due).period(due) == 23 * 3600
    assert timeline(every=60, end=NOW + 60).period(NOW + 60) == 60
    assert timeline(at=NOW).period(NOW) is None


@pytest.mark.parametrize(
    ("fields", "shortest", "longest"),
    [
        ({"cron": "*/35 * * * *"}, 25 * 60, 35 * 60),
        ({"cron": "0 9 * * MON-FRI", "timezone": NEW_YORK}, DAY, 3 * DAY),
        ({"cron": "0 0,23 * * *"}, 3600, 23 * 3600),
        ({"cron": "0 0,23 * * MON"}, 23 * 3600, 6 * DAY + 3600),
        ({"cron": "@monthly"}, 28 * DAY, 31 * DAY),
        ({"cron": "0 0 29 2 *"}, 1461 * DAY, 1461 * DAY),
        ({"cron": "cron(0 0 1 1 ? 2030)"}, 365 * DAY, 365 * DAY),
        ({"every": 90}, 90, 90),
        ({"delay": 90}, None, None),
    ],
)
def test_the_usual_gaps_do_not_depend_on_a_date(fields, shortest, longest):
    assert (timeline(**fields).typical_period(), timeline(**fields).longest_period()) == (shortest, longest)


@pytest.mark.parametrize(
    ("fields", "field", "cause"),
    [
        ({}, "schedule", "exactly one"),
        ({"at": NOW, "every": 60}, "schedule", "has at and every"),
        ({"at": NOW, "end": NOW}, "schedule.end", "one-off"),
        ({"delay": 1, "start": NOW}, "schedule.start", "one-off"),
        ({"at": 10**30}, "schedule.at", "1970 to 2199"),
        ({"delay": -1}, "schedule.delay", "whole seconds"),
        ({"every": 0}, "schedule.every", "above zero"),
        ({"every": True}, "schedule.every", "whole seconds"),
        ({"every": 4}, "schedule.every", "at least 5s"),
        ({"every": 60, "dst_gap": "drop"}, "schedule.dst_gap", "shift or skip"),
        ({"every": 60, "start": NOW + 9, "end": NOW + 8}, "schedule.end", "before the start"),
        ({"every": 60, "end": NOW + 59}, "schedule.end", "never fire"),
        ({"cron": "@daily", "end": NOW - 1}, "schedule.end", "never fire"),
        ({"cron": "*/7 * * * * *"}, "schedule.cron", "4s apart"),
        ({"cron": "0 0 31W 4,6 *"}, "schedule.cron", "such a day"),
        ({"cron": "cron(0 0 29 2 ? 2029)"}, "schedule.cron", "such a day"),
        ({"cron": "cron(0 0 1 1 ? 2020)"}, "schedule.cron", "later year"),
        ({"cron": "*/30 2 * 3 SUN#2", "timezone": NEW_YORK}, "schedule.cron", "jump over"),
        ({"cron": "0 2 * 3 SUN#2", "timezone": NEW_YORK, "dst_gap": "skip"}, "schedule.cron", "jump over"),
        *[
            ({"cron": f"{term} * * * *"}, "schedule.cron", "use jitter")
            for term in ("R", "H", "H(0-9)", "H/5")
        ],
        ({"cron": "rate(5 minutes)"}, "schedule.cron", "every"),
        ({"cron": "CRON_TZ=UTC 0 9 * * *"}, "schedule.cron", "timezone"),
        ({"cron": "0 12 * * ? 2027"}, "schedule.cron", r"write cron\(0 12"),
        ({"cron": "0 0 12 * * ? 2027"}, "schedule.cron", "7 fields"),
        ({"cron": "cron(0 12 1 * MON *)"}, "schedule.cron", "exactly one of day-of-month"),
        ({"cron": "cron(0 12 * * ? *"}, "schedule.cron", "closed brackets"),
        ({"cron": "cron(0 0 1 1 ? 2030-2028)"}, "schedule.cron", "backwards"),
        ({"cron": "0 0 1,,2 * *"}, "schedule.cron", "day-of-month field"),
        ({"cron": "0 0 L-31 * *"}, "schedule.cron", "L-1 to L-30"),
        ({"cron": "\u0665 * * * *"}, "schedule.cron", "ASCII"),
        ({"cron": "1," * 5000 + "1 * * * *"}, "schedule.cron", "over 1000 characters"),
    ],
)
def test_a_refusal_names_the_field_and_the_cause(fields, field, cause):
    with pytest.raises(Invalid, match=cause) as refusal:
        check_schedule(Schedule(**fields), NOW)
    assert refusal.value.field == field


def test_the_minimum_interval_is_allowed_and_anything_shorter_is_not():
    check_schedule(Schedule(cron="0,59 0,23 * * *"), NOW, min_interval=60)
    with pytest.raises(Invalid, match="1m apart"):
        check_schedule(Schedule(cron="0,59 0,23 * * *"), NOW, min_interval=61)


def test_a_calendar_is_read_in_the_zone_of_the_job():
    due = parse_time("2027-12-26T03:00Z")
    assert is_excluded(due, NEW_YORK, ClosedDays(frozenset(["2027-12-25"])))
    assert not is_excluded(due, "UTC", ClosedDays(frozenset(["2027-12-25"])))


def test_a_plain_expression_fires_without_importing_croniter():
    program = (
        "import sys; from duly.core.schedule.definition import Schedule;"
        "from duly.core.schedule.timeline import Timeline;"
        "print(Timeline(Schedule(cron='0 9 * * MON-FRI'), 0).first(), 'croniter' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "32400 False\n"
