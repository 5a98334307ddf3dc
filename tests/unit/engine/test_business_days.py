"""Counts, and occurrences that a calendar moves, through the real engine."""

import random
from datetime import date, timedelta

import pytest

from duly.core.decisions.rate import Turn
from duly.core.errors import Invalid
from duly.core.model.job import JobRef
from duly.core.model.namespace.calendar import Calendar
from duly.core.model.namespace.settings import Namespace
from duly.core.model.timer import Timer
from duly.core.schedule.times import DAY, local_time, parse_time
from duly.engine.operations.backfills import start_backfill
from duly.engine.store.dispatching import Ready
from tests import reference
from tests.support.world import START, World

JOB = JobRef("default", "job")
WEEKEND = ("SAT", "SUN")
MONTH_END = {"cron": "0 9 L * *", "exclude": "closed"}


def at(text, timezone="UTC"):
    return parse_time(f"2027-{text}", timezone)


def close(world, *days, weekdays=WEEKEND):
    dates = tuple(sorted(f"2027-{day}" for day in days))
    world.named.put(Calendar(namespace="default", name="closed", dates=dates, weekdays=weekdays))


def run_until(world, end):
    """Wakes the job's timers on time, without the months of empty sweeps between them."""
    while timers := [world.context.table.get(Timer, key) for key in world.timers()]:
        timer = min(timers, key=lambda each: each.wake)
        if timer.wake > end:
            break
        world.clock.time = max(world.now, timer.wake)
        dispatch = Ready(timer, Turn(timer.wake)).dispatch(world.now)
        world.executor.execute(dispatch, 900)
    world.clock.time = max(world.now, end)


def fired(world, timezone="UTC"):
    return [f"{local_time(arrival.at, timezone):%m-%d %H:%M}" for arrival in world.arrivals]


@pytest.mark.parametrize("kind", [{"cron": "* * * * *"}, {"every": 60}, {"rrule": "FREQ=MINUTELY"}])
@pytest.mark.parametrize("offset", [0, -0.5])
def test_a_count_gives_exactly_that_many_runs(kind, offset):
    world = World(START + offset)
    last = world.put(count=3, **kind).job.timeline.last()
    run_until(world, START + 600)
    assert (len(world.arrivals), world.delivered()[-1], world.job().state) == (3, last - START, "done")


def test_the_count_carries_through_a_pause_and_every_edit(world):
    world.put(cron="* * * * *", count=5)
    run_until(world, START + 130)
    world.jobs.set_paused(JOB, True, by="tester")
    run_until(world, START + 190)
    assert world.put(cron="* * * * *", count=5, owner="ops", paused=False).job.timeline.last() == START + 300
    assert world.put(cron="* * * * *", count=6).job.timeline.last() == START + 360
    assert world.put(cron="*/2 * * * *", count=6).job.timeline.last() == START + 480
    run_until(world, START + 900)
    assert world.delivered() == [60, 120, 240, 360, 480]


HOURLY = {"every": 3600, "count": 4}
FROM_NINE = {"cron": "0 * * * *", "count": 4, "start": START + 3600}


@pytest.mark.parametrize(
    ("old", "edits", "runs"),
    [
        (HOURLY, [{"every": 1800}], 4),
        (HOURLY, [{"every": 1800}, {"every": 7200}, {"timezone": "Asia/Tokyo"}], 4),
        (HOURLY, [{"every": None, "cron": "30 * * * *"}], 4),
        (HOURLY, [{"every": None, "count": None, "rrule": "FREQ=DAILY;COUNT=4"}], 4),
        (HOURLY, [{"every": 1800, "count": 6}], 6),
        (HOURLY, [{"every": 1800}, {"count": 6}], 6),
        (HOURLY, [{"start": START + DAY}], 7),
        (FROM_NINE, [{"cron": "0 12 * * *"}], 4),
        (FROM_NINE, [{"cron": "*/5 * * * *"}], 4),
        (FROM_NINE, [{"start": None}], 4),
        (FROM_NINE, [{"timezone": "America/New_York", "start": at("06-01 09:00", "America/New_York")}], 4),
        (FROM_NINE, [{"cron": "0 12 * * *"}, {"start": START + DAY}], 7),
    ],
)
def test_only_a_new_start_begins_the_count_again(world, old, edits, runs):
    world.put(**old)
    run_until(world, START + 3 * 3600 + 10)
    for edit in edits:
        old = old | edit
        world.put(**old)
    run_until(world, START + 20 * DAY)
    assert (len(world.arrivals), world.job().state) == (runs, "done")


@pytest.mark.parametrize("old", [HOURLY, FROM_NINE])
def test_a_finished_job_stays_finished_in_another_zone(world, old):
    world.put(**old)
    run_until(world, START + DAY)
    for zone in ("Asia/Tokyo", "Europe/Berlin"):
        saved = world.put(**old, timezone=zone)
        assert saved.job.state == "done"
        assert "stays finished" in saved.warnings[-1]
    run_until(world, START + 3 * DAY)
    assert len(world.arrivals) == 4


@pytest.mark.parametrize(("policy", "edited"), [("previous", "06-29 12:00"), ("next", "06-30 12:00")])
@pytest.mark.parametrize("cron", ["0 10 L * *", "0 9 15 * *"])
def test_a_moved_occurrence_uses_the_count_when_it_runs(world, policy, edited, cron):
    close(world, "06-30")
    world.put(**MONTH_END, on_excluded=policy, count=3)
    run_until(world, at(edited))
    world.put(**MONTH_END | {"cron": cron}, on_excluded=policy, count=3)
    run_until(world, at("12-01 00:00"))
    assert len(world.arrivals) == 3


@pytest.mark.parametrize(
    ("old", "edited", "new", "warning"),
    [
        ("0 9 1 * *", "06-03 12:00", {"cron": "0 9 5 * *"}, "This month's run will repeat"),
        ("0 9 1 * *", "06-07 12:00", {"cron": "0 9 5 * *"}, None),
        ("0 9 1 * *", "06-03 12:00", {"cron": "0 9 5 * *", "start": at("06-06 00:00")}, None),
        ("0 9 5 * *", "06-03 12:00", {"cron": "0 9 1 * *"}, "This month's run is dropped"),
        ("0 9 * * TUE", "06-01 10:00", {"timezone": "America/New_York"}, "This week's run will repeat"),
        ("0 9 * * TUE", "06-03 10:00", {"timezone": "America/New_York"}, None),
        ("0 9 * * SUN", "06-06 12:00", {"cron": "0 9 * * MON"}, "This week's run will repeat"),
        ("0 9 1 6 *", "06-03 12:00", {"cron": "0 9 1 12 *"}, "This year's run will repeat"),
        ("0 9 * * *", "06-01 12:00", {"cron": "0 17 * * *"}, "Today's run will repeat"),
        ("0 9 * * *", "06-01 12:00", {"cron": "0 8 * * *"}, None),
        ("0 * * * *", "06-01 09:10", {"cron": "30 * * * *"}, "This hour's run will repeat"),
    ],
)
def test_two_runs_in_one_period_or_none_get_a_warning(world, old, edited, new, warning):
    world.put(cron=old)
    run_until(world, at(edited))
    warnings = world.put(**{"cron": old} | new).warnings
    assert [each.partition(":")[0] for each in warnings] == [warning] * bool(warning)
    assert all("give it a start" in each for each in warnings if "repeat" in each)


@pytest.mark.parametrize(
    ("old", "new", "dates"),
    [
        (";COUNT=3", ";COUNT=4", "06-01 06-15 06-29 07-13"),
        (";COUNT=3", ";count=3", "06-01 06-15 06-29"),
        (";COUNT=3", ";COUNT=3\nEXDATE;VALUE=DATE:20270615", "06-01 06-29"),
        ("", ";UNTIL=20270701", "06-01 06-15 06-29"),
    ],
)
def test_an_edit_to_a_rules_bounds_keeps_its_phase_and_its_count(world, old, new, dates):
    rule = "FREQ=WEEKLY;INTERVAL=2;BYHOUR=13"
    world.put(rrule=rule + old)
    run_until(world, at("06-09 08:00"))
    world.put(rrule=rule + new)
    run_until(world, at("12-01 00:00"))
    assert fired(world) == [f"{day} 13:00" for day in dates.split()]


@pytest.mark.parametrize(("old", "new"), [(3, 5), (20, 5)])
def test_a_count_that_the_job_has_already_passed_is_refused(world, old, new):
    world.put(every=60, count=old)
    run_until(world, START + 630)
    with pytest.raises(Invalid, match="the last of its 5 occurrences was at 2027-06-01T08:05:00Z"):
        world.put(every=60, count=new)
    assert world.put(every=60, count=11).job.next_due == START + 660


def test_a_count_added_to_a_running_job_begins_then_and_keeps_the_phase(world):
    world.put(every=100)
    run_until(world, START + 250)
    assert world.put(every=100, count=2).job.timeline.last() == START + 400


@pytest.mark.parametrize(
    ("policy", "dates"),
    [("previous", ["06-29", "07-30", "08-31"]), ("next", ["07-01", "08-02", "08-31"])],
)
def test_an_excluded_occurrence_moves_to_the_nearest_open_day(world, policy, dates):
    close(world, "06-30")
    world.put(**MONTH_END, on_excluded=policy, count=3)
    run_until(world, at("10-05 00:00"))
    assert fired(world) == [f"{day} 09:00" for day in dates]


def test_occurrences_that_land_together_are_one_run_even_across_a_clock_change():
    world = World(at("03-11 12:00"))
    close(world)
    world.put(cron="30 2 * * *", timezone="America/New_York", exclude="closed", on_excluded="next")
    run_until(world, at("03-16 12:00"))
    assert fired(world, "America/New_York") == ["03-12 02:30", "03-15 02:30", "03-16 02:30"]
    assert "merged" in world.why(at=at("03-13 02:30", "America/New_York")).summary


@pytest.mark.parametrize(
    ("policy", "before", "edited", "after", "runs"),
    [
        ("previous", [], "06-29 08:59", ["06-30"], ["06-29 09:00"]),
        ("previous", ["06-30"], "06-29 08:59", [], ["06-30 09:00"]),
        ("previous", ["06-30"], "06-29 09:01", [], ["06-29 09:00"]),
        ("next", [], "06-30 08:59", ["06-30"], ["07-01 09:00"]),
        ("next", [], "06-30 09:01", ["06-30"], ["06-30 09:00"]),
        ("next", ["06-30"], "06-30 08:59", [], ["06-30 09:00"]),
        ("next", ["06-30"], "06-30 09:01", [], ["07-01 09:00"]),
        ("next", ["06-30"], "06-30 09:01", ["07-01"], ["07-02 09:00"]),
    ],
)
def test_an_edit_to_the_calendar_leaves_exactly_one_run(world, policy, before, edited, after, runs):
    close(world, *before)
    world.put(**MONTH_END, on_excluded=policy)
    run_until(world, at(edited))
    close(world, *after)
    run_until(world, at("07-10 00:00"))
    assert fired(world) == runs


def test_a_day_closed_too_late_to_move_back_is_recorded_as_skipped(world):
    close(world)
    world.put(**MONTH_END, on_excluded="previous")
    run_until(world, at("06-29 10:00"))
    close(world, "06-30")
    run_until(world, at("07-10 00:00"))
    assert [(run.due_at, run.reason) for run in world.history()] == [(at("06-30 09:00"), "excluded")]
    assert "too late to move" in world.why(at=at("06-30 09:00")).summary


def test_a_change_of_direction_does_not_repeat_an_occurrence(world):
    close(world, "06-30")
    world.put(**MONTH_END, on_excluded="previous")
    run_until(world, at("06-29 10:00"))
    world.put(**MONTH_END, on_excluded="next")
    run_until(world, at("08-10 00:00"))
    assert fired(world) == ["06-29 09:00", "08-02 09:00"]


@pytest.mark.parametrize(
    "new",
    [
        MONTH_END,
        {"cron": "0 9 L * *"},
        MONTH_END | {"exclude": "open", "on_excluded": "next"},
        MONTH_END | {"exclude": "open", "on_excluded": "previous"},
        MONTH_END | {"on_excluded": "next"},
        MONTH_END | {"on_excluded": "previous"},
    ],
)
@pytest.mark.parametrize(
    ("policy", "edited", "run"),
    [
        ("next", "06-30 12:00", "07-01 09:00"),
        ("next", "07-01 12:00", "07-01 09:00"),
        ("previous", "06-29 12:00", "06-29 09:00"),
    ],
)
def test_a_moved_occurrence_runs_once_whatever_the_edit(world, policy, edited, run, new):
    close(world, "06-30")
    world.named.put(Calendar(namespace="default", name="open"))
    world.put(**MONTH_END, on_excluded=policy)
    run_until(world, at(edited))
    assert world.put(**new).warnings == ()
    assert world.put(**new, end=at("12-31 00:00")).warnings == ()
    run_until(world, at("07-20 00:00"))
    assert fired(world) == [run]
    assert len(world.history()) == 1
    if edited < "07":
        assert "occurrence was moved to" in world.why(at=at("06-30 09:00")).summary
    run_until(world, at("09-01 00:00"))
    assert fired(world)[-1] == "08-31 09:00"


def test_why_explains_a_move_from_either_date_before_and_after_it(world):
    close(world)
    world.put(**MONTH_END, on_excluded="previous")
    close(world, "06-30")
    for code in ("scheduled", "succeeded"):
        original, landing = world.why(at=at("06-30 09:00")), world.why(at=at("06-29 09:00"))
        assert (original.code, landing.code) == (code, code)
        assert "was moved to 2027-06-29 09:00 because the calendar closed" in original.summary
        assert "moved here from 2027-06-30 09:00" in landing.summary
        run_until(world, at("07-10 00:00"))


@pytest.mark.parametrize("day", ["07-30", "07-31"])
def test_a_missed_move_is_backfilled_once_from_either_date(world, day):
    close(world)
    world.put(**MONTH_END, on_excluded="previous", missed="skip")
    world.outage(95 * DAY)
    run_until(world, world.now + 60)
    assert [(run.count, run.reason) for run in world.history()] == [(3, "missed")]
    for expected in (1, 0):
        assert start_backfill(world.context, JOB, at(f"{day} 00:00"), at(f"{day} 23:59")).count == expected
        run_until(world, world.now + 60)
    assert world.delivered() == [at("07-30 09:00") - START]


def test_a_rules_moved_runs_are_jittered_and_caught_up(world):
    close(world)
    rule = {"rrule": "FREQ=WEEKLY;BYDAY=SA;BYHOUR=9", "exclude": "closed", "on_excluded": "previous"}
    world.put(**rule, jitter=3600, missed="all", count=4)
    run_until(world, at("06-05 00:00"))
    assert at("06-04 09:00") < world.arrivals[0].at < at("06-04 10:00")
    world.outage(30 * DAY)
    run_until(world, world.now + 60)
    assert world.delivered() == [at(f"06-{day:02} 09:00") - START for day in (4, 11, 18, 25)]


def test_a_backfill_of_too_many_moved_occurrences_is_refused(world):
    close(world)
    world.put(cron="0 * * * *", exclude="closed", on_excluded="next")
    with pytest.raises(Invalid, match="backfill it in parts"):
        start_backfill(world.context, JOB, 0, START)


def test_min_interval_allows_for_moves(world):
    close(world)
    world.named.put(Namespace(name="default", min_interval=4 * 3600))
    world.put(every=7 * 3600, exclude="closed")
    with pytest.raises(Invalid, match="moved occurrences can come as little as 1h"):
        world.put(every=7 * 3600, exclude="closed", on_excluded="next")


@pytest.mark.parametrize("policy", ["previous", "next"])
@pytest.mark.parametrize("seed", range(6))
def test_whatever_is_edited_when_each_occurrence_has_one_record(world, policy, seed):
    """Each original has a time of day of its own, so none merge, and a run shows which it was."""
    draw, every = random.Random(seed), 2 * DAY + 1800
    originals = range(at("06-10 00:10"), at("07-10 00:00"), every)
    close(world)
    world.put(every=every, start=originals[0], count=len(originals), exclude="closed", on_excluded=policy)
    while world.now < at("08-15 00:00"):
        today = local_time(world.now, "UTC").date()
        days = {f"{today + timedelta(days=draw.randrange(-4, 6)):%m-%d}" for _ in range(draw.randrange(6))}
        close(world, *days, weekdays=draw.choice([(), WEEKEND]))
        before = len(world.arrivals)
        run_until(world, world.now + draw.randrange(3 * DAY))
        assert not any(time[:5] in days for time in fired(world)[before:])
    assert sorted(run.due_at % DAY for run in world.history()) == [due % DAY for due in originals]
    assert {run.reason for run in world.history()} <= ({None, "excluded"} if policy == "previous" else {None})


@pytest.mark.parametrize("policy", ["previous", "next"])
def test_months_of_moves_agree_with_the_reference(world, policy):
    holidays = {date(2027, 6, 10) + timedelta(days=n) for n in random.Random(1).sample(range(200), 60)}
    close(world, *(f"{day:%m-%d}" for day in holidays))
    first, last = at("06-20 00:00"), at("12-20 00:00")
    fields = {"cron": "15 6,23 */3 * *", "timezone": "Europe/Berlin", "on_excluded": policy}
    job = world.put(**fields, start=first, end=last, exclude="closed").job
    wanted = reference.occurrences(
        first, last, **fields, is_closed=lambda day: day in holidays or day.weekday() > 4
    )
    assert [job.timeline.after(due) for due in [0, *wanted]] == [*wanted, None]
    assert job.timeline.count(wanted[3], wanted[-2]) == len(wanted) - 4
    assert job.timeline.nth_latest(wanted[-1], 50) == wanted[-50]
