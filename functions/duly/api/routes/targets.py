"""Targets that are stored under a name. The document is the target itself."""

from functools import partial
from typing import Annotated, Any

from aws_lambda_powertools.event_handler.openapi.params import Query

from duly.api.inputs.targetspec import TargetDocument, stored_target
from duly.api.paging import Paging, page_of, paged
from duly.api.routes.named import DryRun, Forcing
from duly.api.routing import CALL, NAMESPACE, Id, Namespace, Reply, Routes, reply
from duly.core.errors import BareSecret, Invalid
from duly.core.model.credentials import changed
from duly.core.model.namespace.named_target import NamedTarget
from duly.wire.targets import Target

routes = Routes("Targets")
_ONE = f"{NAMESPACE}/targets/<name>"


@routes.add("PUT", _ONE, Target, 201, role="manage")
def put_target(
    namespace: Namespace, name: Id, body: TargetDocument, query: Annotated[DryRun, Query()]
) -> Reply:
    """Create or replace a target, for every job that names it"""
    call, wanted = CALL.get(), NamedTarget(namespace=namespace, name=name, target=stored_target(body.root))
    try:
        call.targets.check_target(namespace, wanted.target)
    except Invalid as error:
        # A backup may be older than that refusal, and must come back whole.
        if not (call.for_backup and isinstance(error, BareSecret)):
            raise type(error)(error.cause, error.field.removeprefix("target.")) from None
    stored, created = call.named.put(wanted, by=call.by, dry_run=query.dry_run)
    new = changed(call.context.table.refresh(stored).target, stored.target) if query.dry_run else ()
    return reply(_shown(stored, new), 201 if created else 200)


@routes.add("GET", _ONE, Target, role="read")
def get_target(namespace: Namespace, name: Id) -> Reply:
    """Read a target"""
    return reply(_shown(CALL.get().named.get(NamedTarget, namespace, name)))


@routes.add("DELETE", _ONE, Target, role="manage")
def delete_target(namespace: Namespace, name: Id, query: Annotated[Forcing, Query()]) -> Reply:
    """Delete a target that is not in use, or else with force"""
    call = CALL.get()
    return reply(
        _shown(call.named.delete(NamedTarget, namespace, name, by=call.by, unless_used=not query.force))
    )


@routes.add("GET", f"{NAMESPACE}/targets", page_of(Target), role="read")
def list_targets(namespace: Namespace, query: Annotated[Paging, Query()]) -> Reply:
    """List targets"""
    fetch = partial(CALL.get().named.list, NamedTarget, namespace)
    return reply(paged(f"targets/{namespace}", query, fetch, _shown, lambda each: each.name))


def _shown(named: NamedTarget, new: tuple[str, ...] = ()) -> dict[str, Any]:
    return {"name": named.name} | CALL.get().shown(named.target, new)
