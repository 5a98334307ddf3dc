"""Who did what."""

from functools import partial
from typing import Annotated, Any, Final, cast

from aws_lambda_powertools.event_handler.openapi.params import Query
from typing_extensions import TypedDict

from duly.api.inputs.fields import PREFIX_PATTERN, STRING, inside, matching
from duly.api.inputs.jobspec import document_of
from duly.api.paging import Fetch, Paging, page_of, paged
from duly.api.routing import CALL, JOB, NAMESPACE, QUERY_TIME, Id, Namespace, Reply, Routes, reply
from duly.api.views import show
from duly.core.errors import Invalid
from duly.core.model import credentials
from duly.core.model.job import JobRef
from duly.core.model.namespace.change import Change, Snapshot
from duly.core.schedule.times import format_time, parse_instant
from duly.engine.operations.history import changes
from duly.formats.exact_json import Verbatim
from duly.wire import replies
from duly.wire.fields import fields_of
from duly.wire.named import NAMED_KINDS

routes = Routes("Changes")

_FOR_READERS: Final = ("job", "flow", "calendar", "target", "maintenance", "namespace")
"""Of any other kind, a reader learns only who changed one, and when."""


class ChangePage(TypedDict):
    items: list[replies.Change]
    next_cursor: str | None
    warnings: list[str]


class ChangeFilter(Paging):
    since: Annotated[str | None, QUERY_TIME] = None
    until: Annotated[str | None, QUERY_TIME] = None
    by: Annotated[str | None, STRING] = None
    prefix: Annotated[str, matching(PREFIX_PATTERN)] = ""


@routes.add("GET", f"{JOB}/changes", page_of(replies.Change), role="read")
def list_changes(namespace: Namespace, id: Id, query: Annotated[Paging, Query()]) -> Reply:
    """List who changed a job and when, newest first"""
    fetch = partial(changes.of_job, CALL.get().context, JobRef(namespace, id))
    return reply(_page(f"changes/{namespace}/{id}", query, fetch))


@routes.add("GET", f"{NAMESPACE}/changes", ChangePage, role="read")
def list_all_changes(namespace: Namespace, query: Annotated[ChangeFilter, Query()]) -> Reply:
    """List a namespace's changes, newest first"""
    return _in_namespace(namespace, query, in_full=False)


@routes.add("GET", "/v1/admin/namespaces/<namespace>/changes", ChangePage, role="admin")
def list_changes_in_full(namespace: Namespace, query: Annotated[ChangeFilter, Query()]) -> Reply:
    """List a namespace's changes, with the names and values of subscriptions, quotas and API keys"""
    return _in_namespace(namespace, query, in_full=True)


def _in_namespace(namespace: str, query: ChangeFilter, *, in_full: bool) -> Reply:
    since, until = (
        None if time is None else inside(name, parse_instant, time)
        for name, time in (("since", query.since), ("until", query.until))
    )
    if since is not None and until is not None and until < since:
        raise Invalid(f"{format_time(until)} is before since, {format_time(since)}; swap them", "until")
    creations, is_whole = changes.one_offs(CALL.get().context, namespace, query.prefix)
    fetch = partial(
        changes.in_namespace,
        CALL.get().context,
        namespace,
        since=since,
        until=until,
        prefix=query.prefix,
        keep=lambda change: query.by in (None, change.by),
        creations=creations,
    )
    warning = (
        f"Some one-offs may be missing, as there are over {changes.MOST_JOBS_SEARCHED:,} jobs "
        "to search. Give a prefix that fewer have, or read the archive."
    )
    page = _page(f"changes/{namespace}", query, fetch, in_full=in_full)
    return reply(page | {"warnings": [] if is_whole or query.cursor else [warning]})


def _page(scope: str, paging: Paging, fetch: Fetch[Change], *, in_full: bool = False) -> dict[str, object]:
    def shown(change: Change) -> replies.Change:
        own: dict[str, Any] = {"name": None, "fields": (), "old": None, "new": None}
        if in_full or change.kind in _FOR_READERS:
            old, new = old_and_new(changes.with_payloads(CALL.get().context, change))
            own = {"name": change.subject.id or None, "old": old, "new": new}
        return show(replies.Change, change, version=change.version or None, **own)

    return paged(scope, paging, fetch, shown, lambda change: change.position)


def old_and_new(change: Change) -> list[dict[str, Any] | None]:
    """The changed fields, or all of them for what was created or deleted."""
    if change.action in ("paused", "resumed"):
        return [{"paused": change.action == "resumed"}, {"paused": change.action == "paused"}]
    old, new = (_document(change.kind, each) if each else None for each in (change.before, change.after))
    if new and change.action in ("created", "restored", "undeleted"):
        new.pop("payload", None)
    renewed = credentials.changed(old["target"], new["target"]) if old and new and "target" in new else ()
    old_key = (old or {}).get("routing_key")
    for document, marked in ((old, ()), (new, renewed)):
        if document and "routing_key" in document:
            document["routing_key"] = credentials.hidden_key(document["routing_key"], old_key)
        if document and "target" in document:
            document["target"] = credentials.hidden(document["target"], marked)
    if old and new:
        return [{name: document.get(name) for name in change.fields} for document in (old, new)]
    return [old, new]


def _document(kind: str, snapshot: Snapshot) -> dict[str, Any]:
    if job := snapshot.job:
        return document_of(job.spec) | {"paused": job.paused}
    if snapshot.target:
        return {"target": snapshot.target.target}
    if named := snapshot.named:
        spec = next(each.spec for each in NAMED_KINDS if each.noun == kind)
        document = {name: getattr(named, name) for name in fields_of(cast(Any, spec))}
        return document | ({"parameters": Verbatim(text)} if (text := document.get("parameters")) else {})
    return dict(snapshot.values or {})
