"""The jobs whose last attempt failed, or that are overdue."""

from dataclasses import dataclass

from duly.core.decisions.room import destination_name
from duly.core.model.choices import JobState, RunState
from duly.core.model.job import Job
from duly.core.model.namespace.named_target import name_in
from duly.core.model.namespace.subscription import Streak
from duly.core.model.run import Run
from duly.core.schedule.times import DAY
from duly.core.storage.frozen import replace
from duly.engine.operations.listing import indexed_page
from duly.engine.store import reads
from duly.engine.store.context import Context
from duly.engine.store.event_rows import has_ended_unseen
from duly.ports import IndexEntry, Page


@dataclass(frozen=True)
class FailingJob:
    job_id: str
    since: float
    destination: str
    attempts: int
    overdue: bool
    detail: str
    job_state: JobState
    named_target: str | None
    run_id: str | None
    run_state: RunState | None


def failing_jobs(
    context: Context, namespace: str, prefix: str = "", *, limit: int, after: str | None
) -> Page[FailingJob, str]:
    """By id, which is also the position."""

    def load(entry: IndexEntry) -> FailingJob | None:
        streak = context.table.get(Streak, entry.key)
        if not (streak and streak.since):
            return None
        job = reads.live_job(context, streak.job)
        run = context.table.get(Run, Run.key_of(streak.job, streak.run_id))
        overdue = streak.overdue and job and job.spec.succeed_within
        if job is None or not (streak.failures or overdue) or _is_over(context, job, streak, run):
            # No success will come to take it off the index, where it would slow every later list.
            context.table.replace(replace(streak, since=None))
            return None
        detail = f"overdue: {streak.detail}" if overdue else streak.detail
        return FailingJob(
            job.id,
            streak.since,
            destination_name(job.spec),
            streak.failures,
            bool(overdue),
            detail,
            job.state,
            name_in(job.spec.target),
            run.id if run else None,
            run.state if run else None,
        )

    return indexed_page(context, Streak.failing_in(namespace, prefix), load, limit, after)


def _is_over(context: Context, job: Job, streak: Streak, run: Run | None) -> bool:
    """A job with nothing left to run cannot recover, so it is listed for a day, or until it is cancelled."""
    if job.uid != streak.job_uid or has_ended_unseen(context, job, streak):
        return True
    if job.state != "done":
        return False
    if run is None or run.state == "cancelled":
        return True
    return not run.unfinished and (run.ended_at or 0) < context.clock.now() - DAY
