"""The days that a calendar closes, and the day to which each one's occurrences move."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, Final, Literal, NamedTuple

from duly.core.schedule.holidays import holidays_in, last_year
from duly.core.schedule.times import local_time
from duly.core.storage.codec import stored

Weekday = Literal["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"]
WEEKDAYS: Final[tuple[Weekday, ...]] = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
# Not strftime's names, which follow the machine's locale.
WEEKDAY_NAMES: Final = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
FURTHEST_MOVE: Final = 31
"""Days. With no open day this near, an occurrence stays where it is, and is skipped."""
MOST_BUSINESS_DAYS: Final = 23
"""The weekdays of a long month."""
MOST_MOVED_TIMES: Final = 48
"""Different times of day in a schedule that moves. Moved occurrences are worked out one by one."""
WEEKEND: Final[tuple[Weekday, ...]] = ("SAT", "SUN")
_NEAR: Final = timedelta(days=60)


class ClosedDays(NamedTuple):
    dates: frozenset[str] = frozenset()
    weekdays: tuple[Weekday, ...] = ()
    holidays: tuple[str, ...] = ()
    open: frozenset[str] = frozenset()

    @classmethod
    def of(cls, calendar: Mapping[str, Any]) -> "ClosedDays":
        dates, weekdays, holidays, open = (calendar.get(name) or () for name in cls._fields)
        return cls(frozenset(dates), tuple(weekdays), tuple(holidays), frozenset(open))

    def has(self, day: date) -> bool:
        text, year = day.isoformat(), holidays_in(self.holidays, day.year)
        is_weekly = WEEKDAYS[day.weekday()] in self.weekdays and day not in year.worked
        return text not in self.open and (text in self.dates or day in year.off or is_weekly)

    def running_out(self, name: str, today: date) -> str | None:
        """A warning, if the last date is past or near. Dates beside `holidays` are only extras."""
        if self.holidays:
            code = min(self.holidays, key=last_year)
            last, what = (
                f"{last_year(code)}-12-31",
                f"The holidays of {code} in the calendar {name} are known only to",
            )
            step = "upgrade the holidays package and deploy again, or add dates"
        else:
            last, what = max(self.dates, default=""), f"The last date in the calendar {name} is"
            step = "add later dates, or give it holidays"
        if not last or date.fromisoformat(last) > today + _NEAR:
            return None
        return f"{what} {last}, so its jobs run on any holiday after that; {step}."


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
    open: tuple[int, ...] = stored((), since=3)
    holidays: tuple[str, ...] = stored((), since=3)
    years: tuple[int, ...] = stored((), since=3)
    """Those whose holidays are written into `days` and `open`, so that an upgrade is one more edit."""
