"""After maintenance: wakes the jobs and runs that it parked, the earliest due first, at a steady rate."""

from dataclasses import replace
from typing import Final

from duly.core.decisions import parking
from duly.core.decisions.draft import Draft
from duly.core.decisions.rate import HORIZON, Rates
from duly.core.model.flow import Backlog, Waiter
from duly.core.model.job import Job
from duly.core.model.run import Run
from duly.core.model.timer import TICK_SECONDS
from duly.core.storage.codec import NewerFormat, Unreadable
from duly.core.storage.rows import ANY, Key, Row
from duly.engine.gates import rates
from duly.engine.gates.waiters import Woken
from duly.engine.store import reads
from duly.engine.store.context import Context
from duly.engine.store.transactions import transact

RESTARTS_PER_SECOND: Final = 50
"""From each list, of which there is one for each shard."""
BATCH: Final = 12
"""Each takes up to seven of a transaction's 100 writes."""


def restart(context: Context, backlog: Backlog) -> Woken:
    """One batch. Its timers are left to the next sweep, which applies flows and quotas as to any others."""
    if reads.maintenance(context, backlog.namespace).is_on(context.clock.now()):
        return Woken([], False)
    more = transact(
        context, backlog.namespace, lambda draft: _decide(context, draft, context.table.refresh(backlog))
    )
    return Woken([], more)


def _decide(context: Context, draft: Draft, backlog: Backlog) -> bool:
    page = context.table.page(Waiter.all_in(backlog.namespace, backlog.flow or ""), BATCH)
    if not page.items and page.next is None and backlog.until <= draft.now:
        # Whoever adds a waiter first makes sure that `until` is a minute or more away.
        draft.delete(backlog.key, backlog.revision)
        return False

    waiters = [Waiter.from_row(row) for row in page.items]
    rows = context.table.rows(key for waiter in waiters for key in _keys(waiter))
    ledgers, earliest = rates.Ledgers(context, draft, backlog.namespace), draft.now + TICK_SECONDS
    pace: Rates = {backlog.flow: RESTARTS_PER_SECOND}
    more = page.next is not None
    for waiter in waiters:
        if (at := ledgers.book(pace, earliest, earliest + HORIZON)) is None:
            more = False
            break
        _wake(draft, waiter, rows, at)
    ledgers.save()
    return more


def _keys(waiter: Waiter) -> tuple[Key, Key]:
    return waiter.job.key, Run.key_of(waiter.job, waiter.run_id)


def _wake(draft: Draft, waiter: Waiter, rows: dict[Key, Row], at: float) -> None:
    draft.delete(waiter.key, waiter.revision)
    for key in _keys(waiter):
        # These reads may have seen half of the commit that parked it.
        draft.check(key, rows.get(key))
    job_row, run_row = map(rows.get, _keys(waiter))
    try:
        job = draft.found_job = Job.from_row(job_row) if job_row else None
        run = Run.from_row(run_row) if run_row else None
    except (Unreadable, NewerFormat):
        return  # It is left to its timer, so that it holds up no other.

    # The old timers go in the same commit, as separate deletes would cost the sweep more than the rest.
    if job and job.timer and job.next_due is not None and job.run_id(job.next_due) == waiter.run_id:
        draft.delete(job.timer, ANY)
        draft.found_job = replace(job, timer=None)
        draft.arm_job(not_before=at)
    if run and run.timer and run.parked:
        draft.delete(run.timer, ANY)
        parking.unpark_run(draft, replace(run, timer=None), at)
