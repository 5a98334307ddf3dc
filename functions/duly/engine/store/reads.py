"""Reads that several parts of the engine need."""

import itertools
from collections.abc import Iterable
from copy import copy
from typing import TypeVar

from duly.core.decisions.draft import Draft
from duly.core.errors import NotFound
from duly.core.model.job import Job, JobRef, StoredPayload
from duly.core.model.namespace.calendar import Calendar
from duly.core.model.namespace.maintenance import Maintenance, Retirement
from duly.core.model.namespace.settings import Namespace
from duly.core.model.run import Run
from duly.core.model.spec import JobSpec
from duly.core.schedule.calendars import ALL_OPEN, ClosedDays
from duly.core.schedule.definition import Schedule
from duly.core.storage.frozen import replace
from duly.core.storage.record import Record
from duly.core.storage.rows import ABSENT, Key
from duly.engine.store.context import Context
from duly.engine.store.stranded import alert_if_stranded
from duly.engine.store.table import PAGE
from duly.engine.store.unreadable import passing_over
from duly.ports import Conflict

R = TypeVar("R", bound=Record)


def cached(context: Context, blank: R) -> R:
    return context.cache.get(blank.key, lambda: context.table.refresh(blank))


def cache_together(context: Context, blanks: Iterable[Record]) -> None:
    """One call for all. A row that cannot be read is left out, for `cached` to raise."""
    by_key = {blank.key: blank for blank in blanks}

    def load(keys: list[Key]) -> dict[Key, Record]:
        rows, records = context.table.rows(keys), {}
        for key in keys:
            with passing_over(context):
                records[key] = by_key[key].from_row(rows[key]) if key in rows else by_key[key]
        return records

    context.cache.fill(by_key, load)


def for_one_request(context: Context) -> Context:
    """With its own `Table.view`."""
    view = copy(context)
    view.table = context.table.view()
    return view


def named(context: Context, blank: R) -> R:
    """Afresh, but only once in a request whose jobs may all name it."""
    context.table.read_ahead([blank.key])
    return context.table.refresh(blank)


def namespace(context: Context, name: str) -> Namespace:
    return context.cache.get(Namespace.key_of(name), lambda: context.table.refresh(Namespace(name=name)))


def maintenance(context: Context, name: str) -> Maintenance:
    return cached(context, Retirement()).over(namespace(context, name).maintenance)


def live_job(context: Context, ref: JobRef) -> Job | None:
    job = context.table.get(Job, ref.key)
    alert_if_stranded(context, job.timer if job and job.state == "active" else None)
    return job if job and not job.expired(context.clock.now()) else None


def require_job(context: Context, ref: JobRef) -> Job:
    if job := live_job(context, ref):
        return job
    raise no_such_job(ref)


def no_such_job(ref: JobRef) -> NotFound:
    return NotFound(
        f"There is no job {ref.id} in the namespace {ref.namespace}. Check the id, or list the jobs."
    )


def whole_spec(context: Context, job: Job) -> JobSpec:
    """The job's spec with its payload. Raises `Conflict` if an edit has replaced the payload meanwhile."""
    if job.payload_id is None:
        return job.spec
    key = StoredPayload.key_of(job.ref, job.payload_id)
    if (stored := context.table.get(StoredPayload, key)) is None:
        raise Conflict({key: ABSENT})
    return replace(job.spec, payload=stored.payload)


def closed_days(context: Context, namespace: str, schedule: Schedule) -> ClosedDays:
    name = schedule.exclude
    return named(context, Calendar(namespace=namespace, name=name)).closed if name else ALL_OPEN


def listed_runs(context: Context, job: Job, limit: int | None = None) -> list[Run | None]:
    keys = [Run.key_of(job.ref, id) for id in job.unfinished[:limit]]
    return context.parallel.map(lambda key: context.table.get(Run, key), keys)


def unfinished_runs(context: Context, draft: Draft) -> list[Run]:
    """The runs that the job's overlap policy has to reckon with."""
    job = draft.job
    if job.spec.overlap == "allow":
        return []
    runs = listed_runs(context, job)
    for id, run in zip(job.unfinished, runs, strict=True):
        if run is None:
            # Expired, or the half of a transaction that this read could not see yet.
            draft.check(Run.key_of(job.ref, id), None)
    return [run for run in runs if run and run.unfinished]


def runs_reaching(context: Context, ref: JobRef, due: int) -> list[Run]:
    """Spans that begin before `due` and end at or after it, the latest first.

    The nearest run is not enough: after a forced backfill, a span and an earlier schedule's runs interleave.
    """
    earlier = context.table.each(Run, Run.due_between(ref, None, due - 1, descending=True))
    scheduled = (run for run in earlier if run.origin != "trigger")
    return [run for run in itertools.islice(scheduled, PAGE) if run.last_due >= due]


def run_before(context: Context, ref: JobRef, due: int | None, *, triggered: bool) -> Run | None:
    """The run with the latest due time up to `due`, looking past triggered ones unless they are wanted."""
    runs = context.table.each(Run, Run.due_between(ref, None, due, descending=True), page_size=10)
    return next((run for run in runs if triggered or run.origin != "trigger"), None)
