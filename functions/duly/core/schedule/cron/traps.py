"""Warnings for valid cron expressions that probably do not do what their author thinks."""

from collections.abc import Iterator
from datetime import date, timedelta

from duly.core.schedule.cron.expression import Cron, Step
from duly.core.schedule.cron.words import clock_face
from duly.core.schedule.stretches import Stretch, stretches
from duly.core.schedule.times import DAY, quoted
from duly.core.schedule.zoned import Zoned

_RESTARTS_EACH = {
    "second": "minute",
    "minute": "hour",
    "hour": "day",
    "day-of-month": "month",
    "month": "year",
    "day-of-week": "week",
}
_SHORTEST_MONTH = {2: 28, 4: 30, 6: 30, 9: 30, 11: 30}


def expression_traps(cron: Cron) -> Iterator[str]:
    # One for each field is enough to make the point.
    yield from {step.field: _uneven_step(step) for step in cron.steps if step.cycle % step.size}.values()
    if cron.either_day:
        yield (
            "Both day fields are set, so it fires on days that match either one, not only on days that "
            "match both. For a weekday's place in the month, write it like MON#1."
        )
    elif len(cron.dates) < 31 and len(cron.weekdays) < 7:
        yield (
            "Both day fields are set and one starts with *, so it fires only on days that match both. "
            "To fire on either, write the * as a range."
        )
    if cron.dialect == "six" and cron.numeric_weekday:
        yield (
            "The weekday is a number, and here 1 is Monday; in Quartz and EventBridge 1 is Sunday. "
            "Write names, such as MON, to be sure."
        )
    if _misses_short_months(cron):
        yield short_month_trap(cron.dates[0], "L")


def short_month_trap(day: int, last_day: str) -> str:
    return (
        f"It does not fire in a month that has no day {day}. To use that month's last day, set short_month "
        f"to last. For the last day of every month, write {last_day}."
    )


def _uneven_step(step: Step) -> str:
    where = f"{quoted(step.text)} in the {step.field} field"
    unit = _RESTARTS_EACH[step.field]
    effect = f"matches only once each {unit}" if step.size > step.cycle else "leaves uneven gaps"
    advice = "List the months instead." if step.field == "month" else 'For an even interval, use "every".'
    return f"{where} {effect}, because a step starts again each {unit}. {advice}"


def _misses_short_months(cron: Cron) -> bool:
    if cron.or_last_day or cron.either_day or cron.relative_dates or cron.months == (2,):
        return False
    return any(cron.dates[0] > _SHORTEST_MONTH.get(month, 31) for month in cron.months)


def clock_change_traps(zoned: Zoned, first: int, last: int) -> Iterator[str]:
    """What the clock changes from `first` to `last` do to the schedule: one gap and one repeat at most."""
    told: set[bool] = set()
    for stretch in stretches(zoned.rules, first, last):
        is_gap = stretch.jumped > 0
        if not stretch.jumped or is_gap in told or stretch.first - min(stretch.jumped, 0) < first:
            continue
        new = stretch.first + stretch.offset
        low, high = sorted((new, new - stretch.jumped))
        if (reading := zoned.wall.next_reading(low)) is not None and reading < high:
            told.add(is_gap)
            day = date(1970, 1, 1) + timedelta(days=reading // DAY)
            yield f"On {day} in {zoned.rules.key}, {clock_face(reading % DAY)} {_effect(zoned, stretch)}."


def _effect(zoned: Zoned, stretch: Stretch) -> str:
    if stretch.jumped < 0:
        fires = "both times" if zoned.wall.real_time else "only the first time"
        return f"happens twice because the clocks go back; it fires {fires}"
    if zoned.wall.real_time or not zoned.shift:
        return "does not exist because the clocks go forward; that occurrence is dropped"
    end = clock_face((stretch.first + stretch.offset) % DAY)
    return f"does not exist because the clocks go forward; it fires at {end} instead"
