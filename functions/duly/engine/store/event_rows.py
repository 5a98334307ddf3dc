"""Adds to a draft the events that it causes, so that they commit with it or not at all."""

from duly.core.decisions.draft import Draft
from duly.core.decisions.notices import events
from duly.core.model.namespace.subscription import Streak, Subscription
from duly.core.storage.codec import NewerFormat, Unreadable
from duly.engine.store.context import Context
from duly.engine.store.log_lines import report_unreadable


def record_events(context: Context, draft: Draft) -> None:
    runs = [run for run in draft.moved.values() if events.ending_of(run) or events.ends_attempt(draft, run)]
    if not (runs and draft.found_job):
        return
    namespace = draft.job.namespace
    subscriptions = context.cache.get(Subscription.all_in(namespace), lambda: _readable(context, namespace))
    for run in runs:
        streak = Streak(job=run.job)
        if subscriptions and events.ends_attempt(draft, run):
            try:
                streak = events.note_attempt(
                    draft, run, context.table.refresh_or_reset(streak), subscriptions
                )
            except NewerFormat as error:
                report_unreadable(context.telemetry, error, streak.key)
        events.note_ending(draft, run, subscriptions, streak.at)


def _readable(context: Context, namespace: str) -> list[Subscription]:
    """A damaged subscription must not keep a run's outcome from being stored."""
    found = []
    for row in context.table.each_row(Subscription.all_in(namespace)):
        try:
            found.append(Subscription.from_row(row))
        except (Unreadable, NewerFormat) as error:
            report_unreadable(context.telemetry, error, row.key)
    return found
