"""Which schedules are refused, and why."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Final, TypeVar

from duly.core.errors import Invalid
from duly.core.schedule.calendars import ALL_OPEN, MOST_BUSINESS_DAYS, MOST_MOVED_TIMES, ClosedDays
from duly.core.schedule.cron.days import next_day
from duly.core.schedule.cron.parse import parse
from duly.core.schedule.definition import KINDS, Schedule, read_rule
from duly.core.schedule.occurrences import MOST_OCCURRENCES
from duly.core.schedule.timeline import Timeline
from duly.core.schedule.times import (
    DAY,
    EARLIEST,
    FIRST_YEAR,
    LAST_YEAR,
    LATEST,
    LONGEST_DURATION,
    date_of,
    format_duration,
    format_time,
    quoted,
    zone,
)
from duly.core.storage.frozen import replace

_T = TypeVar("_T")
_FURTHEST_BACK: Final = 30 * DAY
"""The usual retention. A longer one may be newer than the runs that it would have to know of."""
_WITHOUT_SUMMER: Final = {"EST": ("New_York", "Panama"), "MST": ("Denver", "Phoenix")}


def check_schedule(
    schedule: Schedule,
    now: float,
    min_interval: int = 5,
    *,
    may_be_over: bool = False,
    closed: ClosedDays = ALL_OPEN,
) -> None:
    """Refuses a schedule that is malformed, that can never fire from `now` on, or that fires too often."""
    check_form(schedule)
    if places := _WITHOUT_SUMMER.get(schedule.timezone):
        advice = "use America/{}, or America/{} to stay on it all year".format(*places)
        raise Invalid(f"{schedule.timezone} never changes to summer time; {advice}", "schedule.timezone")
    timeline = Timeline(schedule, math.ceil(now))
    moving = schedule.on_excluded != "skip"
    if schedule.business_day:
        timeline = Timeline.set_at(schedule, now, closed)
    if not may_be_over and timeline.first() is None:
        raise _never_fires(timeline)
    shortest = timeline.typical_period()
    if shortest is not None and shortest < min_interval:
        raise Invalid(
            f"{'moved occurrences can' if moving else 'occurrences'} come as little as "
            f"{format_duration(shortest)} apart; keep them at least {format_duration(min_interval)} apart",
            f"schedule.{schedule.kind}",
        )


def check_within_history(schedule: Schedule, now: float, history: int) -> None:
    if schedule.at is not None and schedule.at < now - min(history, _FURTHEST_BACK):
        raise Invalid(
            f"{format_time(schedule.at)} is so far back that Duly cannot know whether it ran; "
            "give a later time, or a delay of 0 to run it now",
            "schedule.at",
        )


def zone_in_rule(text: str) -> str | None:
    """The zone that a rule's DTSTART names, which serves as `timezone` if that is left out."""
    start = _read_field(read_rule, text, "rrule").start
    return start.timezone if start else None


def carried_over(schedule: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """What an edit keeps. A new kind replaces the old one, and drops only the options that it cannot have."""
    dropped = _stated_in_rule(changes.get("rrule"))
    if kinds := {kind for kind in KINDS if changes.get(kind) is not None}:
        dropped |= {*KINDS}
    if kinds & {"at", "delay"}:
        dropped |= {"start", "end", "count", "on_excluded", "business_day", "short_month"}
    elif "every" in kinds and "business_day" not in schedule:
        dropped.add("short_month")
    return {name: value for name, value in schedule.items() if name not in dropped}


def _stated_in_rule(text: object) -> set[str]:
    """The fields that a new rule gives itself, and that an edit therefore does not carry over."""
    with suppress(Invalid):
        if isinstance(text, str):
            rule = read_rule(text)
            given = {"start": rule.start, "timezone": zone_in_rule(text), "count": rule.count}
            return {name for name, value in given.items() if value}
    return set()


def check_form(schedule: Schedule) -> None:
    """The checks that do not depend on the date or on a quota."""
    kinds = [kind for kind in KINDS if getattr(schedule, kind) is not None]
    if len(kinds) != 1:
        found = f"has {' and '.join(kinds)}" if kinds else "does not say when"
        raise Invalid(
            f"the schedule {found}; give exactly one of at, delay, cron, every and rrule", "schedule"
        )
    _read_field(zone, schedule.timezone, "timezone")
    if schedule.dst_gap not in ("shift", "skip"):
        raise Invalid(f"{quoted(schedule.dst_gap)} is not known; use shift or skip", "schedule.dst_gap")

    for name in ("at", "start", "end"):
        _check_whole(schedule, name, EARLIEST, LATEST, f"a time in the years {FIRST_YEAR} to {LAST_YEAR}")
    _check_whole(schedule, "delay", 0, LONGEST_DURATION, "whole seconds, from zero to 100 years")
    _check_whole(schedule, "every", 1, LONGEST_DURATION, "whole seconds, above zero and up to 100 years")
    _check_whole(schedule, "count", 1, MOST_OCCURRENCES, f"a whole number from 1 to {MOST_OCCURRENCES:,}")
    for name in ("start", "end", "count"):
        if not schedule.recurring and getattr(schedule, name) is not None:
            raise Invalid(
                f"a one-off has no {name}; remove it, or use cron, every or rrule", f"schedule.{name}"
            )
    if schedule.start is not None and schedule.end is not None and schedule.end < schedule.start:
        raise Invalid(
            f"{format_time(schedule.end)} is before the start, {format_time(schedule.start)}; "
            "make the end later",
            "schedule.end",
        )
    if schedule.rrule is not None:
        _check_rule(schedule, schedule.rrule)
    if (
        schedule.cron is not None
        and _read_field(parse, schedule.cron, "cron")
        and next_day(schedule.expression, 0) is None
    ):
        raise Invalid(
            "it can never fire, because none of its months has such a day; "
            "change the day or the month (L is a month's last day), or set short_month to last",
            "schedule.cron",
        )
    if schedule.short_month != "skip":
        _check_short_month(schedule)
    if schedule.business_day is not None:
        _check_business_day(schedule, schedule.business_day)
    elif schedule.on_excluded != "skip":
        _check_moves(schedule)
    if schedule.step and (times := len(Timeline(schedule, EARLIEST).times_of_day())) > MOST_MOVED_TIMES:
        raise Invalid(
            f"the schedule has {times:,} different times of day, and at most {MOST_MOVED_TIMES} can be "
            "moved; remove it, or use fewer times",
            "schedule.business_day" if schedule.business_day else "schedule.on_excluded",
        )


def _check_short_month(schedule: Schedule) -> None:
    field = "schedule.short_month"
    if schedule.short_month != "last":
        raise Invalid(f"{quoted(schedule.short_month)} is not known; use skip or last", field)
    if schedule.cron is None and schedule.rrule is None and schedule.business_day is None:
        raise Invalid("only cron and rrule name a day of the month; remove it", field)


def _check_business_day(schedule: Schedule, number: int) -> None:
    most = MOST_BUSINESS_DAYS
    wanted = f"a whole number from 1 to {most}, or from -1 to -{most} to count from the month's end"
    _check_whole(schedule, "business_day", 1 if number == 0 else -most, most, wanted)
    if schedule.on_excluded != "skip":
        raise Invalid(
            "a business day is never closed, so nothing is moved; remove it", "schedule.on_excluded"
        )


def _check_moves(schedule: Schedule) -> None:
    field = "schedule.on_excluded"
    if schedule.on_excluded not in ("previous", "next"):
        raise Invalid(f"{quoted(schedule.on_excluded)} is not known; use skip, previous or next", field)
    if not schedule.recurring:
        raise Invalid("a one-off is not moved; remove it, or use an rrule with a count of 1", field)
    if schedule.exclude is None:
        raise Invalid("there are no dates to move away from; name a calendar in exclude, or remove it", field)


def _check_rule(schedule: Schedule, text: str) -> None:
    rule = _read_field(read_rule, text, "rrule")
    named = rule.start.timezone if rule.start else None
    if named and named.removeprefix("Etc/") != schedule.timezone.removeprefix("Etc/"):
        raise Invalid(
            f"DTSTART is in {named}, but timezone is {schedule.timezone}; make them agree, or give only one",
            "schedule.timezone",
        )
    if schedule.start is not None and (begins := schedule.begins or EARLIEST) != schedule.start:
        raise Invalid(
            f"DTSTART is {format_time(begins)}, but start is {format_time(schedule.start)}; give only one",
            "schedule.start",
        )
    if rule.count and schedule.count not in (None, rule.count):
        raise Invalid(
            f"COUNT is {rule.count}, but count is {schedule.count}; give only one", "schedule.count"
        )


def _read_field(read: Callable[[str], _T], text: str, name: str) -> _T:
    try:
        return read(text)
    except Invalid as error:
        raise Invalid(error.cause, f"schedule.{name}") from None


def _check_whole(schedule: Schedule, name: str, low: int, high: int, wanted: str) -> None:
    value = getattr(schedule, name)
    if value is not None and (type(value) is not int or not low <= value <= high):
        raise Invalid(f"{quoted(value)} cannot be used; give {wanted}", f"schedule.{name}")


def check_edited(timeline: Timeline, now: float) -> None:
    """For an edit that leaves no occurrence, though the same schedule would have one if it were set now."""
    if spent := spent_count(timeline):
        raise spent
    if timeline.schedule.rule and timeline.pattern().earliest(math.ceil(now), LATEST) is None:
        raise Invalid(
            f"it can never fire, because it counts from {date_of(timeline.rule_wall().start // DAY)} as it "
            "did before, and no later time matches all of its parts; give a start",
            "schedule.rrule",
        )


def spent_count(timeline: Timeline) -> Invalid | None:
    """The refusal of a timeline that has no occurrence left, if it has a count."""
    schedule = timeline.schedule
    last = timeline.last()
    if not schedule.total or (last is None and not timeline.spent):
        return None
    was = f"was at {format_time(last)}" if last else "is past"
    return Invalid(
        f"it can never fire, because the last of its {schedule.total:,} occurrences {was}; "
        "raise the count, or give a later start",
        "schedule.count" if schedule.count else "schedule.rrule",
    )


def _never_fires(timeline: Timeline) -> Invalid:
    schedule = timeline.schedule
    if schedule.business_day:
        return spent_count(timeline) or Invalid(
            f"it can never fire, because no month that is left has a business day {schedule.business_day}; "
            "check the calendar, and the schedule's weekdays and end",
            "schedule.business_day",
        )
    unending = Timeline(replace(schedule, end=None), timeline.anchor).first()
    if schedule.end is not None and unending is not None:
        return Invalid(
            f"it can never fire, because it ends at {format_time(schedule.end)}, before its next "
            f"occurrence at {format_time(unending)}; make the end later, or remove it",
            "schedule.end",
        )
    if spent := spent_count(timeline):
        return spent
    if schedule.rrule is not None:
        return Invalid(f"it can never fire, because {_why_rule_is_empty(timeline)}", "schedule.rrule")
    if schedule.cron is None:
        return Invalid(
            f"it would not fire until after {LAST_YEAR}; shorten it",
            "schedule.every" if schedule.recurring else "schedule.delay",
        )
    since = max(timeline.anchor, schedule.start or EARLIEST)
    # A match more than a day ahead that is no occurrence can only have been lost in a gap.
    if next_day(schedule.expression, since // DAY + 2) is not None:
        return Invalid(
            f"it can never fire, because the clocks in {schedule.timezone} jump over all of its times; "
            "choose another time, or a fixed one with dst_gap set to shift",
            "schedule.cron",
        )
    return Invalid(
        f"it can never fire, because it has no occurrence from {format_time(since)} on; allow a later year",
        "schedule.cron",
    )


def _why_rule_is_empty(timeline: Timeline) -> str:
    schedule = timeline.schedule
    since = max(timeline.anchor, schedule.begins or EARLIEST)
    if (following := timeline.pattern().earliest(since, LATEST)) is not None:
        if schedule.ends is not None and schedule.ends < following:
            return f"UNTIL comes before its next occurrence, at {format_time(following)}; make UNTIL later"
        return "EXDATE removes every occurrence that is left; remove some of its dates"
    if timeline.rule_wall().next_reading(since + 2 * DAY) is not None:
        return f"the clocks in {schedule.timezone} jump over all of its times; choose another time"
    return f"no time from {format_time(since)} on matches all of its parts; check INTERVAL and each BY part"
