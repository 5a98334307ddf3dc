"""Running a job for a span of times in the past."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Final

from duly.core.decisions import backfill, lifecycle, occurrence
from duly.core.decisions.backfill import Plan, Stretch
from duly.core.decisions.change_log import record_order
from duly.core.decisions.draft import Draft
from duly.core.errors import Invalid
from duly.core.model.job import Job, JobRef
from duly.core.model.namespace.change import DULY, Snapshot
from duly.core.model.run import Run
from duly.core.schedule.times import format_time
from duly.engine.operations.overtaken import settled
from duly.engine.store import reads
from duly.engine.store.context import Context
from duly.engine.store.transactions import CONFLICT_TRIES, commit, new_draft
from duly.ports import Conflict, Unavailable

MAX_BACKFILL_ROWS: Final = 20_000


def start_backfill(
    context: Context,
    ref: JobRef,
    start: int,
    end: int,
    *,
    by: str = DULY,
    force: bool = False,
    dry_run: bool = False,
) -> Plan:
    """Each stretch commits by itself. A request that is cut short is finished by repeating it."""
    queued: list[Stretch] = []
    for tries in range(CONFLICT_TRIES):
        job, plan = _plan_backfill(context, ref, start, end, force=force)
        if dry_run:
            return plan
        try:
            asked = Snapshot(
                values={"start": format_time(start), "end": format_time(end), "count": plan.count}
            )
            record = partial(record_order, ref=ref, action="backfilled", by=by, force=force, after=asked)
            _queue_backfill(context, job, plan, queued, record)
        except Conflict:
            context.table.back_off(tries)
        else:
            earlier = sum(stretch.count for stretch in queued) - plan.count
            return Plan(tuple(queued), plan.already_run - earlier, plan.excluded, plan.cancelled)
    raise Unavailable("the job's runs kept changing")


def _plan_backfill(context: Context, ref: JobRef, start: int, end: int, *, force: bool) -> tuple[Job, Plan]:
    job = reads.require_job(context, ref)
    dues = backfill.occurrences(job, start, end, context.clock.now())
    runs: list[Run] = []
    if dues:
        earlier = reads.runs_reaching(context, ref, dues[0])
        within = context.table.each(Run, Run.due_between(ref, dues[0], dues[-1], descending=False))
        runs = [*earlier, *itertools.islice(within, MAX_BACKFILL_ROWS)]
    if len(runs) >= MAX_BACKFILL_ROWS:
        raise Invalid(f"the span holds more than {MAX_BACKFILL_ROWS:,} runs; backfill it in parts", "end")
    scheduled = settled(context, [run for run in runs if run.origin != "trigger"])
    return job, backfill.plan(
        job, dues, scheduled, reads.closed_days(context, job.namespace, job.spec.schedule), force=force
    )


def _queue_backfill(
    context: Context, job: Job, plan: Plan, queued: list[Stretch], record: Callable[[Draft], None]
) -> None:
    if plan.stretches and job.next_due is not None and plan.stretches[-1].last >= job.next_due:
        # The pause so far is recorded first, or the resume would record these occurrences again.
        draft = new_draft(context, job.namespace)
        draft.found_job = job
        occurrence.skip_due(draft, "paused")
        commit(context, draft)
        raise Conflict({})

    remainders: dict[str, Run | None] = {}
    for stretch in plan.stretches:
        draft = new_draft(context, job.namespace)
        draft.found_job = job
        skipped = stretch.skipped and remainders.get(stretch.skipped.id, stretch.skipped)
        if skipped is None:
            _guard_gap(context, draft, stretch.first)
        wake = draft.now + lifecycle.PACE * sum(earlier.count for earlier in queued)
        remainder = backfill.queue(draft, stretch, skipped, wake, plan.stretches[-1].last)
        if not queued:
            record(draft)
        commit(context, draft)
        job = draft.job
        queued.append(stretch)
        if stretch.skipped:
            remainders[stretch.skipped.id] = remainder


def _guard_gap(context: Context, draft: Draft, first: int) -> None:
    """A read that saw half of a span's split took the part that it missed for a gap."""
    job = draft.job
    if (before := reads.run_before(context, job.ref, first - 1, triggered=False)) is None:
        return
    if before.covers(first):
        raise Conflict({})
    following = (before.timeline or job.timeline).after(before.last_due)
    if following is not None and following < first:
        draft.check(Run.key_of(job.ref, job.run_id(following)), None)
