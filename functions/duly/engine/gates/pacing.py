"""Which of one sweep's timers the rates let through, and what becomes of the others."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Final

from duly.core.decisions.draft import Draft
from duly.core.decisions.gate import keep_awake, rate_delay, stays_awake
from duly.core.decisions.rate import HORIZON, Rates, Turn, is_slow, turn_at
from duly.core.model.flow import Flow
from duly.core.model.gate import Gate, limit_of
from duly.core.model.namespace.settings import Namespace
from duly.core.model.timer import SLOW_TICK_SECONDS, TICK_SECONDS, Timer, group_prefix
from duly.core.storage.rows import Key, Row
from duly.engine.gates import rates
from duly.engine.gates.entrance import read_gate
from duly.engine.gates.kinds import rates_for
from duly.engine.store import reads
from duly.engine.store.context import Context
from duly.engine.store.dispatching import Ready
from duly.engine.store.table import PAGE
from duly.engine.store.transactions import transact
from duly.engine.store.unreadable import if_possible, passing_over
from duly.ports import Conflict

HOLD_AFTER: Final = 60
"""A timer with no turn stays where it is for this long, as holding its run costs more than starting it."""


class Pacing:
    """A group is the timers of one namespace and flow, to which the same limits apply."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._gates: dict[Key, Gate] = {}
        self._noted: set[Key] = set()
        self._no_turn_from: dict[str, float] = {}
        self._to_hold: dict[Key, Timer] = {}
        self.waiting: set[Key] = set()
        """Timers that a rate has kept back, and that are therefore not overdue."""

    def admit(self, timers: Sequence[Timer]) -> list[Ready]:
        context, now = self._context, self._context.clock.now()
        blanks = [Namespace(name=name) for name in dict.fromkeys(timer.namespace for timer in timers)]
        flows = [Flow(namespace=timer.namespace, name=timer.flow) for timer in timers if timer.flow]
        reads.cache_together(context, [*blanks, *flows])
        self._read_gates([timer for timer in timers if timer.starts_attempt and not timer.claims], now)

        ready: list[Ready] = []
        limited = defaultdict(list)
        for timer in timers:
            if timer.claims or not timer.starts_attempt:
                ready.append(Ready(timer, Turn(timer.wake), timer.rate_delay))
            elif timer.granted and timer.wake > now:
                ready.append(Ready(timer, Turn(timer.wake, timer.granted_under), lead=timer.lead))
            elif not (applying := self._rates_for(timer)):
                ready.append(self._after_limit(timer, now))
            elif timer.wake >= self._no_turn_from.get(_group(timer), float("inf")):
                self._keep_back(timer, applying, now)
            elif timer.wake > now + HORIZON + self._gate(timer).lead:
                self._no_turn_from[_group(timer)] = timer.wake
            elif self._gate(timer).full:
                self._refuse(timer, applying, now)
            else:
                limited[timer.namespace].append((timer, applying))
        booked = context.parallel.map(lambda item: self._book(*item, now), list(limited.items()))
        return ready + [each for some in booked for each in some]

    def give_back(self, unclaimed: Sequence[Ready]) -> None:
        """Nothing will be sent for these turns: another sweep has claimed the timers, or nobody has."""
        unused = defaultdict(list)
        for each in unclaimed:
            if each.booked:
                unused[each.timer.namespace].append((each.booked, each.turn.at))
        for namespace, turns in unused.items():
            with if_possible(self._context), suppress(Conflict):
                rates.give_back(self._context, namespace, turns)

    def end_of_group(self, last: Row) -> str | None:
        """The sort key past the timers that wake with this one and, like it, have no turn."""
        *position, suffix = last.key.sort.split("#")
        group = suffix.partition(".")[0] + "."
        since = self._no_turn_from.get(group)
        return (
            "#".join([*position, group + "~"]) if since and int(position[-1]) >= round(since * 1000) else None
        )

    def to_hold(self) -> list[Ready]:
        """Timers whose runs should now be put on record as waiting."""
        now = self._context.clock.now()
        return [
            Ready(timer, Turn(timer.wake), rate_delay(self._gate(timer), timer.wake, now, now))
            for timer in self._to_hold.values()
        ]

    def _book(self, namespace: str, waiting: Sequence[tuple[Timer, Rates]], now: float) -> list[Ready]:
        leads = [self._gate(timer).lead for timer, _ in waiting]
        wanted = [
            (applying, max(timer.wake, now + lead), now + HORIZON + lead)
            for (timer, applying), lead in zip(waiting, leads, strict=True)
        ]
        times = None
        with if_possible(self._context), suppress(Conflict):
            times = rates.book_turns(self._context, namespace, wanted)
        if times is None:
            # One namespace's contended ledger must not hold up the others.
            return []
        ready = []
        for (timer, applying), lead, at in zip(waiting, leads, times, strict=True):
            if at is None:
                self._refuse(timer, applying, now)
            else:
                delay = rate_delay(self._gate(timer), timer.wake, now, at)
                ready.append(Ready(timer, turn_at(at, applying), delay, lead, applying))
                self._to_hold.pop(timer.key, None)
                if delay:
                    self.waiting.add(timer.key)
        return ready

    def _after_limit(self, timer: Timer, now: float) -> Ready:
        """No rate applies, but one may have kept the timer back until it was lifted."""
        delay = rate_delay(self._gate(timer), timer.wake, now, now)
        if delay > 2 * TICK_SECONDS:
            self.waiting.add(timer.key)
            self._note_limited(timer, now)
        return Ready(timer, Turn(now if delay else timer.wake), delay)

    def _refuse(self, timer: Timer, applying: Rates, now: float) -> None:
        self._no_turn_from[_group(timer)] = min(timer.wake, self._no_turn_from.get(_group(timer), timer.wake))
        self._keep_back(timer, applying, now)

    def _keep_back(self, timer: Timer, applying: Rates, now: float) -> None:
        self.waiting.add(timer.key)
        if timer.wake <= now + SLOW_TICK_SECONDS:
            self._note_limited(timer, now)
        long_wait = self._gate(timer).full or any(map(is_slow, applying.values()))
        if timer.wake <= now - (0 if long_wait else HOLD_AFTER) and len(self._to_hold) < PAGE:
            self._to_hold[timer.key] = timer

    def _note_limited(self, timer: Timer, now: float) -> None:
        context, gate = self._context, self._gate(timer)

        def decide(draft: Draft) -> Gate:
            return keep_awake(draft, read_gate(context, gate.namespace, gate.id), by_rate=True)

        if gate.key not in self._noted and not (gate.limited_since and stays_awake(gate, now)):
            self._noted.add(gate.key)
            with if_possible(self._context), suppress(Conflict):
                self._gates[gate.key] = transact(context, gate.namespace, decide)

    def _read_gates(self, timers: Sequence[Timer], now: float) -> None:
        """A gate says nothing about a timer that is on time and under no rate."""
        gates = (self._gate(timer) for timer in timers if timer.wake < now or self._rates_for(timer))
        blanks = {gate.key: gate for gate in gates if gate.key not in self._gates}
        rows = self._context.table.rows(blanks)
        self._gates |= blanks
        for key, row in rows.items():
            with passing_over(self._context, key):
                self._gates[key] = self._context.table.read_or_reset(blanks[key], row)

    def _gate(self, timer: Timer) -> Gate:
        blank = _blank_gate(timer.namespace, timer.flow)
        return self._gates.get(blank.key, blank)

    def _rates_for(self, timer: Timer) -> Rates:
        with passing_over(self._context):
            return rates_for(self._context, timer.namespace, timer.flow)
        # Its executor meets the same row, and stops this timer alone.
        return {}


@lru_cache
def _blank_gate(namespace: str, flow: str | None) -> Gate:
    return Gate(namespace=namespace, id=limit_of(flow))


def _group(timer: Timer) -> str:
    return group_prefix(timer.namespace, timer.flow)
