"""One look at the work that a run is tracking."""

from duly.core.decisions import tracking
from duly.core.decisions.draft import Draft
from duly.core.model.job import Job
from duly.core.model.run import Run
from duly.engine.firing.wakeup import Caller
from duly.engine.gates import slots, successors
from duly.engine.store.context import Context
from duly.engine.store.transactions import transact
from duly.ports import Targets


def look_at_work(context: Context, targets: Targets, found: Run, caller: Caller) -> None:
    """If this dies, the timer's claim expires and the look is made again."""
    assert found.work is not None
    assert found.lease is not None
    namespace, attempt, looked_at = found.job.namespace, found.attempts[-1], context.clock_guard.now()
    with caller.room.idle():
        seen = targets.look(namespace, found.work, looked_at - attempt.started_at)

    def decide(draft: Draft) -> tuple[Job | None, Run | None]:
        job = draft.found_job = context.table.get(Job, found.job.key)
        run = context.table.get(Run, found.key)
        # The fence: a cancel, or a second copy of the dispatch, may have come first.
        if run and run.timer == found.timer:
            run = tracking.record_look(draft, run, seen, looked_at)
            slots.follow_lease(context, draft, run)
        return job, run

    job, run = caller.retry(lambda: transact(context, namespace, decide))
    if run and not run.is_open_attempt(attempt.lease_id):
        successors.after_attempt(context, job, run, attempt.lease_id, found.lease.slot)
