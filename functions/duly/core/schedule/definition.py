"""A schedule as its owner states it, in one of five kinds."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from duly.core.schedule.cron.expression import Cron
from duly.core.schedule.cron.parse import or_last_day, parse
from duly.core.schedule.times import LATEST
from duly.core.storage.codec import stored

if TYPE_CHECKING:
    from duly.core.schedule.rrule.parse import Rule

KINDS = ("at", "delay", "cron", "every", "rrule")


def read_rule(text: str) -> "Rule":
    # A late import spares a process whose jobs do not use the feature.
    from duly.core.schedule.rrule.parse import parse as parse_rule

    return parse_rule(text)


@dataclass(frozen=True)
class Schedule:
    """Exactly one of the `KINDS` is set. `start` and `end` are both included."""

    at: int | None = None
    delay: int | None = None
    cron: str | None = None
    every: int | None = None
    timezone: str = "UTC"
    start: int | None = None
    end: int | None = None
    dst_gap: Literal["shift", "skip"] = "shift"
    exclude: str | None = None
    rrule: str | None = stored(None, since=2)
    count: int | None = stored(None, since=2)
    on_excluded: Literal["skip", "previous", "next"] = stored("skip", since=2)
    business_day: int | None = stored(None, since=3)
    short_month: Literal["skip", "last"] = stored("skip", since=3)

    @property
    def recurring(self) -> bool:
        return self.cron is not None or self.every is not None or self.rrule is not None

    @property
    def kind(self) -> str:
        return next(kind for kind in KINDS if getattr(self, kind) is not None)

    @property
    def step(self) -> int:
        """The way in which its calendar moves occurrences: -1 back, 1 on, and 0 not at all."""
        if self.business_day:
            return 1 if self.business_day > 0 else -1
        return {"previous": -1, "next": 1}.get(self.on_excluded, 0)

    @property
    def expression(self) -> Cron:
        assert self.cron is not None
        return or_last_day(parse(self.cron)) if self.short_month == "last" else parse(self.cron)

    @property
    def rule(self) -> "Rule | None":
        return None if self.rrule is None else read_rule(self.rrule)

    @property
    def begins(self) -> int | None:
        """`start`, or the rule's DTSTART."""
        rule = self.rule
        return rule.start.instants(self.timezone)[0] if rule and rule.start else self.start

    @property
    def ends(self) -> int | None:
        """The earlier of `end` and the rule's UNTIL."""
        if (rule := self.rule) and rule.until:
            return min(rule.until.instants(self.timezone)[1], LATEST if self.end is None else self.end)
        return self.end

    @property
    def total(self) -> int | None:
        """`count`, or the rule's COUNT."""
        return self.count or (rule.count if (rule := self.rule) else None)

    @property
    def is_repeatable(self) -> bool:
        """It finishes, but may have occurrences to come whenever it is set afresh."""
        return self.delay is not None or self.total is not None
