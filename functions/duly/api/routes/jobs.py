"""Creating, reading, editing, pausing and deleting jobs."""

import hashlib
import re
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, get_args

from aws_lambda_powertools.event_handler.openapi.params import Body, Query

from duly.api import views
from duly.api.inputs import limits
from duly.api.inputs.completion import spec_to_store
from duly.api.inputs.fields import PREFIX_PATTERN, STRING, Shape, choice, matching, text
from duly.api.inputs.jobspec import JobDocument
from duly.api.inputs.patching import patching
from duly.api.paging import Paging, page_of, paged
from duly.api.routing import (
    CALL,
    JOB,
    NAMESPACE,
    SWITCH,
    Id,
    Namespace,
    OptionalHeader,
    Reply,
    Routes,
    read_idempotency_key,
    reply,
)
from duly.api.warnings import warnings_about
from duly.core.decisions import edits
from duly.core.decisions.conditions import Conditions
from duly.core.errors import Invalid, NotFound
from duly.core.model.job import Job, JobRef
from duly.core.model.spec import has_tag
from duly.core.schedule.times import quoted
from duly.engine.operations.history.purges import Purge, deleted_jobs
from duly.engine.operations.namespace import usage
from duly.engine.operations.revision import Saved
from duly.engine.store.context import Context
from duly.wire import jobs as wire
from duly.wire.replies import DeletionReply

routes = Routes("Jobs")


class JobFilter(Paging):
    prefix: Annotated[str, matching(PREFIX_PATTERN)] = ""
    state: Annotated[str | None, choice(*get_args(wire.JobState))] = None
    tag: Annotated[str | None, STRING] = None
    owner: Annotated[str | None, STRING] = None
    managed_by: Annotated[str | None, STRING] = None
    destination: Annotated[str | None, STRING] = None
    flow: Annotated[str | None, STRING] = None
    calendar: Annotated[str | None, STRING] = None
    target: Annotated[str | None, STRING] = None

    def keeps(self, job: Job) -> bool:
        return (
            self.state in (None, "deleted", job.state)
            and self.owner in (None, job.spec.owner)
            and self.managed_by in (None, job.spec.managed_by)
            and (self.tag is None or has_tag(job.spec.tags, self.tag))
            and all(getattr(self, noun) in (None, name) for noun, name in usage.names_used(job.spec).items())
        )

    def keeps_in(self, context: Context, job: Job) -> bool:
        """With the filter that has to look up a named target."""
        return self.keeps(job) and (
            self.destination is None or usage.delivers_to(context, job, self.destination)
        )


class Purging(Shape):
    purge: Annotated[bool, SWITCH] = False


class Putting(Shape):
    restart: Annotated[bool, SWITCH] = False
    declared: Annotated[bool, SWITCH] = False


class Note(Shape):
    note: Annotated[str | None, text(limits.NOTE, lines=True)] = None


@routes.add("PUT", JOB, wire.Job, 201, role="manage")
def put_job(
    namespace: Namespace,
    id: Id,
    body: JobDocument,
    query: Annotated[Putting, Query()],
    if_match: OptionalHeader = None,
    if_none_match: OptionalHeader = None,
    idempotency_key: OptionalHeader = None,
) -> Reply:
    """Create or replace a job"""
    if if_none_match not in (None, "*"):
        raise Invalid(f"{quoted(if_none_match)} cannot be used; send * to create only", "If-None-Match")
    call, ref = CALL.get(), JobRef(namespace, id)
    saved = call.jobs.put(
        ref,
        spec_to_store(call.context, ref, body),
        by=call.by,
        paused=body.paused,
        conditions=Conditions(read_version(if_match), bool(if_none_match), if_match == "*", body.as_read),
        restart=query.restart,
        declared=query.declared,
        key=read_idempotency_key(idempotency_key),
    )
    return saved_reply(saved)


@routes.add("POST", f"{NAMESPACE}/jobs", wire.Job, 201, role="manage")
def create_job(namespace: Namespace, body: JobDocument, idempotency_key: OptionalHeader = None) -> Reply:
    """Create a job with a generated id"""
    call = CALL.get()
    key = read_idempotency_key(idempotency_key) or call.context.ids.new()
    ref = JobRef(namespace, hashlib.sha256(f"{namespace}/{key}".encode()).hexdigest()[:32])
    spec = spec_to_store(call.context, ref, body)
    saved = call.jobs.revise(ref, lambda job: (job.spec, None) if job else (spec, body.paused), by=call.by)
    if saved.job.spec != spec:
        left = "This Idempotency-Key has already made a job, which differs and was left as it is."
        saved = replace(saved, warnings=(*saved.warnings, left))
    return saved_reply(saved)


@routes.add("GET", JOB, wire.Job, role="read")
def get_job(namespace: Namespace, id: Id) -> Reply:
    """Read a job"""
    return _job(CALL.get().jobs.get(JobRef(namespace, id)))


@routes.add("PATCH", JOB, wire.Job, role="manage")
def patch_job(
    namespace: Namespace,
    id: Id,
    body: Annotated[dict[str, Any], Body(description="A JSON merge patch of the job.")],
    if_match: OptionalHeader = None,
) -> Reply:
    """Edit some of a job's fields"""
    call, ref = CALL.get(), JobRef(namespace, id)
    return saved_reply(
        call.jobs.revise(ref, patching(call.context, ref, body, read_version(if_match)), by=call.by)
    )


@routes.add("DELETE", JOB, DeletionReply, role="manage")
def delete_job(
    namespace: Namespace, id: Id, query: Annotated[Purging, Query()], if_match: OptionalHeader = None
) -> Reply:
    """Delete a job, and say whether that came before its firing"""
    call, ref, version = CALL.get(), JobRef(namespace, id), read_version(if_match)
    try:
        deletion = call.jobs.delete(ref, by=call.by, if_version=version)
    except NotFound:
        if not query.purge:
            raise
        # A job that is already deleted has a history to purge. For a misspelt id, this raises.
        call.runs.history(ref, limit=1)
        deletion = edits.Deletion(prevented=False, run=None)
    run = views.Viewer(call.context).run(deletion.run) if deletion.run else None
    purged = Purge(call.context, namespace, call.by).deleted_job(id) if query.purge else None
    return reply(DeletionReply(prevented=deletion.prevented, run=run, purged=purged))


@routes.add("GET", f"{NAMESPACE}/jobs", page_of(wire.Job), role="read")
def list_jobs(namespace: Namespace, query: Annotated[JobFilter, Query()]) -> Reply:
    """List jobs, by id"""
    call, deleted = CALL.get(), query.state == "deleted"
    listing = partial(deleted_jobs, call.context) if deleted else call.jobs.list
    fetch = partial(listing, namespace, prefix=query.prefix, keep=partial(query.keeps_in, call.context))
    viewer = views.Viewer(call.context)
    gone = {"state": "deleted", "next_due_at": None, "next_fire_at": None, "next_excluded": False}

    def show(job: Job) -> object:
        return {**viewer.job(job), **(gone if deleted else {})}

    return reply(paged(f"jobs/{namespace}", query, fetch, show, lambda job: job.id))


@routes.add("POST", f"{JOB}/pause", wire.Job, role="manage")
def pause_job(namespace: Namespace, id: Id, body: Note) -> Reply:
    """Pause a job"""
    call = CALL.get()
    return _job(call.jobs.set_paused(JobRef(namespace, id), True, by=call.by, note=body.note))


@routes.add("POST", f"{JOB}/resume", wire.Job, role="manage")
def resume_job(namespace: Namespace, id: Id, body: Note) -> Reply:
    """Resume a job"""
    call = CALL.get()
    return _job(call.jobs.set_paused(JobRef(namespace, id), False, by=call.by, note=body.note))


def read_version(if_match: str | None) -> int | None:
    if if_match is None or if_match == "*":
        return None
    # A proxy that compresses a reply marks its ETag as weak.
    if not (match := re.fullmatch(r'(?:W/)?("?)([0-9]{1,15})\1', if_match)):
        raise Invalid(f'{quoted(if_match)} is not a version; send the job\'s ETag, such as "3"', "If-Match")
    return int(match[2])


def _job(job: Job) -> Reply:
    return reply(views.Viewer(CALL.get().context).job(job), headers={"ETag": f'"{job.version}"'})


def saved_reply(saved: Saved) -> Reply:
    job, headers = saved.job, {"ETag": f'"{saved.job.version}"'}
    if saved.created:
        headers["Location"] = f"/v1/namespaces/{job.namespace}/jobs/{job.id}"
    shown = {**views.Viewer(CALL.get().context).job(job), "warnings": warnings_about(saved)}
    return reply(shown, 201 if saved.created else 200, headers)
