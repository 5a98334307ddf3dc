"""Erasing jobs with all of their history."""

from typing import Annotated

from duly.api.inputs.fields import FLAG, PREFIX_PATTERN, STRING, Shape, matching
from duly.api.paging import cursor_at, position_of
from duly.api.routing import CALL, NAMESPACE, Namespace, Reply, Routes, reply
from duly.core.errors import Invalid
from duly.engine.operations.history.purges import Purge
from duly.wire.replies import Purged

routes = Routes("Changes")


class PurgeSelection(Shape):
    prefix: Annotated[str | None, matching(PREFIX_PATTERN)] = None
    tag: Annotated[str | None, STRING] = None
    dry_run: Annotated[bool, FLAG] = False
    cursor: Annotated[str | None, STRING] = None


@routes.add("POST", f"{NAMESPACE}/purge", Purged, role="manage")
def purge_jobs(namespace: Namespace, body: PurgeSelection) -> Reply:
    """Erase jobs and their history for good, as many as time allows"""
    if body.tag == "":
        raise Invalid("is empty; give KEY or KEY=VALUE, or leave it out", "tag")
    if body.prefix == "" or not (body.prefix or body.tag):
        raise Invalid("would match every job; give a prefix that is not empty, a tag, or both", "prefix")
    call, scope = CALL.get(), f"purge/{namespace}/{body.prefix}/{body.tag!a}/{body.dry_run}"
    entry, _, after = (position_of(scope, body.cursor) or "").rpartition("#")
    purge = Purge(call.context, namespace, call.by, entry)
    page = purge.matching(body.prefix or "", body.tag, after=after, dry_run=body.dry_run)
    position = None if page.next is None else f"{purge.entry}#{page.next}"
    return reply(Purged(job_ids=list(page.items), next_cursor=cursor_at(scope, position)))
