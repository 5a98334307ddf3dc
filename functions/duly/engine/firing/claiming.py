"""Claiming the timers that one sweep finds, and sending them to the dispatch queues."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Final

from duly.core.decisions.gate import AWAKE_FOR
from duly.core.model.choices import Priority
from duly.core.model.gate import is_for_a_gate
from duly.core.model.spec import PRIORITIES
from duly.core.model.timer import FIRST_CLAIM, LONGEST_CLAIM, Timer
from duly.core.storage.frozen import replace
from duly.core.storage.rows import Key, Put, Row
from duly.engine.firing.wakeup import TimerStep
from duly.engine.gates import waiters
from duly.engine.gates.pacing import Pacing
from duly.engine.store import dispatching
from duly.engine.store.context import Context
from duly.engine.store.dispatching import Ready
from duly.engine.store.run_spread import LoadWatch
from duly.engine.store.unreadable import passing_over, readable
from duly.ports import Queues, Unavailable

LOOK_AHEAD: Final = 60
CHUNK: Final = 50
"""Claims between looks at the deadline. Also bounds the ledgers in one commit."""
HELD_AT_ONCE: Final = 16
LOST_CLAIMS: Final = 5
VISIBLE_BACKLOG: Final = 20
RESENDS_INTO_BACKLOG: Final = 5
"""Behind a backlog an expired claim's message is most likely still waiting, and a copy would add to it."""
OVERDUE_AFTER: Final = 10
STUCK_CLAIMS: Final = 4


class Claiming:
    def __init__(self, context: Context, queues: Queues, per_message: int) -> None:
        self._context, self._queues, self._per_message = context, queues, per_message
        self._resends: dict[Priority, float] = {}
        self._late: dict[Key, float] = {}
        self._load = LoadWatch(context)
        self.pacing = Pacing(context)
        self.earliest = math.inf
        """Of the wake times seen, claimed or not."""
        self.earliest_left = math.inf
        """Of those that there was no time to claim."""
        self.gates: dict[Key, Timer] = {}
        """The timers of the awake gates seen. They are never claimed, as a step may be repeated."""
        self.outrun = False
        """Another sweep is claiming the same timers."""

    @property
    def overdue(self) -> list[float]:
        """The age of each timer seen that should have gone by now."""
        return [age for key, age in self._late.items() if key not in self.pacing.waiting]

    def claimable(self, rows: Sequence[Row]) -> list[Timer]:
        now, timers = self._context.clock_guard.now(), list[Timer]()
        for timer in readable(self._context, Timer, rows, set_aside=True):
            if is_for_a_gate(timer):
                self._note_gate(timer, now)
                continue
            self.earliest = min(self.earliest, timer.wake)
            if timer.wake < now - OVERDUE_AFTER and (timer.claims == 0 or timer.claims >= STUCK_CLAIMS):
                self._late[timer.key] = now - timer.wake
            timers.append(timer)
        self._load.see(timers, now)
        return [each for each in timers if each.wake <= now + LOOK_AHEAD and (each.claimed_until or 0) <= now]

    def find_gates(self, rows: Sequence[Row]) -> None:
        for timer in filter(is_for_a_gate, readable(self._context, Timer, rows)):
            self._note_gate(timer, self._context.clock.now())

    def serve(self, timers: Sequence[Timer], deadline: float) -> bool:
        """Claims and sends at least one chunk. False if it had to stop before the last."""
        ordered = _fair_order([timer for timer in timers if self._may_send(timer)])
        for start in range(0, len(ordered), CHUNK):
            if self.outrun or (start and self._context.clock.monotonic() >= deadline):
                self.earliest_left = min(self.earliest_left, *(timer.wake for timer in ordered[start:]))
                return False
            self._claim_and_send(self.pacing.admit(ordered[start : start + CHUNK]))
        return True

    def step_gate(self, timer: Timer, deadline: float) -> bool:
        """False if it had to stop while more of its waiters could have gone."""
        context, count = self._context, None
        with passing_over(context, timer.owner_key):
            with suppress(Unavailable):
                while True:
                    passed = waiters.step(context, timer, count)
                    self._send(passed.ready)
                    count = (count or 0) + len(passed.ready)
                    if not passed.more or context.clock.monotonic() >= deadline:
                        return not passed.more
            return False
        return True

    def hold_excess(self, deadline: float) -> None:
        """Moves runs that have long had no turn to their limit's waiters, so that their bucket can close."""
        excess = self.pacing.to_hold()
        for start in range(0, len(excess), HELD_AT_ONCE):
            if self.outrun or (start and self._context.clock.monotonic() >= deadline):
                return
            self._context.parallel.map(self._hold, excess[start : start + HELD_AT_ONCE])

    def _note_gate(self, timer: Timer, now: float) -> None:
        if timer.wake <= now:
            self.gates[timer.key] = timer
        if timer.wake < now - 2 * AWAKE_FOR:
            self._late[timer.key] = now - timer.wake

    def _may_send(self, timer: Timer) -> bool:
        if timer.claims == 0:
            return True
        if timer.priority not in self._resends:
            backed_up = True
            with suppress(Unavailable):
                backed_up = self._queues.backlog(timer.priority) > VISIBLE_BACKLOG
            self._resends[timer.priority] = RESENDS_INTO_BACKLOG if backed_up else math.inf
        self._resends[timer.priority] -= 1
        return self._resends[timer.priority] >= 0

    def _claim_and_send(self, ready: Sequence[Ready]) -> None:
        now, table = self._context.clock_guard.now(), self._context.table
        claims = [replace(each, timer=self._claimed(each, now)) for each in ready]
        writes = [
            Put(claim.timer.to_row(claim.timer.revision), each.timer.revision)
            for each, claim in zip(ready, claims, strict=True)
        ]
        outcomes = list(zip(claims, table.commit_each(writes), strict=True))
        won, lost = ([claim for claim, done in outcomes if done is wanted] for wanted in (True, False))
        # Of two sweeps that race, only the one that is losing stops.
        self.outrun = len(lost) >= max(LOST_CLAIMS, len(won) + 1)
        self._send(won)
        self.pacing.give_back(lost)

    def _claimed(self, ready: Ready, now: float) -> Timer:
        lasts = min(FIRST_CLAIM * 2 ** min(ready.timer.claims, 10), LONGEST_CLAIM)
        return replace(
            ready.timer,
            revision=self._context.ids.new(),
            claims=ready.timer.claims + 1,
            claimed_until=round(max(ready.turn.at, now) + lasts, 3),
            rate_delay=ready.rate_delay,
        )

    def _send(self, claimed: Sequence[Ready]) -> None:
        dispatching.send(self._context, self._queues, claimed, self._per_message)

    def _hold(self, ready: Ready) -> None:
        with passing_over(self._context):
            with suppress(Unavailable):
                TimerStep(self._context, ready.dispatch(self._context.clock.now())).take()
            return
        self._claim_and_send([ready])


def _fair_order(timers: Sequence[Timer]) -> list[Timer]:
    """By priority, and within one by turns among the namespaces, each earliest first."""
    places: defaultdict[object, itertools.count[int]] = defaultdict(itertools.count)
    by_wake = sorted(timers, key=lambda timer: timer.wake)
    return sorted(
        by_wake, key=lambda t: (PRIORITIES.index(t.priority), next(places[t.priority, t.namespace]))
    )
