"""The jobs whose last attempt failed, or that are overdue."""

from dataclasses import dataclass, replace

from duly.core.decisions.room import destination_name
from duly.core.model.gate import Gate
from duly.core.model.job import Job
from duly.core.model.namespace.subscription import Streak
from duly.core.model.run import Run
from duly.core.schedule.times import DAY
from duly.engine.gates import destinations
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
    detail: str


def failing_jobs(context: Context, namespace: str, *, limit: int, after: str | None) -> Page[FailingJob, str]:
    """By id, which is also the position."""

    def load(entry: IndexEntry) -> FailingJob | None:
        streak = context.table.get(Streak, entry.key)
        if not (streak and streak.since):
            return None
        job = reads.live_job(context, streak.job)
        overdue = streak.overdue and job and job.spec.succeed_within
        if job is None or not (streak.failures or overdue) or _is_over(context, job, streak):
            # No success will come to take it off the index, where it would slow every later list.
            context.table.replace(replace(streak, since=None))
            return None
        detail = f"overdue: {streak.detail}" if overdue else streak.detail
        return FailingJob(job.id, streak.since, destination_name(job.spec), streak.failures, detail)

    return indexed_page(context, Streak.failing_in(namespace), load, limit, after)


def closed_destinations(context: Context, namespace: str) -> dict[str, float]:
    """Those at which retries wait, and since when."""
    names = [
        Gate.at(row.key).id.name for row in context.table.each_row(Gate.all_of(namespace, "destination"))
    ]
    found = context.parallel.map(lambda name: destinations.read(context, namespace, name), names)
    return {each.name: each.closed_at for each in found if each.closed_at}


def _is_over(context: Context, job: Job, streak: Streak) -> bool:
    """A job with nothing left to run cannot recover, so it is listed for a day, or until it is cancelled."""
    if job.uid != streak.job_uid or has_ended_unseen(context, job, streak):
        return True
    if job.state != "done":
        return False
    run = context.table.get(Run, Run.key_of(job.ref, streak.run_id))
    if run is None or run.state == "cancelled":
        return True
    return not run.unfinished and (run.ended_at or 0) < context.clock.now() - DAY
