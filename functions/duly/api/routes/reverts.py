"""Undoing changes. With `dry_run`, a revert's reply is its plan."""

from functools import partial
from typing import Annotated, Any, Final

from duly.api.inputs import limits
from duly.api.inputs.fields import FLAG, STRING, TIME, Rule, Shape, inside, listing, matching, number
from duly.api.paging import page_of, paged
from duly.api.routes.changes import old_and_new
from duly.api.routes.jobs import JobFilter, read_version, saved_reply
from duly.api.routing import CALL, JOB, NAMESPACE, Id, Namespace, OptionalHeader, Reply, Routes, reply
from duly.api.views import show
from duly.core.model.job import Job, JobRef
from duly.core.schedule.times import parse_instant
from duly.engine.operations.history.reverts import Mistakes, Reversion, Reverts
from duly.wire import jobs, replies

routes = Routes("Changes")

_TAGS: Final = listing(STRING, limits.TAGS)
_SOME_TAGS: Final = Rule(
    lambda tags: _TAGS.read([tags] if isinstance(tags, str) else tags), anyOf=[STRING.schema, _TAGS.schema]
)


class JobRevert(Shape):
    to: Annotated[int | None, number(1, 10**15, whole=True)] = None
    dry_run: Annotated[bool, FLAG] = False


class Revert(JobFilter):
    since: Annotated[object, TIME]
    until: Annotated[object, TIME] = None
    by: Annotated[str | None, STRING] = None
    only: Annotated[str | None, matching(r"^(job|flow|calendar|target|subscription)/.+$")] = None
    tag: Annotated[Any, _SOME_TAGS] = None
    limit: Annotated[int, number(1, limits.BATCH_ITEMS, whole=True)] = limits.BATCH_ITEMS
    dry_run: Annotated[bool, FLAG] = False


@routes.add("POST", f"{JOB}/undelete", jobs.Job, 201, role="manage")
def undelete_job(namespace: Namespace, id: Id) -> Reply:
    """Bring back a deleted job as it was"""
    return saved_reply(CALL.get().jobs.undelete(JobRef(namespace, id), by=CALL.get().by))


@routes.add("POST", f"{JOB}/revert", replies.Reversion, role="manage")
def revert_job(namespace: Namespace, id: Id, body: JobRevert, if_match: OptionalHeader = None) -> Reply:
    """Put back an earlier version of a job"""
    done = _reverts(body.dry_run).to_version(JobRef(namespace, id), body.to, read_version(if_match))
    return reply(_shown(done, with_values=True))


@routes.add("POST", f"{NAMESPACE}/revert", page_of(replies.Reversion), role="manage")
def revert_changes(namespace: Namespace, body: Revert) -> Reply:
    """Undo a page of the changes to jobs and named things since a time"""
    context = CALL.get().context

    def keeps(job: Job) -> bool:
        return all(body.model_copy(update={"tag": tag}).keeps_in(context, job) for tag in body.tag or [None])

    kind, _, name = (body.only or "").partition("/")
    filters = JobFilter.model_fields.keys() - {"limit", "cursor"}
    mistakes = Mistakes(
        since=inside("since", parse_instant, body.since),
        until=None if body.until is None else inside("until", parse_instant, body.until),
        by=body.by,
        only=(kind, name) if body.only else None,
        prefix=name if kind == "job" else body.prefix,
        only_deleted=body.state == "deleted",
        keeps_job=keeps if any(getattr(body, each) for each in filters) else None,
    )
    fetch = partial(_reverts(body.dry_run).page, namespace, mistakes)
    # Only a plan has values, which can fill a reply. What has been done must all be reported.
    shown = partial(_shown, with_values=body.dry_run)
    return reply(paged(f"revert/{namespace}", body, fetch, shown, lambda each: each.position))


def _reverts(dry_run: bool) -> Reverts:
    call = CALL.get()
    return Reverts(call.context, call.targets, call.by, dry_run)


def _shown(reversion: Reversion, *, with_values: bool) -> replies.Reversion:
    change = reversion.change
    old, new = old_and_new(change) if with_values else (None, None)
    own = {"kind": change.kind, "name": change.subject.id, "changed_at": change.at, "fields": change.fields}
    found = change.before and change.before.job
    versions = {"version": found and found.version, "to": change.version or None}
    return show(replies.Reversion, reversion, old=old, new=new, **own, **versions)
