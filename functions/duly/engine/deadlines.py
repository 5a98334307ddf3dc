"""The step of a job's deadline: raises `overdue` for what has not succeeded in time, whatever the cause."""

import itertools
from functools import partial
from typing import Final

from duly.core.decisions.draft import Draft
from duly.core.decisions.notices import deadlines, events, streaks
from duly.core.metrics import Metric
from duly.core.model.deadline import Deadline
from duly.core.model.job import Job
from duly.core.model.run import Run
from duly.core.schedule.calendars import ClosedDays
from duly.core.schedule.times import DAY, format_duration
from duly.core.storage.frozen import replace
from duly.engine.store import event_rows, reads
from duly.engine.store.context import Context
from duly.engine.store.woken import Woken

SETTLING_TIME: Final = 1
"""For the rest of a transaction to become visible."""


def check_deadline(woken: Woken) -> None:
    context = woken.context
    if overdue := woken.transact(Deadline, partial(_check, context)):
        context.telemetry.measure(Metric.RUNS_OVERDUE, len(overdue), woken.dispatch.namespace)


def _check(context: Context, draft: Draft, deadline: Deadline) -> list[deadlines.Occurrence]:
    job = draft.found_job = context.table.get(Job, deadline.job.key)
    found = deadlines.Look([], deadline.checked_until, None)
    if job and job.uid == deadline.job_uid and job.spec.succeed_within:
        closed = reads.closed_days(context, job.namespace, job.spec.schedule)
        if (found := _look(context, job, closed, deadline, draft.now)).has_gap:
            context.clock.sleep(SETTLING_TIME)
            found = _look(context, job, closed, deadline, draft.now)
    if job is None or job.version < deadline.job_version or found.next_at is None:
        # The reads may have seen half of the transaction that created or edited the job.
        draft.check(deadline.job.key, job)
    if found.overdue and reads.maintenance(context, deadline.job.namespace).moved_to:
        found = found._replace(overdue=[])  # The deployment that the job moved to watches it now.
    if found.overdue:
        _report(context, draft, found.overdue)
    deadline = replace(deadline, checked_until=found.checked_until)
    if found.next_at is None:
        # Kept for a while, or the job's next write would start it afresh and could report the same again.
        draft.release(deadline.timer)
        draft.put(replace(deadline, timer=None, expires_at=int(draft.now) + DAY))
    else:
        draft.arm_row(deadline, found.next_at)
    return found.overdue


def _look(context: Context, job: Job, closed: ClosedDays, deadline: Deadline, now: float) -> deadlines.Look:
    checked = deadline.checked_until
    earlier = reads.run_before(context, job.ref, checked, triggered=False)
    later = context.table.each(Run, Run.due_between(job.ref, checked + 1, None, descending=False), 10)
    runs = itertools.chain([earlier] if earlier else [], later)
    return deadlines.look(job.under(closed), runs, closed, checked, now)


def _report(context: Context, draft: Draft, overdue: list[deadlines.Occurrence]) -> None:
    # Few executors get here, so a cold start does not pay for it.
    from duly.engine.operations.explaining import explain

    job, (due, run) = draft.job, overdue[-1]
    # It may be about to succeed, even if it has not begun.
    draft.check(run.key if run else Run.key_of(job.ref, job.run_id(due)), run)
    why = explain(context, job.ref, due)
    summary = f"No success within {format_duration(job.spec.succeed_within or 0)}. {why.summary}"
    report = events.new_report(draft, job.ref, "overdue", summary, why.next_step)
    report = replace(report, run_id=job.run_id(due), count=len(overdue))
    if streak := event_rows.streak_of(context, job):
        streaks.note_overdue(draft, streak, report, due, event_rows.covering(context, job))
