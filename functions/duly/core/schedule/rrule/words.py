"""Says in English what a rule matches, and where it may surprise its author."""

from calendar import monthrange
from collections.abc import Iterator

from duly.core.schedule.calendars import WEEKDAY_NAMES
from duly.core.schedule.cron.expression import MONTHS
from duly.core.schedule.cron.traps import short_month_trap
from duly.core.schedule.cron.words import MOST_LISTED_TIMES, clock_face, join, numbered, places, runs
from duly.core.schedule.rrule.parse import FREQUENCIES, Rule
from duly.core.schedule.rrule.wall import RuleWall
from duly.core.schedule.times import DAY, date_of
from duly.core.storage.frozen import replace

_PERIODS = dict(zip(FREQUENCIES, ("second", "minute", "hour", "day", "week", "month", "year"), strict=True))


def describe_rule(wall: RuleWall) -> str:
    """For example "Every 2 weeks on Tuesday at 09:00"."""
    rule, period = wall.rule, _PERIODS[wall.rule.frequency]
    parts = [f"Every {period}" if rule.interval == 1 else f"Every {rule.interval} {period}s"]
    days = [_weekdays(rule)] if rule.weekdays else []
    for values, whole in ((rule.month_days, "month"), (rule.year_days, "year")):
        days += [f"{places(values)} day of the {whole}"] if values else []
    if days:
        parts.append(f"on {' that is also '.join(days)}")
    if rule.weeks:
        parts.append(f"in {places(rule.weeks)} week of the year")
    if rule.months:
        parts.append(f"in {runs(rule.months, lambda month: MONTHS[month - 1])}")
    if not wall.real_time and len(wall.times_of_day) <= MOST_LISTED_TIMES:
        parts.append(f"at {join([clock_face(time) for time in wall.times_of_day])}")
    else:
        seconds = () if rule.seconds == (0,) and period != "second" else rule.seconds
        fields = (("second", seconds), ("minute", rule.minutes), ("hour", rule.hours))
        if named := [numbered(unit, values) for unit, values in fields if values]:
            parts.append(f"at {' of '.join(named)}")
    chosen = f", but only {places(rule.positions)} of those in each {period}" if rule.positions else ""
    return " ".join(parts) + chosen


def _weekdays(rule: Rule) -> str:
    def name(day: int) -> str:
        return WEEKDAY_NAMES[day]

    plain = [day for day, nth in rule.weekdays if not nth]
    placed = [f"{places([nth])} {name(day)}" for day, nth in rule.weekdays if nth]
    return join([runs(plain, name), *placed] if plain else placed)


def rule_traps(written: Rule, wall: RuleWall, *, has_start: bool, is_new: bool) -> Iterator[str]:
    """`is_new` is false if it goes on in a rhythm that the job already has."""
    rule = wall.rule
    if rule.month_days and not rule.positions and not rule.or_last_day:
        day = min(map(abs, rule.month_days))
        if any(day > monthrange(2001, month)[1] for month in rule.months or range(1, 13)):
            yield short_month_trap(day, "BYMONTHDAY=-1")
    if rule.weekdays and all(abs(nth) == 5 for _, nth in rule.weekdays) and rule.frequency == "MONTHLY":
        yield "It does not fire in a month that has only four of that weekday. For the last, write -1, not 5."
    if rule.frequency == "YEARLY" and written.month_days and not written.months:
        yield "It has BYMONTHDAY and no BYMONTH, so it fires in every month. For once a year, add BYMONTH."
    if written.start and wall.next_reading(wall.start) != wall.start:
        yield f"DTSTART, on {date_of(wall.start // DAY)}, does not match the rule, so it is no occurrence."
    if written.start and written.start.timezone == "UTC" and not wall.real_time:
        yield "DTSTART is in UTC, so the rule ignores local clock changes. To keep a local time, give a TZID."
    # That a minute or a second which is left out is 0 surprises nobody.
    implied = replace(rule, minutes=written.minutes, seconds=written.seconds) != written
    if not has_start and (implied or (is_new and rule.interval > 1)):
        yield (
            "It has no start, so it counts from 00:00 on the day that its FREQ and INTERVAL are set, and "
            "takes from then any day or time that it leaves out. To choose them, give a start."
        )
