"""What one executor has in flight, and whether it can start another attempt."""

import math
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

from duly.brief_lock import BriefLock
from duly.core.decisions import attempts
from duly.core.decisions.room import destination_of, places_for, within_share
from duly.core.model.spec import JobSpec
from duly.ports import Clock


class _Taken(NamedTuple):
    namespace: str
    destination: str
    places: int
    began: float
    times_out: float


class Room:
    """Shared by the threads of one invocation. Its times are on the monotonic clock."""

    def __init__(self, clock: Clock) -> None:
        self._clock, self._lock = clock, BriefLock()
        self._taken: dict[str, _Taken] = {}
        self._used = Counter[object]()
        self._peak = 0
        self._waiting: list[None] = []
        self._starting: list[None] = []
        self.barred: dict[int, float] = {}
        """For each destination that may not start here, the seconds until another executor is free."""
        self.backlogged: set[int] = set()
        """The destinations that have used up their share of another executor."""
        self.another_free_at = math.inf
        """When the first of the other executors will be, if all are draining."""

    @property
    def in_use(self) -> int:
        return self._used[None]

    @property
    def busy_until(self) -> float:
        """When every attempt in flight will have timed out."""
        with self._lock:
            return max((each.times_out for each in self._taken.values()), default=self._clock.monotonic())

    def has_share(self, namespace: str, spec: JobSpec) -> bool:
        used = self._used
        return within_share(
            places_for(spec), used[None], used[namespace], used[namespace, destination_of(spec)]
        )

    def take(self, lease_id: str, namespace: str, spec: JobSpec) -> bool:
        """A decision that is made again gives back what it took the first time."""
        self.give_back(lease_id)
        with self._lock:
            if not self.has_share(namespace, spec):
                return False
            taken, now = (namespace, destination_of(spec), places_for(spec)), self._clock.monotonic()
            self._taken[lease_id] = _Taken(*taken, now, now + attempts.delivery_timeout(spec))
            self._count(*taken)
            self._peak = max(self._peak, self.in_use)
        return True

    def give_back(self, lease_id: str) -> None:
        with self._lock:
            if taken := self._taken.pop(lease_id, None):
                self._count(taken.namespace, taken.destination, -taken.places)

    def barred_for(self, namespace: str, spec: JobSpec) -> float | None:
        return self.barred.get(_mark(namespace, destination_of(spec))) if self.barred else None

    def is_backlogged(self, namespace: str, spec: JobSpec) -> bool:
        return _mark(namespace, destination_of(spec)) in self.backlogged

    def filled_by(self) -> tuple[int, ...]:
        """The destinations that have used up their share here."""
        with self._lock:
            used, users = self._used, {(each.namespace, each.destination) for each in self._taken.values()}
            full = [user for user in users if not within_share(1, used[None], used[user[0]], used[user])]
        return tuple(sorted(_mark(*user) for user in full))

    def kept_by(self, seconds: float) -> tuple[int, ...]:
        """The destinations that have had an attempt here for that long."""
        since = self._clock.monotonic() - seconds
        with self._lock:
            slow = [each for each in self._taken.values() if each.began <= since]
        return tuple(sorted({_mark(each.namespace, each.destination) for each in slow}))

    def take_peak(self) -> int:
        """The most places in use since the last call."""
        peak, self._peak = self._peak, self.in_use
        return peak

    def idle(self) -> AbstractContextManager[None]:
        """Around a wait, during which the executor may take other work."""
        return _counted(self._waiting)

    def starting(self) -> AbstractContextManager[None]:
        """Around the step of a dispatch whose time has come."""
        return _counted(self._starting)

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    @property
    def to_start(self) -> int:
        return len(self._starting)

    def _count(self, namespace: str, destination: str, places: int) -> None:
        for user in (None, namespace, (namespace, destination)):
            self._used[user] += places
            if not self._used[user]:
                del self._used[user]


def _mark(namespace: str, destination: str) -> int:
    """Short, because an executor lists up to 400 of them in one row."""
    return zlib.crc32(f"{namespace} {destination}".encode())


@contextmanager
def _counted(entries: list[None]) -> Iterator[None]:
    # A list, because appending and popping are atomic and adding to a number is not.
    entries.append(None)
    try:
        yield
    finally:
        entries.pop()
