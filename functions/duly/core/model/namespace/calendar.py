"""A named set of closed days."""

from dataclasses import dataclass

from duly.core.schedule.calendars import ClosedDays, Weekday
from duly.core.storage.codec import stored
from duly.core.storage.record import Record
from duly.core.storage.rows import Key, Range


@dataclass(frozen=True, kw_only=True)
class Calendar(Record):
    namespace: str
    name: str
    dates: tuple[str, ...] = ()
    weekdays: tuple[Weekday, ...] = stored((), since=2)
    holidays: tuple[str, ...] = stored((), since=3)
    open: tuple[str, ...] = stored((), since=3)

    @property
    def closed(self) -> ClosedDays:
        return ClosedDays.of(vars(self))

    @staticmethod
    def all_in(namespace: str) -> Range:
        return Range(f"calendars#{namespace}")

    @property
    def key(self) -> Key:
        return Key(self.all_in(self.namespace).partition, self.name)
