"""Public holidays, weekends, business days and short months, through the real engine."""

import random
import subprocess
import sys
from datetime import date, timedelta

import pytest

from duly.core.errors import Invalid
from duly.core.model.namespace.calendar import Calendar
from duly.core.schedule import moving
from duly.core.schedule.calendars import ClosedDays
from duly.core.schedule.definition import Schedule
from duly.core.schedule.holidays import Year, holidays_in
from duly.core.schedule.preview import preview
from duly.core.schedule.timeline import Timeline
from duly.core.schedule.times import DAY, LATEST, format_time, local_time, parse_time
from duly.core.schedule.zoned import Zoned
from duly.engine.operations.upcoming import upcoming
from tests import reference
from tests.support.world import World
from tests.unit.engine.test_business_days import WEEKEND, at, fired, run_until

NEW_YEAR = at("01-01T00:00")
DAILY = {"cron": "0 9 * * *", "exclude": "closed"}


def calendar(world, *days, open=(), **fields):
    dates, open = (tuple(sorted(f"2027-{day}" for day in each)) for each in (days, open))
    world.named.put(Calendar(namespace="default", name="closed", dates=dates, open=open, **fields))


def shown(calendar, most=3, after=NEW_YEAR, **fields):
    times = preview(Schedule(**fields), after, most, ClosedDays.of(calendar)).times
    return " ".join(format_time(due)[:10].removeprefix("2027-") for due in times)


@pytest.mark.parametrize(
    ("fields", "day", "is_closed"),
    [
        ({"holidays": ["US"]}, "2027-11-25", True),
        ({"holidays": ["US"]}, "2027-12-31", True),  # New Year's Day 2028 is a Saturday.
        ({"holidays": ["US"]}, "2027-02-02", False),
        ({"holidays": ["US"]}, "2090-07-04", True),
        ({"holidays": ["US"], "open": ["2027-11-25"]}, "2027-11-25", False),
        ({"holidays": ["DE"]}, "2027-01-06", False),
        ({"holidays": ["DE-BY"]}, "2027-01-06", True),
        ({"holidays": ["US", "XNYS"]}, "2027-03-26", True),
        ({"holidays": ["CN"], "weekdays": WEEKEND}, "2026-10-10", False),
        ({"holidays": ["CN", "US"], "weekdays": WEEKEND}, "2026-10-10", True),
    ],
)
def test_a_calendar_closes_its_places_holidays(fields, day, is_closed):
    assert ClosedDays.of(fields).has(date.fromisoformat(day)) == is_closed


def test_an_executor_starts_without_the_holidays_package():
    code = "import sys, duly.handlers.executor; sys.exit('holidays' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_job_moves_off_holidays_year_after_year():
    world = World(NEW_YEAR)
    calendar(world, holidays=("US",), weekdays=WEEKEND)
    world.put(cron="0 9 4 7 *", exclude="closed", on_excluded="next", jitter=0)
    assert format_time(world.job().timeline.after(parse_time("2040-01-01T00:00Z")))[:10] == "2040-07-05"
    run_until(world, parse_time("2031-01-01T00:00Z"))
    assert fired(world) == ["07-06 09:00", "07-05 09:00", "07-05 09:00", "07-05 09:00"]


def test_an_upgrade_of_the_holidays_does_not_repeat_what_has_run(monkeypatch):
    world = World(at("05-01T00:00"))
    calendar(world, holidays=("US",), weekdays=WEEKEND)
    world.put(cron="0 9 L * *", exclude="closed", on_excluded="previous", jitter=0)
    run_until(world, at("05-29T00:00"))
    monkeypatch.setattr(moving, "holidays_in", lambda *_: Year())
    monkeypatch.setattr(moving, "_written_out", moving._written_out.__wrapped__)
    run_until(world, at("07-01T00:00"))
    assert fired(world) == ["05-28 09:00", "06-30 09:00"]


@pytest.mark.parametrize(
    ("kind", "more", "day"),
    [
        ({"cron": "0 18 LW * *"}, {}, "05-28"),
        ({"cron": "0 18 * 5 MONL"}, {}, "05-28"),
        ({"rrule": "FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-1"}, {}, "05-28"),
        ({"rrule": "FREQ=DAILY;INTERVAL=14", "start": at("05-31T09:00")}, {}, "05-28"),
        ({"every": 7 * DAY, "start": at("05-31T09:00")}, {}, "05-28"),
        ({"cron": "0 18 LW * *"}, {"weekdays": ["SUN"]}, "05-29"),
        ({"cron": "0 18 LW * *"}, {"open": ["2027-05-29"]}, "05-29"),
        ({"cron": "0 18 L * *"}, {}, "05-30"),
    ],
)
def test_a_schedule_of_weekdays_is_not_moved_onto_a_weekend(kind, more, day):
    closed = {"dates": ["2027-05-31"], **more}
    assert shown(closed, 1, at("05-02T00:00"), **kind, exclude="closed", on_excluded="previous") == day


@pytest.mark.parametrize(
    ("fields", "days"),
    [
        ({"cron": "0 9 * * *", "business_day": 3}, "01-06 02-03 03-03"),
        ({"cron": "0 9 * * MON-FRI", "business_day": -2}, "01-28 02-25 03-30"),
        ({"cron": "0 9 * * SUN-THU", "business_day": 1}, "01-03 02-01 03-01"),
        ({"cron": "0 9 * 1,4 *", "business_day": 1}, "01-04 04-01 2028-01-03"),
        ({"rrule": "FREQ=DAILY", "start": at("01-05T09:00"), "count": 2, "business_day": 3}, "01-06 02-03"),
        ({"rrule": "FREQ=DAILY", "start": at("01-07T09:00"), "count": 2, "business_day": 3}, "02-03 03-03"),
        ({"rrule": "FREQ=DAILY;BYHOUR=9\nEXDATE:20270203", "business_day": 3}, "01-06 03-03 04-05"),
        (
            {"every": DAY, "start": at("01-01T09:00"), "end": at("02-27T00:00"), "business_day": -1},
            "01-29 02-26",
        ),
        ({"cron": "0 9 * * *", "business_day": 22}, "03-30 04-30 06-30"),
        ({"cron": "0 9 * * *", "business_day": 22, "short_month": "last"}, "01-29 02-26 03-30"),
        ({"cron": "0 9 30 * *", "short_month": "last"}, "01-30 02-28 03-30"),
        ({"cron": "0 9 30 2 *", "short_month": "last"}, "02-28 2028-02-29 2029-02-28"),
        ({"cron": "0 9 31W * *", "short_month": "last"}, "01-29 02-26 03-31"),
        ({"rrule": "FREQ=MONTHLY", "start": at("01-31T09:00"), "short_month": "last"}, "01-31 02-28 03-31"),
        (
            {"rrule": "DTSTART:20280229T090000 RRULE:FREQ=YEARLY;COUNT=2", "short_month": "last"},
            "2028-02-29 2029-02-28",
        ),
    ],
)
def test_business_days_and_short_months_fall_where_a_clerk_would_put_them(fields, days):
    assert shown({"dates": ["2027-01-01"]}, **fields, exclude="closed") == days


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"cron": "0 9 1 * *", "business_day": 3}, "daily schedule"),
        ({"rrule": "FREQ=DAILY;INTERVAL=2", "business_day": 3}, "daily schedule"),
        ({"delay": 60, "business_day": 3}, "daily schedule"),
        ({"cron": "0 9 * * *", "business_day": 0}, "from 1 to 23"),
        ({"cron": "* * * * *", "business_day": 1}, "at most 48"),
        ({"cron": "0 9 * * MON", "business_day": 6}, "no month that is left"),
        ({**DAILY, "business_day": 3, "on_excluded": "next"}, "never closed"),
        ({"every": DAY, "short_month": "last"}, "only cron and rrule"),
    ],
)
def test_what_cannot_have_a_business_day_or_a_short_month_is_refused(world, fields, words):
    calendar(world)
    with pytest.raises(Invalid, match=words):
        world.put(**fields)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (
            {"rrule": "FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=3", "on_excluded": "next"},
            "with business_day",
        ),
        ({"cron": "0 9 30 * *"}, "set short_month to last"),
        ({"cron": "0 9 * * *", "business_day": 21}, "fewer than 21 business days"),
    ],
)
def test_a_warning_points_to_the_field_that_does_what_was_meant(fields, words):
    assert words in " ".join(preview(Schedule(**fields, exclude="closed"), NEW_YEAR, 1).warnings)


@pytest.mark.parametrize("seed", range(10))
def test_business_days_and_short_months_agree_with_the_reference(seed):
    draw = random.Random(seed)
    now = at("01-20T00:00") + draw.randrange(40 * 24) * 3600
    days = [date(2027, 1, 1) + timedelta(n) for n in range(200)]
    off, worked = set(draw.sample(days, 25)), set(draw.sample(days, 10))
    fields = {
        "timezone": draw.choice(["America/New_York", "Australia/Lord_Howe"]),
        "start": now + draw.randrange(1, 20) * DAY,
        "count": draw.choice([None, 3]),
        "short_month": "last" if seed % 2 else draw.choice(["skip", "last"]),
    }
    if seed % 2:
        rules = [{"rrule": "FREQ=MONTHLY;BYMONTHDAY=15,30;BYHOUR=9"}, {"rrule": "FREQ=DAILY;BYMONTHDAY=31"}]
        fields |= draw.choice([{"cron": "0 9 29,31 * *"}, {"cron": "0 9 31W * *"}, *rules])
    else:
        fields |= draw.choice([{"cron": "0 9,17 * * *"}, {"rrule": "FREQ=DAILY"}])
        fields["business_day"] = draw.choice([1, 3, 12, -1, -4] + [20] * (not fields["count"]))
    closed = ClosedDays.of(
        {"dates": list(map(str, off)), "weekdays": WEEKEND, "open": list(map(str, worked))}
    )
    timeline, end = Timeline.set_at(Schedule(**fields), now, closed), now + 85 * DAY
    wanted = reference.occurrences(
        now, end, **fields, is_closed=lambda day: day not in worked and (day in off or day.weekday() > 4)
    )
    assert [timeline.after(due) for due in [now, *wanted][:-1]] == wanted
    assert [timeline.nth_latest(end, n + 1) for n in range(len(wanted) + 1)] == [*wanted[::-1], None]


@pytest.mark.parametrize("number", [3, -3])
@pytest.mark.parametrize("seed", range(4))
def test_however_the_calendar_is_edited_each_month_has_one_business_day(number, seed):
    world, draw = World(NEW_YEAR), random.Random(seed)
    calendar(world)
    world.put(**DAILY, business_day=number, count=4, jitter=0)
    while world.now < at("06-01T00:00"):
        today = local_time(world.now, "UTC").date()
        near = [today + timedelta(n) for n in draw.sample(range(-6, 7), 4)]
        calendar(world, *(f"{day:%m-%d}" for day in near if day.year == 2027))
        run_until(world, world.now + draw.uniform(0, 2 * DAY))
    assert [local_time(run.due_at, "UTC").month for run in world.history()] == [1, 2, 3, 4]
    assert {run.reason for run in world.history()} <= {None, "excluded"}


def test_a_business_day_follows_an_edit_to_the_calendar_and_to_its_time():
    world = World(NEW_YEAR)
    calendar(world, "01-01", "02-01")
    world.put(**DAILY, business_day=3, count=3, jitter=0)
    assert world.job().next_due == at("01-06T09:00")
    run_until(world, at("02-02T00:00"))
    calendar(world)
    run_until(world, at("02-10T00:00"))
    world.put(cron="0 7 * * *", exclude="closed", business_day=3, count=3, jitter=0)
    run_until(world, at("06-01T00:00"))
    assert fired(world) == ["01-06 09:00", "02-03 09:00", "03-03 07:00"]


@pytest.fixture
def searches(monkeypatch):
    made, earliest = [], Zoned.earliest
    monkeypatch.setattr(Zoned, "earliest", lambda *arguments: made.append(1) or earliest(*arguments))
    return made


def test_what_is_coming_does_not_walk_to_the_end_of_each_count(world, searches):
    calendar(world, weekdays=WEEKEND)
    rule = {"rrule": "FREQ=MONTHLY;COUNT=360", "exclude": "closed", "on_excluded": "next"}
    for number in range(20):
        world.put(f"loan-{number}", **rule, start=int(world.now) + 600 + number)
    searches.clear()
    assert len(upcoming(world.context, "default", int(world.now) + 5 * DAY, limit=100).items) == 20
    assert len(searches) < 20 * 30


def test_a_preview_works_out_each_moved_day_once(searches):
    days = (date(2027, 1, 1) + timedelta(n) for n in range(700) if n % 31)
    schedule = Schedule(cron="0,30 * * * *", exclude="closed", on_excluded="next")
    assert len(preview(schedule, NEW_YEAR, 1000, ClosedDays(frozenset(map(str, days)))).times) == 1000
    assert len(searches) < 2 * 48 * 700


def test_a_count_ends_at_the_same_time_whichever_question_comes_first():
    timeline = Timeline(Schedule(rrule="FREQ=MONTHLY;COUNT=30", start=at("01-15T09:00")), NEW_YEAR)
    times = [timeline.first()]
    while due := timeline.after(times[-1]):
        times.append(due)
    assert (len(times), timeline.count(0, LATEST), timeline.last()) == (30, 30, times[-1])


def test_a_search_through_a_century_asks_the_package_once_a_decade(monkeypatch):
    import holidays

    asked, real = [], holidays.country_holidays
    monkeypatch.setattr(holidays, "country_holidays", lambda *a, **k: asked.append(a) or real(*a, **k))
    for year in range(2000, 2100):
        assert holidays_in(("US-WY",), year).off == set(real("US", subdiv="WY", years=year))
    assert len(asked) <= 11
