"""Shows what a schedule will do before it does it: the next times, words, and warnings."""

import math
import re
from dataclasses import dataclass

from duly.core.errors import Invalid
from duly.core.schedule.calendars import ALL_OPEN, ClosedDays, is_excluded
from duly.core.schedule.checks import check_form
from duly.core.schedule.cron.expression import MONTHS
from duly.core.schedule.cron.parse import parse
from duly.core.schedule.cron.traps import clock_change_traps, expression_traps
from duly.core.schedule.cron.words import describe_cron, places
from duly.core.schedule.definition import Schedule
from duly.core.schedule.stretches import stretch_at, stretches
from duly.core.schedule.timeline import Timeline
from duly.core.schedule.times import (
    DAY,
    EARLIEST,
    FIRST_YEAR,
    LAST_YEAR,
    LATEST,
    date_of,
    format_duration,
    format_local,
    format_time,
    instant_of,
    local_time,
    quoted,
    zone,
)
from duly.core.schedule.zoned import Zoned
from duly.core.storage.frozen import replace

MOST_TIMES = 1000
# A calendar could exclude years on end; the search gives up after this many of its dates.
_MOST_EXCLUDED = 4000
# Long enough to meet both of a zone's yearly clock changes.
_LOOKAHEAD = 372 * DAY
_FEWEST_BUSINESS_DAYS = 17
_UNITS = {"d": "day", "h": "hour", "m": "minute", "s": "second"}


@dataclass(frozen=True)
class Preview:
    times: tuple[int, ...]
    description: str
    warnings: tuple[str, ...]
    last: int | None = None


def preview(
    schedule: Schedule,
    after: float,
    count: int,
    closed: ClosedDays = ALL_OPEN,
    existing: Timeline | None = None,
) -> Preview:
    """Up to `count` due times after `after`, for a schedule set then. A one-off is shown even if past.

    With `existing`, the schedule keeps that timeline's phase and count.
    """
    if type(count) is not int or not 1 <= count <= MOST_TIMES:
        raise Invalid(f"{quoted(count)} cannot be used; ask for 1 to {MOST_TIMES} times", "count")
    if not EARLIEST <= after <= LATEST:
        raise Invalid(f"it is out of range; use a time in the years {FIRST_YEAR} to {LAST_YEAR}", "after")
    warnings = schedule_warnings(schedule, after, existing)
    timeline = existing or Timeline.set_at(schedule, after, closed)

    times: list[int] = []
    passed_over = 0
    due = timeline.after(after) if schedule.recurring else timeline.first()
    while due is not None and len(times) < count and passed_over < _MOST_EXCLUDED:
        if is_excluded(due, schedule.timezone, closed):
            passed_over += 1
            due = timeline.after(_end_of_closure(due, schedule.timezone, closed))
        else:
            times.append(due)
            due = timeline.after(due)

    if passed_over == _MOST_EXCLUDED:
        warnings += ("The calendar excludes so many dates that the search stopped early.",)
    elif not times:
        reason = "the calendar excludes every occurrence" if passed_over else "no occurrence is left"
        warnings += (f"It will not run: {reason}.",)
    if ending := closed.running_out(str(schedule.exclude), local_time(after, schedule.timezone).date()):
        warnings += (ending,)
    return Preview(tuple(times), describe(schedule, timeline.anchor), warnings, timeline.last())


def _end_of_closure(t: int, timezone: str, closed: ClosedDays) -> int:
    """Stops short at a clock change on the first day, which could carry the date back or forward."""
    stretch = stretch_at(zone(timezone), t)
    day = (t + stretch.offset) // DAY + 1
    if stretch.last < day * DAY - stretch.offset - 1:
        return stretch.last
    while closed.has(date_of(day)):
        day += 1
    return max(t, instant_of(day * DAY, zone(timezone)) - 1)


def describe(schedule: Schedule, anchor: int = EARLIEST) -> str:
    """The schedule in words, such as "At 09:00 on Monday to Friday (Europe/Berlin)"."""
    if schedule.cron is not None or schedule.rrule is not None:
        pattern = _pattern_in_words(Timeline(schedule, anchor))
    elif schedule.every is not None:
        pattern = re.sub(r"^Every 1 (\w+)$", r"Every \1", f"Every {_length(schedule.every)}")
    elif schedule.at is not None:
        pattern = f"Once, on {_date_and_time(schedule.at, schedule)}"
    else:
        pattern = f"Once, {f'{_length(schedule.delay)} after' if schedule.delay else 'as soon as'} it is set"
    if number := schedule.business_day:
        day = f"on {places([number])} business day of the month"
        pattern = (
            pattern.replace("every day", day) if "every day" in pattern else f"{pattern}, but only {day}"
        )
    names_a_time = schedule.kind not in ("every", "delay") or schedule.start or schedule.end
    parts = [f"{pattern} ({schedule.timezone})" if names_a_time else pattern]
    if schedule.dst_gap == "skip" and schedule.kind in ("cron", "rrule"):
        parts.append("dropping times that the clocks jump over")
    if schedule.begins is not None:
        parts.append(f"from {_date_and_time(schedule.begins, schedule)}")
    if schedule.ends is not None:
        parts.append(f"until {_date_and_time(schedule.ends, schedule)}")
    if schedule.total:
        parts.append("once" if schedule.total == 1 else f"{schedule.total:,} times")
    if (rule := schedule.rule) and rule.exceptions:
        parts.append(f"less {len(rule.exceptions)} in EXDATE")
    if schedule.short_month == "last":
        parts.append("or on the last day of a month that is too short")
    if number and schedule.exclude:
        parts.append(f"by the calendar {schedule.exclude}")
    elif schedule.on_excluded != "skip":
        parts.append(
            f"moved to the {schedule.on_excluded} open day if the calendar {schedule.exclude} excludes it"
        )
    elif schedule.exclude is not None:
        parts.append(f"except on the dates in the calendar {schedule.exclude}")
    return ", ".join(parts)


def _pattern_in_words(timeline: Timeline) -> str:
    if timeline.schedule.cron is not None:
        return describe_cron(parse(timeline.schedule.cron))
    from duly.core.schedule.rrule.words import describe_rule

    return describe_rule(timeline.rule_wall())


def _length(seconds: int) -> str:
    parts = re.findall(r"(\d+)(\w)", format_duration(seconds))
    return " ".join(f"{number} {_UNITS[unit]}{'' if number == '1' else 's'}" for number, unit in parts)


def _date_and_time(t: int, schedule: Schedule) -> str:
    local = local_time(t, schedule.timezone)
    clock = f"{local:%H:%M:%S}".removesuffix(":00") + (" after the clocks go back" if local.fold else "")
    return f"{local.day} {MONTHS[local.month - 1]} {local.year} at {clock}"


def _moment(t: int, schedule: Schedule) -> str:
    return format_time(t) if schedule.timezone == "UTC" else format_local(t, schedule.timezone)


def schedule_warnings(schedule: Schedule, now: float, existing: Timeline | None = None) -> tuple[str, ...]:
    """Ways in which a valid schedule may surprise its author, looking a year ahead for clock changes."""
    check_form(schedule)
    rules = zone(schedule.timezone)
    first = max(math.ceil(now), schedule.begins or EARLIEST)
    last = min(first + _LOOKAHEAD, LATEST if schedule.ends is None else schedule.ends)
    timeline = Timeline.set_at(replace(schedule, on_excluded="skip"), now)
    is_new = existing is None or existing.anchor >= timeline.anchor
    if existing:
        timeline = replace(timeline, anchor=existing.anchor)
    if schedule.total:
        last = min(last, timeline.last() or last)
    if isinstance(zoned := timeline.stated_pattern(), Zoned):
        if schedule.cron is not None:
            cron = schedule.expression
            traps, all_day = list(expression_traps(cron)), len(cron.hours) == 24
        else:
            traps, all_day = _rule_traps(timeline, is_new), (zoned.wall.usual_gaps[1] <= 3600)
        traps += _lost_months(schedule)
        if schedule.business_day:
            return tuple(traps)
        # One that follows real time all day runs on evenly, which is what its author expects.
        return (*traps, *(() if zoned.wall.real_time and all_day else clock_change_traps(zoned, first, last)))
    if schedule.at is not None and schedule.at < math.floor(now):
        return (
            f"{_moment(schedule.at, schedule)} is in the past, so it is due at once "
            'and follows the job\'s "missed" policy.',
        )
    days, rest = divmod(schedule.every or 0, DAY)
    if (
        days
        and not rest
        and not schedule.business_day
        and len({stretch.offset for stretch in stretches(rules, first, last)}) > 1
    ):
        rule = f"FREQ=WEEKLY;INTERVAL={days // 7}" if days % 7 == 0 else f"FREQ=DAILY;INTERVAL={days}"
        rule = rule.removesuffix(";INTERVAL=1")
        return (
            f'"every" counts real time, so its time of day in {schedule.timezone} moves when the clocks '
            f'change. To keep a time of day, use the rrule "{rule}" with a start.',
        )
    return ()


def _rule_traps(timeline: Timeline, is_new: bool) -> list[str]:
    from duly.core.schedule.rrule.words import rule_traps

    schedule, rule = timeline.schedule, timeline.schedule.rule
    assert rule is not None
    traps = list(rule_traps(rule, timeline.rule_wall(), has_start=schedule.begins is not None, is_new=is_new))
    for first, last in (each.instants(schedule.timezone) for each in rule.exceptions):
        if not timeline.stated_pattern().count(first, last):
            return [*traps, f"The EXDATE {_moment(first, schedule)} is no occurrence, so it removes nothing."]
    return traps


def _lost_months(schedule: Schedule) -> list[str]:
    """`W` and BYSETPOS can ask for a working day, but know nothing of holidays."""
    rule, calendar = schedule.rule, schedule.exclude
    if (number := abs(schedule.business_day or 0)) > _FEWEST_BUSINESS_DAYS and schedule.short_month == "skip":
        return [
            f"It does not fire in a month with fewer than {number} business days. To use the nearest that "
            "such a month has, set short_month to last."
        ]
    # Moving the first or the last weekday inward gives the same day as counting open ones.
    if calendar and rule and rule.frequency == "MONTHLY" and rule.positions not in ((), (schedule.step,)):
        other = "" if schedule.step else " To move a run from a closed day, set on_excluded."
        return [
            f"BYSETPOS does not look at the calendar {calendar}, so it counts closed days too. For a month's "
            f"Nth open day, use a daily schedule with business_day.{other}"
        ]
    is_blind = (
        rule.positions if rule else any(each.nearest_workday for each in schedule.expression.relative_dates)
    )
    if calendar and is_blind and not schedule.step:
        return [
            f"{'BYSETPOS' if rule else 'W'} does not look at the calendar {calendar}, so when its "
            "day is excluded there is no run. To move that run instead, set on_excluded to previous or next."
        ]
    return []
