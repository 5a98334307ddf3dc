"""What a schedule's own days mean for its business days. Imported only for a schedule that moves."""

from typing import Final

from duly.core.errors import Invalid
from duly.core.schedule.calendars import WEEKDAYS, WEEKEND, Weekday
from duly.core.schedule.cron.days import weekdays_of
from duly.core.schedule.cron.wall import CronWall
from duly.core.schedule.occurrences import Evenly
from duly.core.schedule.rrule.parse import UNITS, Rule
from duly.core.schedule.rrule.wall import RuleWall, wall_of
from duly.core.schedule.times import DAY, date_of, local_time, zone
from duly.core.schedule.zoned import Zoned

_WEEK: Final = 7 * DAY


def closed_weekdays(
    pattern: Zoned | Evenly, timezone: str, stated: tuple[Weekday, ...], *, counts_days: bool
) -> tuple[Weekday, ...]:
    """The weekdays on which no occurrence may land, given those that the calendar states."""
    unused = set(WEEKDAYS) - {WEEKDAYS[day] for day in _weekdays(pattern, timezone)}
    if counts_days:
        return tuple(day for day in WEEKDAYS if day in stated or day in unused) or WEEKEND
    return stated or (WEEKEND if unused.issuperset(WEEKEND) else ())


def _weekdays(pattern: Zoned | Evenly, timezone: str) -> frozenset[int]:
    if isinstance(pattern, Evenly):
        step, first = pattern.instants.step, local_time(pattern.instants.start, timezone).date()
    elif isinstance(wall := pattern.wall, RuleWall):
        if wall.rule.weekdays:
            return frozenset(each.day for each in wall.rule.weekdays)
        unit = (UNITS | {"DAILY": DAY}).get(wall.rule.frequency, 1)
        step, first = unit * wall.rule.interval, date_of(wall.start // DAY)
    else:
        assert isinstance(wall, CronWall)
        return weekdays_of(wall.cron)
    return frozenset(range(7) if step % _WEEK else [first.weekday()])


def once_a_month(pattern: Zoned | Evenly, timezone: str, business_day: int) -> Zoned:
    """A daily pattern's times, on the day of the month from which to count."""
    if isinstance(pattern, Evenly):
        first = local_time(pattern.instants.start, timezone)
        is_daily = pattern.instants.step == DAY
        parts: tuple[tuple[int, ...], ...] = (), (first.hour,), (first.minute,), (first.second,)
    elif isinstance(wall := pattern.wall, RuleWall):
        rule = wall.rule
        picks = rule.month_days or rule.year_days or rule.weeks or rule.positions
        is_daily = not (picks or wall.real_time or rule.interval > 1 or any(nth for _, nth in rule.weekdays))
        is_daily &= rule.frequency == "DAILY" or len(rule.weekdays) > 1
        parts = rule.months, rule.hours, rule.minutes, rule.seconds
    else:
        assert isinstance(wall, CronWall)
        cron = wall.cron
        is_daily = len(cron.dates) == 31 and not (cron.nth_weekdays or cron.years)
        parts = cron.months, cron.hours, cron.minutes, cron.seconds
    if not is_daily:
        raise Invalid(
            'it picks one day a month from a daily schedule; use one such as the cron "0 9 * * *"',
            "schedule.business_day",
        )
    months, hours, minutes, seconds = parts
    edge = (1 if business_day > 0 else -1,)
    monthly = Rule("MONTHLY", months=months, month_days=edge, hours=hours, minutes=minutes, seconds=seconds)
    return Zoned(wall_of(monthly, 0), zone(timezone), shift=True)
