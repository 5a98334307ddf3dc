"""The days that a calendar closes, and the day to which each one's occurrences move."""

from dataclasses import dataclass
from datetime import date
from typing import Final, Literal, NamedTuple

from duly.core.schedule.times import local_time

Weekday = Literal["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"]
WEEKDAYS: Final[tuple[Weekday, ...]] = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
# Not strftime's names, which follow the machine's locale.
WEEKDAY_NAMES: Final = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
FURTHEST_MOVE: Final = 31
"""Days. With no open day this near, an occurrence stays where it is, and is skipped."""
MOST_MOVED_TIMES: Final = 48
"""Different times of day in a schedule that moves. Moved occurrences are worked out one by one."""


class ClosedDays(NamedTuple):
    dates: frozenset[str] = frozenset()
    weekdays: tuple[Weekday, ...] = ()

    def has(self, day: date) -> bool:
        return WEEKDAYS[day.weekday()] in self.weekdays or day.isoformat() in self.dates


ALL_OPEN: Final = ClosedDays()


def is_excluded(due: int, timezone: str, closed: ClosedDays) -> bool:
    """Whether `due` falls on a closed day, in the zone."""
    return any(closed) and closed.has(local_time(due, timezone).date())


class Pin(NamedTuple):
    day: int
    landing: int


@dataclass(frozen=True)
class Moves:
    """A job's own copy of its calendar, so that an edit to the calendar cannot rewrite the job's past.

    A day is a number of days since 1970-01-01.
    """

    step: int
    """-1 to move to the previous open day, 1 to the next, and 0 once only the pins are left."""
    days: tuple[int, ...] = ()
    weekdays: tuple[Weekday, ...] = ()
    pins: tuple[Pin, ...] = ()
    """Days that land elsewhere than this copy says, because an edit came too late for them."""
