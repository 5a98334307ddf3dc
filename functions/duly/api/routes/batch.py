"""Many changes to jobs in one request. Each stands or falls alone."""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Self, cast

from pydantic import BeforeValidator, Field, SkipValidation, model_validator
from typing_extensions import TypedDict

from duly.api import views
from duly.api.inputs import limits
from duly.api.inputs.completion import spec_to_store
from duly.api.inputs.fields import (
    FLAG,
    ID,
    ID_PATTERN,
    STRING,
    Shape,
    an_object,
    inside,
    listing,
    mapping,
    number,
    text,
)
from duly.api.inputs.jobspec import JobDocument, read_job
from duly.api.inputs.patching import patching
from duly.api.paging import bytes_in_reply
from duly.api.problems import problem_for
from duly.api.routing import (
    CALL,
    NAMESPACE,
    Namespace,
    OptionalHeader,
    Reply,
    Routes,
    read_idempotency_key,
    reply,
)
from duly.api.warnings import warnings_about
from duly.core.decisions.conditions import Conditions
from duly.core.decisions.edits import Deletion
from duly.core.errors import Invalid
from duly.core.model.job import JobRef
from duly.core.schedule.times import quoted
from duly.engine.operations.jobs import Jobs, pausing
from duly.engine.operations.revision import Saved
from duly.engine.store import reads
from duly.engine.store.unreadable import if_possible
from duly.formats import exact_json
from duly.wire.replies import BatchDetails, BatchItem, DeletionReply

routes = Routes("Jobs")


class Batch(Shape):
    put: Annotated[dict[str, SkipValidation[JobDocument]], BeforeValidator(an_object)] = Field({})
    patch: Annotated[dict[str, SkipValidation[dict[str, Any]]], BeforeValidator(an_object)] = Field({})
    delete: Annotated[list[str], listing(STRING, limits.BATCH_ITEMS)] = Field([])
    pause: Annotated[list[str], listing(STRING, limits.BATCH_ITEMS)] = Field([])
    resume: Annotated[list[str], listing(STRING, limits.BATCH_ITEMS)] = Field([])
    note: Annotated[str | None, text(limits.NOTE, lines=True)] = None
    if_version: Annotated[
        dict[str, int], mapping(STRING, number(1, 10**15, whole=True), limits.BATCH_ITEMS)
    ] = Field({})
    if_absent: Annotated[bool, FLAG] = False
    restart: Annotated[bool, FLAG] = False
    declared: Annotated[bool, FLAG] = False
    dry_run: Annotated[bool, FLAG] = False
    details: Annotated[bool, FLAG] = False

    @model_validator(mode="after")
    def _few_and_distinct(self) -> Self:
        guarded = [*self.put, *self.patch, *self.delete]
        ids = [*guarded, *self.pause, *self.resume]
        if (count := len(ids)) > limits.BATCH_ITEMS:
            raise Invalid(
                f"the batch has {count:,} items, and the limit is {limits.BATCH_ITEMS}; split it",
                "put" if self.put else "patch",
            )
        # Items run at the same time, so two for one job would have no order.
        for id, times in Counter(ids).items():
            if times > 1:
                raise Invalid(
                    f"{quoted(id)} is in the batch more than once; name each job once",
                    next(
                        name for name in ("resume", "pause", "delete", "patch") if id in getattr(self, name)
                    ),
                )
        # A misspelt id would leave the write that it was meant for unguarded.
        for id in self.if_version:
            if id not in guarded:
                raise Invalid(f"{quoted(id)} is not put, patched or deleted; check the id", "if_version")
        return self


class BatchResult(TypedDict):
    items: list[BatchItem]


@routes.add("POST", f"{NAMESPACE}/batch", BatchResult, role="manage")
def batch(namespace: Namespace, body: Batch, idempotency_key: OptionalHeader = None) -> Reply:
    """Put, patch, pause, resume and delete up to 100 jobs"""
    call, key = CALL.get(), read_idempotency_key(idempotency_key)

    context = reads.for_one_request(call.context)
    jobs, viewer = Jobs(context, call.targets), views.Viewer(context)
    outcomes: dict[str, Saved | Deletion] = {}

    def report(saved: Saved, item: BatchItem) -> None:
        outcomes[item["id"]] = saved
        item["status"], item["changed"] = 201 if saved.created else 200, saved.changed
        item["fields"], item["warnings"] = list(saved.fields), warnings_about(saved)

    def put(document: Any, ref: JobRef, item: BatchItem) -> None:
        wanted = read_job(inside("job", an_object, document))
        # A file may have been made from replies long ago, and is meant to win.
        as_read = {} if body.declared else wanted.as_read
        saved = jobs.put(
            ref,
            spec_to_store(context, ref, wanted),
            by=call.by,
            paused=wanted.paused,
            conditions=Conditions(body.if_version.get(ref.id), absent=body.if_absent, as_read=as_read),
            restart=body.restart,
            declared=body.declared,
            key=key,
            dry_run=body.dry_run,
        )
        report(saved, item)

    def patch(changes: Any, ref: JobRef, item: BatchItem) -> None:
        revise = patching(context, ref, inside("patch", an_object, changes), body.if_version.get(ref.id))
        report(jobs.revise(ref, revise, by=call.by, dry_run=body.dry_run), item)

    def delete(ref: JobRef, item: BatchItem) -> None:
        version = body.if_version.get(ref.id)
        outcomes[ref.id] = jobs.delete(
            ref, by=call.by, if_version=version, pruned=body.declared, dry_run=body.dry_run
        )
        item["changed"] = True

    def set_paused(paused: bool, ref: JobRef, item: BatchItem) -> None:
        report(jobs.revise(ref, pausing(ref, paused), by=call.by, note=body.note, dry_run=body.dry_run), item)

    def details(outcome: Saved | Deletion) -> dict[str, object]:
        if isinstance(outcome, Saved):
            return {"before": outcome.before and viewer.job(outcome.before), "after": viewer.job(outcome.job)}
        run = viewer.run(outcome.run) if outcome.run else None
        return {"deletion": DeletionReply(prevented=outcome.prevented, run=run, purged=None)}

    def work(entry: tuple[str, Callable[[JobRef, BatchItem], None]]) -> BatchItem:
        id, act = entry
        item = BatchItem(id=id[:256], status=200, changed=False, fields=[], warnings=[], error=None)
        try:
            act(JobRef(namespace, inside("id", ID.read, id)), item)
        except Exception as error:  # Whatever it is, the caller must still learn what became of the others.
            problem = item["error"] = problem_for(error, call.context.telemetry)
            item["status"] = problem["status"]
        return item

    entries: list[tuple[str, Callable[[JobRef, BatchItem], None]]]
    entries = [(id, partial(put, document)) for id, document in body.put.items()]
    entries += [(id, partial(patch, changes)) for id, changes in body.patch.items()]
    entries += [(id, delete) for id in body.delete]
    entries += [(id, partial(set_paused, id in body.pause)) for id in (*body.pause, *body.resume)]
    refs = [JobRef(namespace, id) for id, _ in entries if re.fullmatch(ID_PATTERN, id)]
    jobs.read_ahead(refs, dry_run=body.dry_run, declared=body.declared)
    items, room = context.parallel.map(work, entries), limits.PAGE_BYTES
    for item in items:
        if body.details and item["changed"] and room > 0:
            with if_possible(context):
                shown = exact_json.compact(details(outcomes[item["id"]]))
                if (room := room - bytes_in_reply(shown)) > 0:
                    item["details"] = cast(BatchDetails, exact_json.Verbatim(shown))
    return reply(BatchResult(items=items))
