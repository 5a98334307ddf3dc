"""Adds to a draft the events that it causes, so that they commit with it or not at all."""

import itertools

from duly.core.decisions.draft import Draft
from duly.core.decisions.notices import deadlines, events, streaks
from duly.core.model.deadline import Deadline
from duly.core.model.job import Job
from duly.core.model.namespace.subscription import Streak, Subscription
from duly.core.model.run import Run
from duly.core.storage.rows import Check, Delete
from duly.engine.store.context import Context
from duly.engine.store.table import PAGE
from duly.engine.store.unreadable import passing_over, readable, safe_to_lose


def record_events(context: Context, draft: Draft, *, contended: bool = False) -> None:
    """`contended` says that the draft has lost several races already."""
    if (job := draft.found_job) is None:
        return
    runs = [run for run in draft.moved.values() if events.ending_of(run) or events.ends_attempt(draft, run)]
    subscriptions = covering(context, job) if runs else []
    streak = None
    for run in runs:
        if run.job_uid == job.uid and streaks.concerns(job, run, subscriptions):
            streak = streak or streak_of(context, job)
        if streak and events.ends_attempt(draft, run):
            streak = streaks.note_attempt(draft, run, streak, subscriptions, contended=contended)
        events.note_ending(draft, run, subscriptions, streak.at if streak else 0)
        if streak and run.state == "failed":
            streak = streaks.note_failed_run(draft, run, streak, subscriptions)
    for write in draft.writes() if job.spec.succeed_within else ():
        if write.key == job.key and not isinstance(write, Check):
            _keep_deadline(context, draft, deleted=isinstance(write, Delete))


def _keep_deadline(context: Context, draft: Draft, *, deleted: bool) -> None:
    deadline = safe_to_lose(context, Deadline(job=draft.job.ref))
    if deleted:
        events.note_deletion(draft, covering(context, draft.job))
        if deadline and deadline.revision:
            draft.delete(deadline.key, deadline.revision)
            draft.release(deadline.timer)
    elif deadline:
        deadlines.follow(draft, deadline)


def streak_of(context: Context, job: Job) -> Streak | None:
    streak = safe_to_lose(context, Streak(job=job.ref))
    if streak and (streak.job_uid != job.uid or has_ended_unseen(context, job, streak)):
        return streaks.afresh(streak, job.uid)
    return streak


def has_ended_unseen(context: Context, job: Job, streak: Streak) -> bool:
    """A success that `streaks.concerns` passed over has left its own run as the only sign."""
    if not streak.failures:
        return False
    watched = streaks.is_watched(job, covering(context, job))
    runs = context.table.each(Run, Run.due_between(job.ref, None, None, descending=True), page_size=5)
    with passing_over(context, job.key):
        for run in itertools.islice(runs, PAGE):
            if run.state in ("succeeded", "retrying", "failed"):
                # If it is watched, a success that overlapped the failure has been counted as coming first.
                at = run.started_at if watched else run.ended_at
                return run.state == "succeeded" and (at or 0) > streak.at
    return False


def covering(context: Context, job: Job) -> list[Subscription]:
    found = context.cache.get(Subscription.all_in(job.namespace), lambda: _readable(context, job.namespace))
    return [each for each in found if each.covers(job)]


def _readable(context: Context, namespace: str) -> list[Subscription]:
    """A damaged subscription must not keep a run's outcome from being stored."""
    return readable(context, Subscription, context.table.each_row(Subscription.all_in(namespace)))
