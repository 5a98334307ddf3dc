"""Flows, and the slots that enforce their concurrency."""

from dataclasses import dataclass
from typing import NamedTuple

from duly.core.storage.record import Record
from duly.core.storage.rows import Key, Range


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


class FlowRate(NamedTuple):
    """What a turn was granted under. It is no turn in another flow, or once the rate has changed."""

    flow: str
    rate: float


class Interval(NamedTuple):
    start: float
    end: float
