"""Runs that a change has overtaken end when their timers wake, or before that if someone looks at them."""

from collections.abc import Sequence

from duly.core.decisions import lifecycle
from duly.core.decisions.draft import Draft
from duly.core.model.job import Job
from duly.core.model.run import Run
from duly.engine.store.context import Context
from duly.engine.store.stranded import alert_if_stranded
from duly.engine.store.transactions import transact


def settled(context: Context, runs: Sequence[Run]) -> list[Run]:
    """One job's runs, with none left looking as if it would start when it never will."""
    for each in runs:
        alert_if_stranded(context, each.timer)
    if not any(run.waiting for run in runs):
        return list(runs)
    table, ref, restored_at = context.table, runs[0].job, context.settings.restored_at
    job = table.get(Job, ref.key)

    def settle(seen: Run) -> Run:
        def decide(draft: Draft) -> Run:
            draft.found_job = table.get(Job, ref.key)
            run = table.get(Run, seen.key)
            if run is None or not run.waiting:
                return run or seen
            draft.check(ref.key, draft.found_job)
            return lifecycle.stop_if_overtaken(draft, run, draft.found_job, restored_at) or run

        return transact(context, ref.namespace, decide)

    overtaken = [run for run in runs if run.waiting and lifecycle.overtaken_by(run, job, restored_at)]
    ended = {run.id: run for run in context.parallel.map(settle, overtaken)}
    return [ended.get(run.id, run) for run in runs]
