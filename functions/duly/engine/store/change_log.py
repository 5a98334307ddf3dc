"""Recording a change, where that takes a read."""

from typing import Any, Final

from duly.core.decisions import change_log
from duly.core.decisions.draft import Draft
from duly.core.model.job import JobRef
from duly.core.model.namespace.change import Action, Change, Kind, Snapshot
from duly.engine.store.context import Context

_UNSEEN: Final = ("revision", "expires_at", "listed_in", "namespace", "name", "created_at")


def keep_creation(context: Context, draft: Draft) -> None:
    """Called before the draft's job is changed, as its row may be the only record of how it began."""
    if not context.table.row(change_log.creation_of(draft.job).key):
        change_log.record_creation(draft)


def record_change(
    context: Context,
    draft: Draft,
    namespace: str,
    kind: Kind,
    action: Action,
    *,
    by: str,
    name: str = "",
    before: Any = None,
    after: Any = None,
    **entry: Any,
) -> Change | None:
    """For anything but a job. `before` and `after` are named things, or plain values by name."""
    if before is not None and before == after:
        return None
    old, new = _values(before), _values(after)
    fields = tuple(field for field in new if old and old.get(field) != new[field])
    # Only to order entries of the same millisecond, so it needs no guard.
    last = context.table.page(Change.besides_jobs(namespace), 1).items
    change = Change(
        subject=JobRef(namespace, name),
        kind=kind,
        uid=draft.revision,
        sequence=int(last[0].key.sort.split("#")[2]) + 1 if last else 1,
        at=draft.now,
        action=action,
        by=by,
        fields=fields,
        before=_snapshot(kind, before),
        after=_snapshot(kind, after),
        **entry,
    )
    change_log.record(draft, change)
    return change


def _values(thing: Any) -> dict[str, Any]:
    if thing is None or isinstance(thing, dict):
        return thing or {}
    return {name: value for name, value in vars(thing).items() if name not in _UNSEEN}


def _snapshot(kind: str, thing: Any) -> Snapshot | None:
    return None if thing is None else Snapshot(**{"values" if isinstance(thing, dict) else kind: thing})
