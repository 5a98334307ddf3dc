"""What the engine needs from the world. Adapters provide it on AWS, and the simulator in memory."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from duly.core.metrics import Metric
from duly.core.model.choices import Priority
from duly.core.model.delivery import Delivery, Result
from duly.core.model.messages import Dispatch, Notice, Tick
from duly.core.model.run import Work
from duly.core.model.spec import JobSpec, Lane, Target
from duly.core.storage.rows import Key, Range, Row, Write

T = TypeVar("T")
R = TypeVar("R")


class Unavailable(Exception):
    """A call was throttled, collided with a transaction or got no answer. A write may still have happened."""


class Stuck(Unavailable):
    """A commit kept meeting the same row as it was, so waiting will not help."""


class Conflict(Exception):
    """A guard failed, and this try of the commit changed nothing."""

    def __init__(self, found: Mapping[Key, str]) -> None:
        super().__init__("a row has changed since it was read")
        self.found = found
        """The revision of each row whose guard failed, or `ABSENT`."""


@dataclass(frozen=True)
class Page(Generic[T, R]):
    items: Sequence[T]
    next: R | None
    """Where to go on from. A page may be short, or empty, and still not be the last."""


@dataclass(frozen=True)
class IndexEntry:
    sort: str
    key: Key


class Store(Protocol):
    """Reads are consistent, but may see half of a transaction. Any call may raise `Unavailable`."""

    def get(self, key: Key) -> Row | None: ...

    def get_many(self, keys: Sequence[Key]) -> list[Row]:
        """Those of up to 100 different keys that exist, in any order."""

    def query(self, range: Range, limit: int, after: str | None = None) -> Page[Row, str]:
        """Rows in order of sort key. `after` is a sort key inside the range, which need not exist."""

    def query_index(
        self, range: Range, limit: int, after: IndexEntry | None = None
    ) -> Page[IndexEntry, IndexEntry]:
        """The keys of rows by their `index`. It may trail the table."""

    def scan(self, limit: int, after: Key | None = None) -> Page[Row, Key]:
        """Every row, in an order of the store's choosing."""

    def commit(self, writes: Sequence[Write]) -> None:
        """All of the writes or none, each on its own key. Raises `Conflict` if a guard fails."""

    def try_each(self, writes: Sequence[Write]) -> list[bool]:
        """Up to 25 writes that stand alone, each on its own key. False says only that it may not be done."""

    def clock_skew(self) -> float:
        """Seconds by which the newest call with a reply proved the clock ahead (+) or behind (-), else 0."""


class Clock(Protocol):
    def now(self) -> float: ...

    def monotonic(self) -> float: ...

    def sleep(self, seconds: float) -> None: ...


class Ids(Protocol):
    def new(self) -> str:
        """22 unguessable characters of `A-Z a-z 0-9 _ -`."""


class Signal(Protocol):
    def set(self) -> None: ...

    def wait(self, timeout: float | None = None) -> bool: ...


class Parallel(Protocol):
    def map(self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Results in order. Every item is worked on before the first exception, if any, is raised."""

    def start(self, work: Callable[[], None]) -> None:
        """Runs it beside the caller, at once."""

    def signal(self) -> Signal: ...


@dataclass(frozen=True)
class Received:
    id: str
    body: str
    receipt: str


class Queues(Protocol):
    """Each message comes with its delay in whole seconds. A send returns the positions of those not sent."""

    def send_ticks(self, ticks: Sequence[tuple[Tick, int]]) -> list[int]: ...

    def send_dispatches(
        self, dispatches: Sequence[tuple[Dispatch, int]], lane: Lane | None = None
    ) -> list[int]:
        """Each goes to that lane's queue, or else to its priority's, in its namespace's message group."""

    def receive(self, lane: Lane, wait: int) -> list[Received]:
        """Up to ten messages, as soon as there is one or after `wait` seconds. May raise `Unavailable`."""

    def delete(self, lane: Lane, messages: Sequence[Received]) -> None:
        """One that is not deleted comes again, and finds nothing to do."""

    def backlog(self, priority: Priority) -> int:
        """Roughly how many dispatches are ready and not yet received. May raise `Unavailable`."""


class Targets(Protocol):
    def check(self, namespace: str, spec: JobSpec) -> None:
        """Raises `Invalid` if the namespace may not use the target, or the target cannot take the payload."""

    def check_target(self, namespace: str, target: Target) -> None:
        """The part of `check` that needs no job."""

    def deliver(self, delivery: Delivery) -> Result:
        """Tries once, within the delivery's timeout. A target's failure is a result, not an exception."""

    def look(self, namespace: str, work: Work, age: float) -> Work | Result:
        """The work's result, or else the work again, if it goes on or AWS did not say."""


class Notices(Protocol):
    def publish(self, notice: Notice) -> None:
        """May raise `Unavailable`."""


class Telemetry(Protocol):
    def measure(self, metric: Metric, value: float, namespace: str | None = None) -> None:
        """A namespace that has alarms of its own is also counted apart."""

    def info(self, event: str, **fields: object) -> None: ...

    def warn(self, event: str, **fields: object) -> None: ...

    def flush(self) -> None:
        """Sends the measurements taken so far."""
