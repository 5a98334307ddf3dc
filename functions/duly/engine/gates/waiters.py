"""A gate's step: it lets its waiters go, the earliest due first, as far as its terms allow."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Final, TypeVar

from duly.core.decisions import lifecycle
from duly.core.decisions.draft import Draft
from duly.core.decisions.gate import Terms, keep_awake, rest
from duly.core.decisions.rate import turn_at
from duly.core.decisions.room import destination_name
from duly.core.model.gate import Gate, Waiter
from duly.core.model.job import Job
from duly.core.model.run import Run
from duly.core.model.timer import TICK_SECONDS, Timer, is_low
from duly.core.storage.frozen import replace
from duly.core.storage.rows import ANY, Key, Row
from duly.engine.gates import slots
from duly.engine.gates.entrance import read_gate
from duly.engine.gates.kinds import KINDS
from duly.engine.gates.rates import Ledgers
from duly.engine.store import ticks
from duly.engine.store.context import Context
from duly.engine.store.dispatching import Ready
from duly.engine.store.transactions import transact
from duly.engine.store.unreadable import passing_over, readable
from duly.engine.store.woken import drop_stray
from duly.ports import Page

Waiting = TypeVar("Waiting", Job, Run)

BATCH: Final = 15
"""Each takes up to six of a transaction's 100 writes."""


@dataclass
class Passed:
    ready: list[Ready] = field(default_factory=list)
    """Their timers are filed already claimed."""
    more: bool = False
    """The next waiters may be able to go too."""


def step(context: Context, timer: Timer, already: int | None) -> Passed:
    """One batch, in one commit. `already` passed in this sweep's earlier batches, and have no slots yet."""

    def decide(draft: Draft) -> Passed:
        gate = read_gate(context, timer.namespace, Gate.at(timer.owner_key).id)
        if gate.revision and gate.timer is None:
            keep_awake(draft, gate)  # It was damaged.
        elif gate.timer == timer.key or (gate.timer and already is not None):
            return _Batch(context, draft, gate).take(already or 0)
        else:
            drop_stray(context, draft, timer.key, {gate.key: gate})
        return Passed()

    return transact(context, timer.namespace, decide)


class _Batch:
    def __init__(self, context: Context, draft: Draft, gate: Gate) -> None:
        self._context, self._draft, self._gate = context, draft, gate
        self._kind = KINDS[gate.id.kind]
        self._terms: Terms = self._kind.terms(context, gate.namespace, gate.id)
        self._ledgers = Ledgers(context, draft, gate.namespace)
        self._lead = gate.lead if self._terms.rates else 0
        # A limit is a run's last gate, so the dispatch goes at once. After any other, a sweep applies limits.
        self._is_last = gate.id.kind == "limit"
        self._earliest = draft.now + (self._lead if self._is_last else TICK_SECONDS)
        self._horizon = self._earliest + self._terms.horizon
        self._ready: list[Ready] = []
        self._last_probe = gate.last_probe

    def take(self, already: int) -> Passed:
        draft, gate, terms = self._draft, self._gate, self._terms
        places, next_chance = self._places(already)
        full = places > 0 and self._ledgers.first_free(terms.rates, self._earliest) > self._horizon
        shut = full or places <= 0
        page = self._next_waiters(1 if shut else BATCH)
        if not page.items and page.next is None and gate.until <= draft.now:
            draft.delete(gate.key, gate.revision)
            draft.release(gate.timer)
            return Passed()

        if full:
            next_chance = self._ledgers.first_unused(terms.rates, self._earliest) - terms.horizon - self._lead
        gone = 0
        for waiter, rows in self._read([] if shut else page.items):
            if len(self._ready) >= places:
                break
            if full := not self._let_go(waiter, rows):
                break
            draft.delete(waiter.key, waiter.revision)
            gone += 1
        self._ledgers.save()

        waits = bool(page.items or page.next)
        kept = rest(draft, gate, next_chance, by_rate=full) if waits else gate
        if (changed := replace(kept, full=full and waits, last_probe=self._last_probe)) != kept:
            draft.put(changed)
        if waits and not terms.open and terms.opens_at < draft.now + ticks.TOO_NEAR:
            draft.hurry(kept.timer)
        more = page.next is not None and not full and len(self._ready) < places
        return Passed(self._ready, more and bool(gone or not page.items))

    def _next_waiters(self, limit: int) -> Page[Row, str]:
        table, waiters = self._context.table, Waiter.all_at(self._gate.namespace, self._gate.id)
        after = self._last_probe if self._terms.probing else None
        page = table.page(waiters, limit, after)
        return table.page(waiters, limit) if after and not (page.items or page.next) else page

    def _places(self, already: int) -> tuple[float, float]:
        """How many may pass, rates apart, and when the next one may."""
        gate, terms, now = self._gate, self._terms, self._draft.now
        if not terms.open:
            return 0, terms.opens_at
        if terms.concurrency is None:
            return math.inf, now
        busy = slots.in_use(self._context, gate.namespace, gate.id.name, now)
        free = terms.concurrency - len(busy)
        return free - already, now if free > 0 else min(slot.until for slot in busy)

    def _read(self, listed: Sequence[Row]) -> Iterator[tuple[Waiter, dict[Key, Row]]]:
        waiters = readable(self._context, Waiter, listed)
        rows = self._context.table.rows(key for waiter in waiters for key in _keys(waiter))
        return ((waiter, rows) for waiter in waiters)

    def _let_go(self, waiter: Waiter, rows: dict[Key, Row]) -> bool:
        """False if it has to stay, for want of a turn."""
        draft, (job_key, run_key) = self._draft, _keys(waiter)
        # One that cannot be read is left to its own timer, so that it holds up no other.
        job = run = None
        with passing_over(self._context):
            job, run = (
                Job.from_row(rows[job_key]) if job_key in rows else None,
                Run.from_row(rows[run_key]) if run_key in rows else None,
            )
            draft.found_job = job
        if run and not (run.held_by in self._kind.holds and run.hold_count):
            run = None
        if run is None or not self._is_last:
            # These reads may have seen half of the commit that brought it here.
            draft.check(run_key, rows.get(run_key))
            draft.check(job_key, rows.get(job_key))
        if run and lifecycle.stop_if_overtaken(draft, run, job, self._context.settings.restored_at):
            draft.check(job_key, job)
            run = None
        elif run and self._has_moved(draft.job):
            draft.arm(run, draft.now)
            run = None

        job_waits = self._gate.id.kind == "maintenance" and job and _is_next_run(job, waiter.run_id)
        if not (run or job_waits):
            return True
        if (at := self._ledgers.book(self._terms.rates, self._earliest, self._horizon)) is None:
            return False
        if job and job_waits:
            draft.found_job = self._without_timer(job)
            draft.arm_job(not_before=at)
        if run:
            self._wake(run, at)
            self._last_probe = run.id if self._terms.probing else None
        return True

    def _has_moved(self, job: Job) -> bool:
        kind, name = self._gate.id
        return name != {"limit": job.spec.flow or "", "destination": destination_name(job.spec)}.get(
            kind, name
        )

    def _wake(self, run: Run, at: float) -> None:
        draft = self._draft
        lane = {"priority": "low"} if self._is_last and run.timer and is_low(run.timer) else {}
        run = replace(self._kind.let_go(self._without_timer(run), self._terms, at), hold_count=0)
        run = draft.arm(run, at, **lane)
        if self._is_last:
            turn = turn_at(at, self._terms.rates)
            self._ready.append(Ready(draft.claim(draft.timer_of(run)), turn, lead=self._lead))

    def _without_timer(self, owner: Waiting) -> Waiting:
        # In the same commit, because a batch of separate deletes would cost the sweep more than the rest.
        if owner.timer:
            self._draft.delete(owner.timer, ANY)
        return replace(owner, timer=None)


def _keys(waiter: Waiter) -> tuple[Key, Key]:
    return waiter.job.key, Run.key_of(waiter.job, waiter.run_id)


def _is_next_run(job: Job, run_id: str) -> bool:
    return bool(job.timer) and job.next_due is not None and job.run_id(job.next_due) == run_id
