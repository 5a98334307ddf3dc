"""Which events a run's change of state gives rise to. They join the draft that makes the change."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Final

from duly.core.decisions.draft import Draft
from duly.core.decisions.room import destination_of
from duly.core.model.choices import EventKind
from duly.core.model.job import JobRef
from duly.core.model.namespace.named_target import name_in
from duly.core.model.namespace.subscription import Ending, Event, Report, Streak, Subscription
from duly.core.model.run import Run
from duly.core.schedule.times import DAY
from duly.core.storage.rows import Key

FAILING_AFTER: Final = 3


def ending_of(run: Run) -> EventKind | None:
    if run.state == "failed":
        return "failed"
    return "missed" if run.reason == "missed" else "skipped" if run.reason == "overlap" else None


def is_for_topic(run: Run) -> bool:
    return ending_of(run) in ("failed", "missed")


def ends_attempt(draft: Draft, run: Run) -> bool:
    """A cancelled attempt says nothing about the job's health, and nor does one of an earlier job."""
    if draft.found_job is None or draft.job.uid != run.job_uid:
        return False
    return run.state in ("succeeded", "retrying", "failed") and run.attempts[-1].ended_at == draft.now


def note_ending(draft: Draft, run: Run, subscriptions: Sequence[Subscription], not_before: float) -> None:
    if kind := ending_of(run):
        names = _asking_for(kind, [each for each in subscriptions if each.covers(draft.job)])
        if names or is_for_topic(run):
            _raise(draft, run.job, _report_on(draft, kind, run, max(draft.now, not_before)), names)


def tell_topic(draft: Draft, run: Run, count: int) -> None:
    _raise(
        draft,
        run.job,
        replace(_report_on(draft, ending_of(run) or "failed", run, draft.now), count=count),
        (),
    )


def note_attempt(draft: Draft, run: Run, streak: Streak, subscriptions: Sequence[Subscription]) -> Streak:
    """Writes nothing for a healthy job's success, nor for a failure of one that is known to be failing."""
    job, at = draft.job, round(max(draft.now, streak.at + 0.001), 3)
    # While the namespace had no subscription, no success will have ended the streak.
    if streak.job_uid != job.uid or streak.at < min(each.created_at for each in subscriptions):
        streak = replace(streak, job_uid=job.uid, failures=0, told=())
    watching = [each for each in subscriptions if {"failing", "recovered"} & {*each.on} and each.covers(job)]
    keep = max(draft.history, DAY)

    if run.state == "succeeded":
        if not streak.failures:
            return streak
        told = [each for each in watching if each.name in streak.told]
        event = _add(draft, "recovered", run, told, at, streak.last_event)
        streak = replace(streak, failures=0, told=())
    else:
        failures = min(streak.failures + 1, FAILING_AFTER)
        untold = [each for each in watching if failures == FAILING_AFTER and each.name not in streak.told]
        lasts = (streak.expires_at or 0) > draft.now + keep
        if not watching or (failures == streak.failures and not untold and lasts):
            return streak
        event = _add(draft, "failing", run, untold, at, streak.last_event)
        streak = replace(streak, failures=failures, told=(*streak.told, *(each.name for each in untold)))
    expires_at = math.ceil(draft.now + 2 * keep)
    return draft.put(replace(streak, at=at, last_event=event or streak.last_event, expires_at=expires_at))


def _add(
    draft: Draft,
    kind: EventKind,
    run: Run,
    subscriptions: Sequence[Subscription],
    at: float,
    after: Key | None = None,
) -> Key | None:
    names = _asking_for(kind, subscriptions)
    return _raise(draft, run.job, _report_on(draft, kind, run, at), names, after) if names else None


def _asking_for(kind: EventKind, subscriptions: Sequence[Subscription]) -> tuple[str, ...]:
    return tuple(each.name for each in subscriptions if kind in each.on)


def _raise(
    draft: Draft, job: JobRef, report: Report, names: tuple[str, ...], after: Key | None = None
) -> Key:
    event = Event(namespace=job.namespace, report=report, subscriptions=names, after=after)
    return draft.arm_row(event, draft.now).key


def _report_on(draft: Draft, kind: EventKind, run: Run, at: float) -> Report:
    # Few executors get here, so a cold start does not pay for it.
    from duly.core.decisions.why import command_line, explain_run

    job = draft.found_job
    explanation = explain_run(run, job, draft.now)
    summary, next_step = explanation.summary, explanation.next_step
    if kind == "failing":
        summary = f"{FAILING_AFTER} attempts in a row have failed. {summary}"
        next_step = command_line(run.job.namespace, "why", run.job.id)
    ending = Ending(due_at=run.due_at, state=run.state, reason=run.reason, count=run.count)
    return Report(
        id=f"{draft.revision}{len(draft.timers()):02}",
        event=kind,
        at=round(at, 3),
        job_id=run.job.id,
        run_id=run.id,
        owner=job.spec.owner if job else None,
        destination=(name_in(job.spec.target) or destination_of(job.spec)) if job else "",
        recurring=bool(job and job.spec.schedule.recurring),
        summary=summary,
        next_step=next_step,
        count=run.count,
        ending=ending if kind in ("failed", "missed") else None,
    )
