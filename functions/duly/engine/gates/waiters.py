"""Wakes the runs that wait for a flow or a quota, the earliest due first, as far as the limits now allow."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Final

from duly.core.decisions import lifecycle
from duly.core.decisions.draft import Draft
from duly.core.decisions.rate import HORIZON, kept_open, turn_at
from duly.core.model.flow import Backlog, Flow, Waiter
from duly.core.model.job import Job
from duly.core.model.run import Run
from duly.core.model.timer import is_low
from duly.core.storage.codec import NewerFormat, Unreadable
from duly.core.storage.rows import ANY, Row
from duly.engine.gates import limits, rates
from duly.engine.store import reads
from duly.engine.store.context import Context
from duly.engine.store.dispatching import Ready
from duly.engine.store.transactions import transact

BATCH: Final = 16
"""Each takes up to five of a transaction's 100 writes."""


@dataclass(frozen=True)
class Woken:
    ready: list[Ready]
    """Their timers are filed already claimed."""
    more: bool
    """The next waiters may be able to go too."""


def wake_waiters(context: Context, backlog: Backlog, already: int = 0) -> Woken:
    """One batch, in one commit. `already` were woken by this sweep, and have not taken their slots yet."""
    return transact(
        context,
        backlog.namespace,
        lambda draft: _decide(context, draft, context.table.refresh(backlog), already),
    )


def _decide(context: Context, draft: Draft, backlog: Backlog, already: int) -> Woken:
    namespace, name, now = backlog.namespace, backlog.flow, draft.now
    flow = reads.cached(context, Flow(namespace=namespace, name=name)) if name else None
    slots: float = math.inf
    if flow and (flow.paused or flow.concurrency):
        slots = 0 if flow.paused else len(limits.free_slots(context, flow, now)) - already
    applying, ledgers = rates.rates_for(context, namespace, name), rates.Ledgers(context, draft, namespace)
    lead = backlog.lead if applying else 0
    earliest, horizon = now + lead, now + lead + HORIZON
    full = slots > 0 and ledgers.first_free(applying, earliest) > horizon

    page = context.table.page(Waiter.all_in(namespace, name or ""), 1 if full or slots <= 0 else BATCH)
    if not page.items and page.next is None and backlog.until <= now:
        # Whoever adds a waiter first makes sure that `until` is a minute or more away.
        draft.delete(backlog.key, backlog.revision)
        return Woken([], False)

    ready: list[Ready] = []
    for waiter, job, run, row in _runs_of(context, [] if full or slots <= 0 else page.items):
        draft.found_job = job
        if run is None or not run.among_waiters:
            # These reads may have seen half of the commit that held the run.
            draft.check(Run.key_of(waiter.job, waiter.run_id), row)
        elif lifecycle.stop_if_overtaken(draft, run, job, context.settings.restored_at):
            draft.check(run.job.key, job)
        elif draft.job.spec.flow != name:
            draft.arm(run, now)
        elif len(ready) >= slots:
            break
        elif (at := ledgers.book(applying, earliest, horizon)) is None:
            full = True
            break
        else:
            woken = _wake(draft, run, at, by_rate=bool(applying))
            ready.append(Ready(draft.claim(draft.timer_of(woken)), turn_at(at, applying), lead=lead))
        draft.delete(waiter.key, waiter.revision)
    ledgers.save()

    kept = kept_open(backlog, now, by_rate=full) if page.items else backlog
    if (kept := replace(kept, full=full and bool(page.items))) != backlog:
        draft.put(kept)
    return Woken(ready, page.next is not None and not full and len(ready) < slots)


def _wake(draft: Draft, run: Run, at: float, *, by_rate: bool) -> Run:
    lane = {"priority": "low"} if run.timer and is_low(run.timer) else {}
    if run.timer:
        # In the same commit, because a batch of separate deletes would cost the sweep more than the rest.
        draft.delete(run.timer, ANY)
    woken = replace(run, timer=None, held_by="rate" if by_rate else run.held_by, hold_count=0)
    return draft.arm(woken, at, **lane)


def _runs_of(
    context: Context, rows: Sequence[Row]
) -> list[tuple[Waiter, Job | None, Run | None, Row | None]]:
    """Each with its job, its run and that run's row.

    One whose job or run cannot be read has none here, which leaves the run to its timer.
    """
    waiters = [Waiter.from_row(row) for row in rows]
    found = context.table.rows(key for w in waiters for key in (w.job.key, Run.key_of(w.job, w.run_id)))
    runs: list[tuple[Waiter, Job | None, Run | None, Row | None]] = []
    for waiter in waiters:
        job, run = found.get(waiter.job.key), found.get(Run.key_of(waiter.job, waiter.run_id))
        try:
            runs.append((waiter, Job.from_row(job) if job else None, Run.from_row(run) if run else None, run))
        except (Unreadable, NewerFormat):
            runs.append((waiter, None, None, run))
    return runs
