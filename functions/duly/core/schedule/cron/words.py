"""Says in English what a parsed cron expression matches."""

from collections.abc import Callable, Sequence
from itertools import groupby, pairwise

from duly.core.schedule.cron.expression import LAST, MONTHS, WEEKDAYS, Cron, NthWeekday, RelativeDate
from duly.core.schedule.cron.wall import time_of_day, times_per_day

# More times than this read better as a pattern than as a list.
MOST_LISTED_TIMES = 6
_NTH = {1: "first", 2: "second", 3: "third", 4: "fourth", 5: "fifth", LAST: "last"}


def describe_cron(cron: Cron) -> str:
    """For example "At 09:00 on Monday to Friday"."""
    listed = times_per_day(cron) <= MOST_LISTED_TIMES
    parts = [_listed_times(cron) if listed else _time_pattern(cron)]
    if days := _days(cron):
        parts.append(days)
    elif listed:
        parts.append("every day")
    if len(cron.months) < len(MONTHS):
        parts.append(f"in {runs(cron.months, lambda month: MONTHS[month - 1])}")
    if cron.years is not None:
        parts.append(f"in {runs(cron.years)}")
    text = " ".join(parts)
    return text[0].upper() + text[1:]


def clock_face(second_of_day: int) -> str:
    """`09:30`, with seconds only if there are any."""
    minutes, second = divmod(second_of_day, 60)
    return f"{minutes // 60:02}:{minutes % 60:02}" + (f":{second:02}" if second else "")


def _listed_times(cron: Cron) -> str:
    return "at " + join([clock_face(time_of_day(cron, n)) for n in range(times_per_day(cron))])


def _time_pattern(cron: Cron) -> str:
    minutes = _interval(cron.minutes, "minute")
    if cron.seconds == (0,):
        text = minutes or f"at {numbered('minute', cron.minutes)}"
        is_interval = minutes is not None
    else:
        seconds = _interval(cron.seconds, "second")
        text = seconds or f"at {numbered('second', cron.seconds)}"
        if len(cron.minutes) < 60:
            text += f" of {numbered('minute', cron.minutes)}"
        elif not seconds:
            text += " of every minute"
        is_interval = len(cron.minutes) == 60

    return text + _hours(cron, is_interval)


def _hours(cron: Cron, is_interval: bool) -> str:
    """The words that follow "every 15 minutes", which is an interval, or "at minute 30", which is not."""
    steps = {later - earlier for earlier, later in pairwise(cron.hours)}
    first, last = (clock_face(time_of_day(cron, n)) for n in (0, times_per_day(cron) - 1))
    span = "" if len(cron.hours) == 24 else f" from {first} to {last}"
    if steps <= {1}:
        return span if is_interval else f" of every hour{span}"
    if len(steps) == 1 and len(cron.hours) > 2 and not is_interval:
        return f" of every {ordinal(steps.pop())} hour{span}"
    return f" {'during' if is_interval else 'of'} {numbered('hour', cron.hours)}"


def _interval(values: tuple[int, ...], unit: str) -> str | None:
    """Only for a step that is even all the way round: `*/35` is not every 35 minutes."""
    step = 60 // len(values)
    if len(values) == 1 or 60 % step or values != tuple(range(0, 60, step)):
        return None
    return f"every {unit}" if step == 1 else f"every {step} {unit}s"


def _days(cron: Cron) -> str:
    """Empty for every day."""
    any_date, any_weekday = len(cron.dates) == 31, len(cron.weekdays) == 7
    if (any_date or any_weekday) if cron.either_day else (any_date and any_weekday):
        return ""
    if any_weekday:
        return f"on {_dates(cron)}"
    if any_date:
        return f"on {_weekdays(cron, 'and')}"
    if cron.either_day:
        return f"on {_dates(cron)}, and also on {_weekdays(cron, 'and')}"
    return f"on {_dates(cron)}, but only if it is {_weekdays(cron, 'or')}"


def _dates(cron: Cron) -> str:
    plain = [numbered("day", cron.dates)] if cron.dates else []
    return join([*plain, *map(_relative_date, cron.relative_dates)]) + " of the month"


def _relative_date(term: RelativeDate) -> str:
    if term.day == LAST:
        return "the last weekday" if term.nearest_workday else "the last day"
    day = f"day {term.day}" if term.day > 0 else f"the {ordinal(-term.day)} to last day"
    return f"the weekday nearest {day}" if term.nearest_workday else day


def _weekdays(cron: Cron, conjunction: str) -> str:
    # Days that run on from Saturday are counted into the next week, so that FRI-MON stays one run.
    first_unused = min(set(range(8)) - set(cron.weekdays)) if 6 in cron.weekdays else 0
    numbers = sorted(day + 7 if day < first_unused else day for day in cron.weekdays)
    plain = _run_names(numbers, lambda day: WEEKDAYS[day % 7])
    return join([*plain, *map(_nth_weekday, cron.nth_weekdays)], conjunction)


def _nth_weekday(term: NthWeekday) -> str:
    return f"the {_NTH[term.nth]} {WEEKDAYS[term.weekday]} of the month"


def places(numbers: Sequence[int]) -> str:
    from_end = ["last" if n == -1 else f"{ordinal(-n)} to last" for n in numbers if n < 0]
    return "the " + join([*(ordinal(n) for n in numbers if n > 0), *from_end])


def ordinal(n: int) -> str:
    return f"{n}{'th' if n % 100 in (11, 12, 13) else {1: 'st', 2: 'nd', 3: 'rd'}.get(n % 10, 'th')}"


def numbered(unit: str, values: Sequence[int]) -> str:
    return f"{unit}{'s' if len(values) > 1 else ''} {runs(values)}"


def runs(values: Sequence[int], name: Callable[[int], str] = str) -> str:
    return join(_run_names(values, name))


def _run_names(values: Sequence[int], name: Callable[[int], str]) -> list[str]:
    """Three or more in a row become "1 to 3"."""
    names: list[str] = []
    for _, group in groupby(enumerate(values), lambda pair: pair[1] - pair[0]):
        run = [name(value) for _, value in group]
        names += [f"{run[0]} to {run[-1]}"] if len(run) > 2 else run
    return names


def join(items: Sequence[str], conjunction: str = "and") -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} {conjunction} {items[-1]}"
