"""The rows in which a busy executor says how full it is, for `duly doctor` and for the others in its lane."""

from dataclasses import dataclass
from typing import Final

from duly.core.model.spec import Lane
from duly.core.storage.record import Record
from duly.core.storage.rows import Key, Range

REPORT_EVERY: Final = 10
"""Seconds. An invocation that ends sooner writes no row."""
EXECUTORS: Final = "executors"
LONG_EXECUTORS: Final = 3
"""By default: two that one slow host may keep, and the spare."""
SEATS: Final = Range("seats")


@dataclass(frozen=True, kw_only=True)
class ExecutorStatus(Record):
    """It expires after three missed reports, so a crashed executor soon stops counting."""

    lane: Lane
    id: str
    started_at: int
    ends_at: float
    in_flight: int = 0
    """Places that attempts have taken."""
    room: int

    @staticmethod
    def oldest_first(lane: Lane, now: float) -> Range:
        """Leaves out what TTL has yet to remove: no invocation lasts longer than 15 minutes."""
        return Range(EXECUTORS, f"{lane}#{int(now) - 1000:012}", f"{lane}#~")

    @property
    def key(self) -> Key:
        return Key(EXECUTORS, f"{self.lane}#{self.started_at:012}#{self.id}")


@dataclass(frozen=True, kw_only=True)
class Seat(Record):
    """An executor of the long lane has one for as long as it runs. It expires as a status does."""

    number: int
    """Higher than that of every executor which was there before it."""
    holder: str = ""
    drains_at: float
    kept_by: tuple[int, ...] = ()
    """A hash of each namespace and destination that has a slow attempt there."""
    filled_by: tuple[int, ...] = ()
    """The destinations that have used up their share of its room."""
    free_at: int = 0
    """When all of its attempts will have timed out."""

    @property
    def key(self) -> Key:
        return Key(SEATS.partition, str(self.number))
