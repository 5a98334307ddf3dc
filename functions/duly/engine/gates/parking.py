"""What comes due during maintenance joins lists of waiters, like what a flow or a quota holds back."""

import zlib
from typing import Final

from duly.core.decisions import parking
from duly.core.decisions.draft import Draft
from duly.core.decisions.rate import kept_open
from duly.core.model.flow import Backlog, Waiter
from duly.core.model.job import JobRef
from duly.core.model.namespace.maintenance import Maintenance
from duly.core.model.run import Run
from duly.core.storage.rows import ANY
from duly.engine.store.context import CACHE_SECONDS, Context

QUICK_START: Final = 1
"""An executor that took longer than this to store an attempt looks at maintenance again before it sends."""
KNOWN_WITHIN: Final = CACHE_SECONDS + QUICK_START
"""Seconds after maintenance is stored from which no attempt starts."""
_LISTS: Final = "/maintenance/"
"""In place of a flow's name, none of which has a slash."""


def is_for_maintenance(backlog: Backlog) -> bool:
    return (backlog.flow or "").startswith(_LISTS)


def park_job(context: Context, draft: Draft, maintenance: Maintenance, rate_delay: float) -> None:
    job = draft.job
    assert job.next_due is not None
    parking.park_job(draft, parking.next_look(draft, maintenance), rate_delay)
    _enlist(context, draft, job.ref, job.run_id(job.next_due))


def park_run(context: Context, draft: Draft, maintenance: Maintenance, run: Run) -> Run:
    _enlist(context, draft, run.job, run.id)
    return parking.park_run(draft, run, parking.next_look(draft, maintenance))


def _enlist(context: Context, draft: Draft, job: JobRef, run_id: str) -> None:
    # As many lists as shards, since a partition takes only so many writes a second.
    name = f"{_LISTS}{zlib.crc32(job.id.encode()) % context.settings.shards}"
    draft.put(Waiter(flow=name, job=job, run_id=run_id, revision=ANY))
    backlog = context.table.refresh(Backlog(namespace=job.namespace, flow=name))
    if (kept := kept_open(backlog, draft.now, by_rate=False)) != backlog:
        draft.put(kept)
