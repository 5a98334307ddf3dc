"""Gates, at which runs wait, and the rows that belong to one: its waiters and its rate's ledger."""

import zlib
from dataclasses import dataclass
from typing import ClassVar, Final, Literal, NamedTuple

from duly.core.model.choices import Priority
from duly.core.model.flow import Interval
from duly.core.model.job import JobRef
from duly.core.model.timer_owner import NamesOwner, TimerOwner, kind_of, namespace_of
from duly.core.storage.codec import stored
from duly.core.storage.record import Record
from duly.core.storage.rows import Key, Range

GateKind = Literal["limit", "maintenance", "redrive", "destination"]
GATES: Final = "gates"


class GateId(NamedTuple):
    """Which of a namespace's gates."""

    kind: GateKind
    name: str = ""
    """A limit's flow, with none for the quota; a destination's name; or a shard's number, for maintenance."""

    @property
    def path(self) -> str:
        """For keys. No flow's name has a slash."""
        return self.name if self.kind == "limit" else f"/{self.kind}/{self.name}".rstrip("/")


def limit_of(flow: str | None) -> GateId:
    return GateId("limit", flow or "")


QUOTA: Final = limit_of(None)
BULK_REDRIVES: Final = GateId("redrive")


def is_for_a_gate(timer: NamesOwner) -> bool:
    return timer.owner is not None and kind_of(timer.owner) == GATES


@dataclass(frozen=True, kw_only=True)
class _OfGate:
    kind: GateKind = stored("limit", since=3)
    name: str | None = stored(None, name="flow")

    @property
    def gate(self) -> GateId:
        return GateId(self.kind, self.name or "")


@dataclass(frozen=True, kw_only=True)
class Gate(TimerOwner):
    """Exists while something waits at the gate. It is awake while its timer is due: each sweep then steps it.

    It holds no copy of its terms, which are read from the row that users set, such as the flow.
    """

    lane: ClassVar[Priority] = "high"
    namespace: str
    id: GateId = stored(since=3)
    until: int = 0
    """It is not deleted before then. Nor, until shortly before then, does it fall asleep."""
    asleep_until: float | None = None
    limited_since: float | None = None
    """When a rate first had no turn for a run. Lateness from then on does not count toward `grace`."""
    full: bool = False
    """The waiters need every turn, so a new run has to wait behind them."""
    lead: float = 0
    """Seconds by which a dispatch is sent ahead of its turn, because the queue has been late."""
    last_probe: str | None = None
    """The id of that run. The next probe is the waiter after it."""

    @staticmethod
    def all_of(namespace: str, kind: GateKind) -> Range:
        return Range(f"{GATES}#{namespace}", f"{kind}#", f"{kind}$")

    @staticmethod
    def at(key: Key) -> "Gate":
        kind, _, name = key.sort.partition("#")
        return Gate(namespace=namespace_of(key), id=GateId(kind, name))  # type: ignore[arg-type]

    @property
    def key(self) -> Key:
        return Key(f"{GATES}#{self.namespace}", "#".join(self.id))

    @property
    def needs_timer(self) -> bool:
        return True

    @property
    def home(self) -> int:
        """A namespace's limits share a shard, so that no two sweeps race for its quota's ledger."""
        return zlib.crc32(self.namespace.encode()) + (
            int(self.id.name) if self.id.kind == "maintenance" else 0
        )


@dataclass(frozen=True, kw_only=True)
class Waiter(_OfGate, Record):
    """A hint that a run waits at a gate, or a job whose next run this is. Each has its own timer too."""

    name: str = stored(name="flow")
    job: JobRef
    run_id: str

    @staticmethod
    def all_at(namespace: str, gate: GateId) -> Range:
        return Range(f"waiters#{namespace}#{gate.path}")

    @property
    def key(self) -> Key:
        return Key(self.all_at(self.job.namespace, self.gate).partition, self.run_id)


@dataclass(frozen=True, kw_only=True)
class Ledger(_OfGate, Record):
    """The time that one rate has already granted. Each turn takes 1/rate seconds of it."""

    namespace: str
    offers: bool = stored(False, since=3)
    """It holds the turns of a slow rate that have been offered to runs, and may not be used."""
    rate: float = 0
    taken: tuple[Interval, ...] = ()

    @property
    def key(self) -> Key:
        return Key(f"rate#{self.namespace}#{self.gate.path}", "offers" if self.offers else "ledger")
