"""Judges a job's spec against its namespace, before it is stored."""

from typing import Final

from duly.core.decisions import edits
from duly.core.decisions.attempts import check_heartbeat
from duly.core.decisions.draft import Draft
from duly.core.errors import Invalid
from duly.core.model.flow import Flow
from duly.core.model.job import Job, JobRef
from duly.core.model.namespace.calendar import Calendar
from duly.core.model.namespace.named_target import name_in
from duly.core.model.spec import JobSpec
from duly.core.schedule.calendars import ClosedDays
from duly.core.schedule.checks import check_edited, check_form, check_schedule, check_within_history
from duly.core.schedule.definition import Schedule
from duly.core.schedule.preview import schedule_warnings
from duly.engine import named_targets
from duly.engine.store import reads
from duly.engine.store.context import Context
from duly.ports import Targets

MIN_INTERVAL: Final = 5


def check(
    context: Context,
    targets: Targets,
    ref: JobRef,
    spec: JobSpec,
    job: Job | None,
    draft: Draft,
    excluded: ClosedDays,
    *,
    dry_run: bool,
) -> tuple[str, ...]:
    """Refuses what cannot work, and returns warnings. What has not changed is not judged again."""
    old = job.spec if job else None
    if spec == old:
        return ()
    if old is None or (old.timeout, old.heartbeat_timeout) != (spec.timeout, spec.heartbeat_timeout):
        check_heartbeat(spec)
    named_before = old is not None and name_in(old.target) == name_in(spec.target)
    warnings = named_targets.check_job(
        context, targets, ref.namespace, spec, may_be_missing=dry_run or named_before
    )
    if old is None or spec.schedule != old.schedule:
        warnings += _check_schedule(context, ref, spec.schedule, job, draft, excluded)
    return warnings + check_names(context, ref, spec, old, dry_run=dry_run)


def check_names(
    context: Context, ref: JobRef, spec: JobSpec, old: JobSpec | None, *, dry_run: bool
) -> tuple[str, ...]:
    warnings: tuple[str, ...] = ()
    named: list[tuple[str, Flow | Calendar]] = []
    if spec.flow and spec.flow != (old and old.flow):
        named.append(("flow", Flow(namespace=ref.namespace, name=spec.flow)))
    if spec.schedule.exclude and spec.schedule.exclude != (old and old.schedule.exclude):
        named.append(("schedule.exclude", Calendar(namespace=ref.namespace, name=spec.schedule.exclude)))
    context.table.read_ahead(blank.key for _, blank in named)
    for field, blank in named:
        if context.table.row(blank.key) is None:
            error = Invalid(
                f"there is no {type(blank).__name__.lower()} named {blank.name}; create it first", field
            )
            if not dry_run:
                raise error
            warnings += (str(error),)
    return warnings


def _check_schedule(
    context: Context, ref: JobRef, schedule: Schedule, job: Job | None, draft: Draft, excluded: ClosedDays
) -> tuple[str, ...]:
    check_form(schedule)
    now, goes_on, namespace = draft.now, False, reads.namespace(context, ref.namespace)
    if schedule.at != (job and job.spec.schedule.at):
        check_within_history(schedule, now, min(draft.history, int(now) - namespace.history_begins))
    edited = job.timeline.edited(schedule, now, excluded) if job else None
    if job and edited:
        goes_on = edits.leaves_an_occurrence(job, edited, now) or edits.stays_finished(job, edited, now)
    min_interval = namespace.min_interval or MIN_INTERVAL
    check_schedule(schedule, now, min_interval, may_be_over=goes_on, closed=excluded)
    # That counted from now, but an edit carries on with the job's own count and rhythm.
    if edited and not goes_on:
        check_edited(edited, now)
    return schedule_warnings(schedule, now, edited)
