"""Gathers the evidence that `why` speaks from."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Final

from duly.core.decisions.change_log import creation_of
from duly.core.decisions.why import of_run, of_time
from duly.core.decisions.why.voice import Explanation
from duly.core.model.job import JobRef
from duly.core.model.namespace.change import Change
from duly.core.model.run import Run
from duly.core.model.timer import Timer
from duly.core.schedule.calendars import ALL_OPEN
from duly.core.storage.frozen import replace
from duly.engine.gates.kinds import rates_for
from duly.engine.operations.health import health
from duly.engine.operations.listing import page_of
from duly.engine.operations.namespace import maintenance
from duly.engine.operations.overtaken import settled
from duly.engine.store import reads
from duly.engine.store.context import Context
from duly.engine.store.table import PAGE
from duly.engine.store.transactions import new_draft

CHANGES_READ: Final = 200


def explain(context: Context, ref: JobRef, at: int | None = None, seconds: int = 1) -> Explanation:
    """What became of the worst occurrence in the `seconds` that begin at `at`, or of the latest one."""
    draft = new_draft(context, ref.namespace)
    job = draft.found_job = reads.live_job(context, ref)
    closed = reads.closed_days(context, ref.namespace, job.spec.schedule) if job else ALL_OPEN
    job, asked, tally = job and job.under(closed), None, ""
    changes = list(itertools.islice(context.table.each(Change, Change.newest_first(ref)), CHANGES_READ))
    if job:
        changes = sorted([*changes, creation_of(job)], key=lambda change: change.key, reverse=True)
    if at is not None:
        last = at + seconds - 1
        near = _runs_near(context, ref, at, last)
        at, tally = _worst(near, at, last)
        at = asked = of_time.occurrence_meant(job, near, at, last)
        if not any(run.covers(asked) for run in near):
            at = of_time.landing_of(job, asked)

    run = _run_at(context, ref, at)
    run = settled(context, [run])[0] if run else None
    applying = rates_for(context, ref.namespace, job.spec.flow) if job else {}
    evidence = of_time.Evidence(
        ref=ref,
        job=job,
        run=run if run and not run.expired(draft.now) else None,
        changes=changes,
        timer=context.table.get(Timer, job.timer) if job and job.timer else None,
        rates=applying,
        sweeping=bool(applying) and health(context).ok,
        history_from=draft.now - draft.history,
        now=draft.now,
        excluded=closed,
        maintenance=maintenance.read(context, ref.namespace),
    )
    found = of_time.explain(evidence, at, asked)
    return replace(found, summary=tally + found.summary)


def _worst(near: Sequence[Run], first: int, last: int) -> tuple[int, str]:
    """Where the runs of a minute fared differently, a success must not speak for them all."""
    runs = [run for run in reversed(near) if first <= run.due_at and run.last_due <= last]
    states = Counter(run.state for run in runs for _ in range(run.count))
    if len(states) < 2:
        return first, ""
    worst = min(runs, key=lambda run: (run.state != "failed", run.state == "succeeded"))
    counts = ", ".join(f"{number} {state}" for state, number in states.most_common())
    return worst.due_at, f"That minute had {states.total()} runs: {counts}. "


def explain_run(context: Context, run: Run) -> Explanation:
    job, now = reads.live_job(context, run.job), context.clock.now()
    found = of_run.explain_run(run, job, now)
    return of_time.with_maintenance(found, maintenance.read(context, run.job.namespace), run.job, job, now)


def _runs_near(context: Context, ref: JobRef, first: int, last: int) -> Sequence[Run]:
    """The runs that are due up to `last`, latest first, as far back as a span that reaches `first` can be."""
    near = page_of(context, Run, Run.due_between(ref, None, last, descending=True), PAGE, None).items
    scheduled = [run for run in near if run.origin != "trigger"]
    # A triggered run is meant only where no scheduled one is.
    return scheduled if any(run.last_due >= first for run in scheduled) else near


def _run_at(context: Context, ref: JobRef, at: int | None) -> Run | None:
    scheduled = reads.run_before(context, ref, at, triggered=False)
    if at is not None and scheduled and scheduled.covers(at):
        return scheduled
    latest = reads.run_before(context, ref, at, triggered=True)
    if at is None:
        return max(filter(None, [scheduled, latest]), key=lambda run: run.last_due, default=None)
    if latest and latest.covers(at):
        return latest
    return next((span for span in reads.runs_reaching(context, ref, at) if span.covers(at)), None)
