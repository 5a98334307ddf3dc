"""What goes on when an attempt or a run has ended: the flow's next waiter, and the job's next run."""

from duly.core.decisions.draft import Draft
from duly.core.model.job import Job
from duly.core.model.run import Run
from duly.core.storage.rows import Key
from duly.engine.gates import slots
from duly.engine.store import reads
from duly.engine.store.context import Context
from duly.engine.store.transactions import transact


def after_attempt(context: Context, job: Job | None, run: Run, lease_id: str, slot: Key | None) -> None:
    """Timers cover for a crash in here."""
    if slot is not None:
        slots.give_back(context, run.job.namespace, slot, lease_id)
    after_run(context, job, run)


def after_run(context: Context, job: Job | None, ended: Run) -> None:
    def decide(draft: Draft) -> None:
        draft.found_job = context.table.get(Job, ended.job.key)
        wake_next(context, draft, ended)

    if _frees_the_next(job, ended):
        transact(context, ended.job.namespace, decide)


def wake_next(context: Context, draft: Draft, ended: Run) -> None:
    """The run may have ended in this very draft, and so still be stored as unfinished."""
    if _frees_the_next(draft.found_job, ended):
        waiting = [run for run in reads.unfinished_runs(context, draft) if run.id not in draft.moved]
        if waiting and waiting[0].held_by == "overlap":
            draft.arm(waiting[0], draft.now)


def _frees_the_next(job: Job | None, run: Run) -> bool:
    # Under `skip`, a run waits for a catch-up or a backfill.
    overlap = job and job.spec.overlap
    return not run.unfinished and (overlap == "queue" or (overlap == "skip" and run.paced))
