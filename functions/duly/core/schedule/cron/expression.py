"""A cron expression with its dialect taken out. Firing, descriptions and warnings all read this."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Dialect = Literal["five", "six", "eventbridge"]

MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
WEEKDAYS = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")
LAST = -1


class RelativeDate(NamedTuple):
    """`L`, `L-3`, `15W`, `LW` or `L-3W`."""

    day: int  # Below zero it counts from the month's end: `LAST` is the last day.
    nearest_workday: bool


class NthWeekday(NamedTuple):
    """`MON#2`, or `5L` when `nth` is `LAST`."""

    weekday: int
    nth: int


class Step(NamedTuple):
    """A `/n` that runs over a whole field, kept so that a warning can say when it is uneven."""

    field: str
    text: str
    size: int
    cycle: int


# Compared by identity, so that it is a cheap cache key; `parse` returns one object per text.
@dataclass(frozen=True, eq=False)
class Cron:
    """Each tuple of numbers is sorted. Weekdays count from Sunday as 0."""

    dialect: Dialect
    seconds: tuple[int, ...]
    minutes: tuple[int, ...]
    hours: tuple[int, ...]
    dates: tuple[int, ...]
    relative_dates: tuple[RelativeDate, ...]
    months: tuple[int, ...]
    weekdays: tuple[int, ...]
    nth_weekdays: tuple[NthWeekday, ...]
    years: tuple[int, ...] | None
    # Debian's rule: one day field is enough, unless either of them starts with `*`.
    either_day: bool
    # Debian's rule: a minute or hour field that starts with `*` follows real time through a clock change.
    real_time: bool
    numeric_weekday: bool
    steps: tuple[Step, ...]
    # A month's last day stands in for the dates that it lacks. The schedule says this, not the text.
    or_last_day: bool = False
