"""The time in which no attempt starts: a namespace's maintenance, or the deployment's retirement."""

import math
from dataclasses import dataclass
from typing import Final

from duly.core.model.flow import Interval
from duly.core.storage.codec import stored
from duly.core.storage.frozen import replace
from duly.core.storage.record import Record
from duly.core.storage.rows import Key

WINDOWS_KEPT: Final = 10
"""A job can still be waiting from one window when the next begins."""


@dataclass(frozen=True, kw_only=True)
class Maintenance:
    since: float | None = None
    until: float | None = None
    """When it ends or ended. None while it lasts until someone ends it."""
    by: str | None = None
    note: str | None = None
    earlier: tuple[Interval, ...] = ()
    moved_to: str | None = stored(None, since=3)
    """Set while it is the deployment's retirement that keeps it on. Never in a namespace's row."""

    @property
    def windows(self) -> tuple[Interval, ...]:
        latest = () if self.since is None else (Interval(self.since, self.until or math.inf),)
        return (*self.earlier, *latest)

    def is_on(self, now: float) -> bool:
        # `since` is not compared with now: the reader's clock may be behind the writer's.
        return self.since is not None and now < (self.until or math.inf)

    def started(self, now: float, by: str, note: str | None, until: float | None) -> "Maintenance":
        """One that is already on takes the new note and end, and keeps its start."""
        if self.is_on(now):
            return replace(self, note=note, until=until)
        return replace(self, since=now, until=until, by=by, note=note, earlier=self.windows[-WINDOWS_KEPT:])

    def held_up(self, ready: float, deadline: float) -> bool:
        """Whether it was on at some time from `ready` to `deadline`."""
        return any(window.start <= deadline and ready < window.end for window in self.windows)


@dataclass(frozen=True, kw_only=True)
class Retirement(Record):
    """One row for the deployment, which exists only while it is retired."""

    moved_to: str | None = None
    since: float = 0
    by: str = ""

    @property
    def key(self) -> Key:
        return Key("deployment", "retirement")

    def over(self, own: Maintenance) -> Maintenance:
        """A namespace's maintenance as it applies. One that was on already keeps its start."""
        if self.moved_to is None:
            return own
        note = f"The deployment was retired, and its jobs moved to {self.moved_to}"
        return replace(own.started(self.since, self.by, note, None), moved_to=self.moved_to)
