"""Keeps connections for the next request, and keeps a burst from opening one for each of its attempts."""

import math
import threading
from collections import deque
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Final, Generic, Protocol, TypeVar
from weakref import WeakValueDictionary

from duly.brief_lock import BriefLock
from duly.ports import Clock, Signal

# A request that crosses the server's close has an unknown outcome and cannot be sent again. So a connection
# is given up before common servers would close it: gunicorn waits 2 s; Apache, Node and uvicorn 5 s.
IDLE_SECONDS: Final = 1.5
MOST_IDLE: Final = 128  # Above a burst's wave of starts, or each wave would repeat TLS handshakes.

# A handshake costs both ends more CPU than a run does. That slows the replies, which calls for more
# handshakes. So while `PLENTY` requests to one origin may end soon, the next waits for one of them.
PLENTY: Final = 32
SLOW: Final = 0.4
"""A request that has taken this long is not waited for."""
_LONGEST_WAIT: Final = 1  # A wait makes a run late, and lets the runs of a flow arrive closer together.
_SHORTEST_WAIT: Final = 0.05  # Or all who wait would wake as each request turns slow.


class Connection(Protocol):
    def close(self) -> None: ...


class Answer(Protocol):
    @property
    def reusable(self) -> bool: ...


C = TypeVar("C", bound=Connection)
A = TypeVar("A", bound=Answer)


@dataclass(frozen=True, eq=False)
class _Idle(Generic[C]):
    origin: Hashable
    connection: C
    since: float
    """In wall time, which also passes while the process is frozen between invocations."""

    def is_fresh(self, now: float) -> bool:
        return 0 <= now - self.since < IDLE_SECONDS


@dataclass
class _Demand:
    """For one origin."""

    began: list[float] = field(default_factory=list)
    """When each request that is under way began, in order."""
    waiting: deque[Signal] = field(default_factory=deque)

    def plenty_until(self) -> float:
        return self.began[-PLENTY] + SLOW if len(self.began) >= PLENTY else -math.inf


class Pool(Generic[C]):
    """`is_sound` says whether an idle connection can take a request."""

    def __init__(
        self, clock: Clock, is_sound: Callable[[C], bool], signal: Callable[[], Signal] = threading.Event
    ) -> None:
        self._clock, self._is_sound, self._signal = clock, is_sound, signal
        self._lock = BriefLock()
        """No socket is touched under it."""
        self._idle: list[_Idle[C]] = []
        """Oldest first."""
        self._demands = WeakValueDictionary[Hashable, _Demand]()

    def ask(
        self,
        origin: Hashable,
        connect: Callable[[], C],
        request: Callable[[C], A],
        waited: Callable[[float], None] = lambda _: None,
    ) -> A:
        """Makes the request on a kept or a new connection. `waited` is first told how long its turn took."""
        asked = self._clock.monotonic()
        with self._lock:
            demand = self._demands.setdefault(origin, _Demand())
        (began, connection), answer = self._take_turn(origin, demand, asked + _LONGEST_WAIT), None
        try:
            waited(min(began - asked, _LONGEST_WAIT + _SHORTEST_WAIT))  # No more, even after a freeze.
            connection = connection or connect()
            answer = request(connection)
            return answer
        finally:
            if connection and answer and answer.reusable:
                self._keep(origin, connection)
            elif connection:
                connection.close()
            with self._lock:
                demand.began.remove(began)
                following = demand.waiting.popleft() if demand.waiting else None
            if following:
                following.set()

    def _take_turn(self, origin: Hashable, demand: _Demand, latest: float) -> tuple[float, C | None]:
        """When the request begins, and a kept connection if there is one."""
        while True:
            self._close_stale()
            began, kept = self._wait_for_turn(origin, demand, latest)
            if kept is None:
                return began, None
            if self._is_sound(kept.connection) and kept.is_fresh(self._clock.now()):
                return began, kept.connection
            kept.connection.close()
            # The turn was the connection's. Or each that a server has closed would let a new one be opened.
            with self._lock:
                demand.began.remove(began)

    def _wait_for_turn(
        self, origin: Hashable, demand: _Demand, latest: float
    ) -> tuple[float, _Idle[C] | None]:
        while True:
            with self._lock:
                now = self._clock.monotonic()
                kept = next((idle for idle in reversed(self._idle) if idle.origin == origin), None)
                left = min(latest, demand.plenty_until()) - now
                if kept:
                    self._idle.remove(kept)
                if kept or left <= 0:
                    demand.began.append(now)
                    return now, kept
                demand.waiting.append(turn := self._signal())
            if not turn.wait(max(left, _SHORTEST_WAIT)):
                with self._lock, suppress(ValueError):  # It may have been woken just too late.
                    demand.waiting.remove(turn)

    def _close_stale(self) -> None:
        with self._lock:
            now = self._clock.now()
            stale = [idle for idle in self._idle if not idle.is_fresh(now)]
            for idle in stale:
                self._idle.remove(idle)
        for idle in stale:
            idle.connection.close()

    def _keep(self, origin: Hashable, connection: C) -> None:
        idle = _Idle(origin, connection, self._clock.now())
        with self._lock:
            self._idle.append(idle)
            oldest = self._idle.pop(0) if len(self._idle) > MOST_IDLE else None
        if oldest:
            oldest.connection.close()
