"""Flows, and the rows that enforce their rates and concurrency."""

from dataclasses import dataclass
from typing import Final, NamedTuple

from duly.core.model.job import JobRef
from duly.core.storage.record import Record
from duly.core.storage.rows import Key, Range

BACKLOGS: Final = Range("backlogs")


@dataclass(frozen=True, kw_only=True)
class Flow(Record):
    namespace: str
    name: str
    rate: float | None = None
    concurrency: int | None = None
    paused: bool = False

    @staticmethod
    def all_in(namespace: str) -> Range:
        return Range(f"flows#{namespace}")

    @property
    def key(self) -> Key:
        return Key(self.all_in(self.namespace).partition, self.name)


@dataclass(frozen=True, kw_only=True)
class Slot(Record):
    """One unit of a flow's concurrency. It expires with the lease that holds it, so a crash leaks none."""

    namespace: str
    flow: str
    number: int
    holder: str = ""
    until: float = 0

    @staticmethod
    def all_in(namespace: str, flow: str) -> Range:
        return Range(f"slots#{namespace}#{flow}")

    @property
    def key(self) -> Key:
        return Key(self.all_in(self.namespace, self.flow).partition, f"{self.number:04}")


@dataclass(frozen=True, kw_only=True)
class Waiter(Record):
    """A hint that a run waits for a flow or a quota, so that it can be woken before its timer."""

    flow: str
    """Empty for a job that has none."""
    job: JobRef
    run_id: str

    @staticmethod
    def all_in(namespace: str, flow: str) -> Range:
        return Range(f"waiters#{namespace}#{flow}")

    @property
    def key(self) -> Key:
        return Key(self.all_in(self.job.namespace, self.flow).partition, self.run_id)


@dataclass(frozen=True, kw_only=True)
class Backlog(Record):
    """Says that runs wait for a flow, or for the quota if they have none. Sweeps look at its waiters."""

    namespace: str
    flow: str | None = None
    until: int = 0
    """Moved on for as long as anything waits. The row is deleted once this has passed."""
    limited_since: float | None = None
    """When a rate first had no turn for a run. Lateness from then on does not count toward `grace`."""
    full: bool = False
    """The waiters need every turn, so a new run has to wait behind them."""
    lead: float = 0
    """Seconds by which a dispatch is sent ahead of its turn, because the queue has been late."""

    @property
    def key(self) -> Key:
        return Key(BACKLOGS.partition, f"{self.namespace}#{self.flow or ''}")


class FlowRate(NamedTuple):
    """What a turn was granted under. It is no turn in another flow, or once the rate has changed."""

    flow: str
    rate: float


class Interval(NamedTuple):
    start: float
    end: float


@dataclass(frozen=True, kw_only=True)
class Ledger(Record):
    """The time that one rate has already granted. Each turn takes 1/rate seconds of it."""

    namespace: str
    flow: str | None = None
    rate: float = 0
    taken: tuple[Interval, ...] = ()

    @property
    def key(self) -> Key:
        return Key(f"rate#{self.namespace}#{self.flow or ''}", "ledger")
