from datetime import date, timedelta

import pytest

from duly.core.errors import Invalid
from duly.core.schedule.calendars import ClosedDays
from duly.core.schedule.definition import Schedule
from duly.core.schedule.preview import describe, preview, schedule_warnings
from duly.core.schedule.times import DAY, format_time, parse_time

NOW = parse_time("2027-01-01T00:00Z")
NEW_YORK = "America/New_York"


@pytest.mark.parametrize(
    ("cron", "words"),
    [
        ("@daily", "At 00:00 every day"),
        ("0 9,17 * * MON-FRI", "At 09:00 and 17:00 on Monday to Friday"),
        ("0 8 * * FRI-MON", "At 08:00 on Friday to Monday"),
        ("*/15 9-17 * * *", "Every 15 minutes from 09:00 to 17:45"),
        ("*/10 9,17 * * *", "Every 10 minutes during hours 9 and 17"),
        ("*/35 * * * *", "At minutes 0 and 35 of every hour"),
        ("*/90 * * * *", "At minute 0 of every hour"),
        ("0 */2 * * *", "At minute 0 of every 2nd hour from 00:00 to 22:00"),
        ("*/5 * * * * *", "Every 5 seconds"),
        ("10 * * * * *", "At second 10 of every minute"),
        ("15 30 9 ? * 1", "At 09:30:15 on Monday"),
        ("cron(0 12 ? * 1 *)", "At 12:00 on Sunday"),
        ("cron(0 0 ? 1,7 6L 2028)", "At 00:00 on the last Friday of the month in January and July in 2028"),
        ("0 0 13 * 5", "At 00:00 on day 13 of the month, and also on Friday"),
        ("0 0 1-31 * 5", "At 00:00 every day"),
        ("0 0 15 * */6", "At 00:00 on day 15 of the month, but only if it is Saturday or Sunday"),
        ("0 0 L-2,15W * *", "At 00:00 on the 3rd to last day and the weekday nearest day 15 of the month"),
    ],
)
def test_the_description_says_what_fires_not_what_was_typed(cron, words):
    assert describe(Schedule(cron=cron)) == f"{words} (UTC)"


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"at": NOW, "timezone": NEW_YORK}, "Once, on 31 December 2026 at 19:00 (America/New_York)"),
        (
            {"at": 1825569015, "timezone": NEW_YORK},
            "Once, on 7 November 2027 at 01:30:15 after the clocks go back (America/New_York)",
        ),
        ({"delay": 5400}, "Once, 1 hour 30 minutes after it is set"),
        ({"delay": 0}, "Once, as soon as it is set"),
        (
            {"every": 90, "exclude": "bank"},
            "Every 1 minute 30 seconds, except on the dates in the calendar bank",
        ),
        (
            {"every": 60, "start": NOW, "end": NOW},
            "Every minute (UTC), from 1 January 2027 at 00:00, until 1 January 2027 at 00:00",
        ),
        (
            {"cron": "0 9 * * *", "business_day": -1, "exclude": "bank"},
            "At 09:00 on the last business day of the month (UTC), by the calendar bank",
        ),
        (
            {"cron": "0 9 * * MON-FRI", "business_day": 3},
            "At 09:00 on Monday to Friday, but only on the 3rd business day of the month (UTC)",
        ),
    ],
)
def test_every_kind_of_schedule_is_described(fields, words):
    assert describe(Schedule(**fields)) == words


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"cron": "*/90 * * * *"}, "only once each hour"),
        ({"cron": "0 0 */2 * *"}, "uneven gaps"),
        ({"cron": "0 0 13 * FRI"}, "match either one"),
        ({"cron": "0 0 */2 * MON"}, "only on days that match both"),
        ({"cron": "0 0 9 ? * 2-6"}, "1 is Monday"),
        ({"cron": "0 0 31 * *"}, "no day 31"),
        ({"cron": "30 2 * * *"}, "On 2027-03-14 in America/New_York, 02:30 does not exist"),
        ({"cron": "30 2 * * *"}, "fires at 03:00 instead"),
        ({"cron": "30 2 * * *", "dst_gap": "skip"}, "dropped"),
        ({"cron": "0 */2 * * *"}, "dropped"),
        ({"cron": "30 1 * * *"}, "only the first time"),
        ({"cron": "*/30 1 * * *"}, "both times"),
        ({"every": DAY}, 'the rrule "FREQ=DAILY"'),
        ({"every": 14 * DAY}, '"FREQ=WEEKLY;INTERVAL=2"'),
        ({"every": 90 * DAY}, '"FREQ=DAILY;INTERVAL=90"'),
        ({"cron": "0 9 LW * *", "exclude": "holidays"}, "set on_excluded"),
        ({"rrule": "DTSTART:20270131T090000 RRULE:FREQ=MONTHLY"}, "no day 31"),
        ({"rrule": "DTSTART:20280229T090000 RRULE:FREQ=YEARLY"}, "no day 29"),
        ({"rrule": "FREQ=MONTHLY;BYDAY=5FR"}, "only four"),
        ({"rrule": "FREQ=YEARLY;BYMONTHDAY=1"}, "in every month"),
        ({"rrule": "FREQ=MONTHLY;BYDAY=MO,FR;BYSETPOS=-1", "exclude": "holidays"}, "set on_excluded"),
        ({"rrule": "FREQ=WEEKLY"}, "no start"),
        ({"rrule": "DTSTART:20270301T090000 RRULE:FREQ=WEEKLY;BYDAY=TU"}, "does not match the rule"),
        ({"rrule": "DTSTART:20270301T090000 RRULE:FREQ=DAILY EXDATE:20270302T100000"}, "removes nothing"),
        ({"rrule": "DTSTART:20270301T023000 RRULE:FREQ=DAILY"}, "fires at 03:00 instead"),
        ({"at": NOW - 1}, "in the past"),
    ],
)
def test_each_trap_gets_a_warning(fields, words):
    assert words in " ".join(schedule_warnings(Schedule(timezone=NEW_YORK, **fields), NOW))


@pytest.mark.parametrize(
    "fields",
    [
        *({"cron": cron} for cron in ("0 9 * * 1-5", "*/15 * * * *", "@hourly", "0 3 L * *", "30 2 * * MON")),
        {"cron": "0 0 9 ? * MON#2"},
        {"cron": "cron(0 9 ? * 2-6 *)"},
        {"cron": "30 2 * * *", "end": NOW + 30 * DAY},
        {"every": 3600},
        {"at": NOW},
    ],
)
def test_an_ordinary_schedule_gets_no_warning(fields):
    assert schedule_warnings(Schedule(timezone=NEW_YORK, **fields), NOW) == ()


def test_a_preview_lists_times_strictly_after_the_given_one_up_to_the_end():
    assert preview(Schedule(cron="@daily", end=NOW + 2 * DAY), NOW, 5).times == (NOW + DAY, NOW + 2 * DAY)
    assert preview(Schedule(every=60), NOW + 0.5, 2).times == (NOW + 61, NOW + 121)


def test_a_preview_shows_a_past_one_off_because_it_would_fire():
    assert preview(Schedule(at=NOW - 60), NOW, 5).times == (NOW - 60,)


def test_a_preview_passes_over_a_year_of_closed_days_to_the_next_local_midnight():
    dates = [str(date(2026, 12, 31) + timedelta(days=n)) for n in range(366)]
    shown = preview(Schedule(cron="*/5 * * * * *", timezone=NEW_YORK), NOW, 1, ClosedDays(frozenset(dates)))
    assert [format_time(t) for t in shown.times] == ["2028-01-01T05:00:00Z"]


def test_a_preview_says_why_it_is_empty():
    endless = ClosedDays(frozenset(str(date(2027, 1, 1) + timedelta(days=n)) for n in range(5000)))
    assert preview(Schedule(every=DAY), NOW, 1, endless).times[0] >= NOW + 4900 * DAY
    sundays = ClosedDays(weekdays=("SUN",))
    assert "stopped early" in preview(Schedule(cron="0 9 * * SUN"), NOW, 1, sundays).warnings[-1]
    assert "excludes every occurrence" in preview(Schedule(at=NOW), NOW, 1, endless).warnings[-1]
    assert "no occurrence is left" in preview(Schedule(every=60, end=NOW), NOW, 1).warnings[-1]


@pytest.mark.parametrize(
    ("cron", "after", "count", "field"),
    [("@daily", NOW, 0, "count"), ("@daily", 1e30, 1, "after"), ("0 0 30 2 *", NOW, 1, "schedule.cron")],
)
def test_a_preview_refuses_bad_input_by_its_field(cron, after, count, field):
    with pytest.raises(Invalid) as refusal:
        preview(Schedule(cron=cron), after, count)
    assert refusal.value.field == field
