"""Starting, reading and ending a namespace's maintenance, and the retirement that stops them all."""

import hashlib
from typing import Final

from duly.core.decisions.draft import Draft
from duly.core.decisions.maintenance import QUICK_START
from duly.core.errors import Invalid, Retired, StaleVersion
from duly.core.model.namespace.change import DULY, Action
from duly.core.model.namespace.maintenance import Maintenance, Retirement
from duly.core.model.namespace.settings import Namespace
from duly.core.schedule.times import format_time
from duly.core.storage.frozen import replace
from duly.core.storage.rows import Delete
from duly.engine.gates.entrance import wake_gates
from duly.engine.operations.namespace.named import NamedThings
from duly.engine.store import reads
from duly.engine.store.change_log import record_change
from duly.engine.store.context import CACHE_SECONDS, Context
from duly.engine.store.table import PAGE
from duly.engine.store.transactions import transact
from duly.ports import Conflict

KNOWN_WITHIN: Final = CACHE_SECONDS + QUICK_START
"""Seconds after maintenance is stored from which no attempt starts."""


def read(context: Context, namespace: str) -> Maintenance:
    return retirement(context).over(context.table.refresh(Namespace(name=namespace)).maintenance)


def retirement(context: Context) -> Retirement:
    return context.table.refresh(Retirement())


def etag(found: Maintenance) -> str:
    return f'"{hashlib.sha256(repr((found.since, found.until, found.note)).encode()).hexdigest()[:16]}"'


def start(
    context: Context,
    namespace: str,
    *,
    by: str,
    note: str | None = None,
    until: float | None = None,
    if_off: bool = False,
    dry_run: bool = False,
) -> Maintenance:
    """Returns only once no attempt can start."""

    def decide(draft: Draft) -> Maintenance:
        if until is not None and until <= draft.now:
            raise Invalid(f"{format_time(until)} has passed; give a later time, or leave it out", "until")
        if until is not None and not dry_run:
            wake_gates(context, namespace, "maintenance")
        found = context.table.refresh(Namespace(name=namespace))
        if if_off and found.maintenance.is_on(draft.now):
            raise StaleVersion("Maintenance is already on, so it was left as it is.")
        started = found.maintenance.started(draft.now, by, note, until)
        _record(context, draft, found, started, by, note)
        return draft.put(replace(found, maintenance=started)).maintenance

    started = transact(context, namespace, decide, dry_run=dry_run)
    context.cache.forget(Namespace(name=namespace).key)
    if not dry_run:
        # Also if it was on already: whoever started it may still be waiting.
        context.clock.sleep(KNOWN_WITHIN)
    return started


def end(
    context: Context, namespace: str, *, by: str = DULY, if_match: str | None = None, dry_run: bool = False
) -> Maintenance:
    """Ending what is not on changes nothing."""

    def decide(draft: Draft) -> Maintenance:
        found = context.table.refresh(Namespace(name=namespace))
        if not found.maintenance.is_on(draft.now):
            return found.maintenance
        if if_match and if_match.removeprefix("W/") not in ("*", etag(found.maintenance)):
            raise StaleVersion(
                "Someone has started or changed maintenance since you read it, so it stays on."
            )
        if not dry_run:
            wake_gates(context, namespace, "maintenance")
        ended = replace(found.maintenance, until=draft.now)
        _record(context, draft, found, ended, by)
        return draft.put(replace(found, maintenance=ended)).maintenance

    ended = transact(context, namespace, decide, dry_run=dry_run)
    context.cache.forget(Namespace(name=namespace).key)
    return ended


def refuse_if_retired(context: Context, aside: str = "") -> None:
    if moved_to := reads.cached(context, Retirement()).moved_to:
        raise Retired(f"This deployment is retired, and takes no changes. Send them to {moved_to}{aside}")


def retire(context: Context, moved_to: str, *, by: str) -> Retirement:
    """Returns only once no attempt can start. Retiring again changes nothing but the address."""
    found = context.table.refresh_or_reset(Retirement())
    if found.moved_to is None:
        found = replace(found, since=round(context.clock_guard.now(), 3), by=by)
    retired = replace(found, moved_to=moved_to)
    if not context.table.replace(retired):
        raise Conflict({})
    context.cache.forget(retired.key)
    context.clock.sleep(KNOWN_WITHIN)
    return retired


def undo_retirement(context: Context, *, by: str) -> None:
    """Leaves every namespace in maintenance, since its jobs may have gone on elsewhere."""
    retired = retirement(context)
    if retired.moved_to is None:
        return

    def keep_stopped(listed: Namespace) -> None:
        def decide(draft: Draft) -> None:
            found = context.table.refresh(Namespace(name=listed.name))
            if (stopped := replace(retired.over(found.maintenance), moved_to=None)) != found.maintenance:
                _record(context, draft, found, stopped, by, stopped.note)
                draft.put(replace(found, maintenance=stopped))

        transact(context, listed.name, decide)

    after = None
    while True:
        page = NamedThings(context).namespaces(limit=PAGE, after=after)
        context.parallel.map(keep_stopped, page.items)
        if (after := page.next) is None:
            break
    # No cache may hold a namespace's row from before that, once the retirement is gone.
    context.clock.sleep(KNOWN_WITHIN)
    context.table.commit([Delete(retired.key, retired.revision)])
    # Nor may any process refuse the restore that comes next.
    context.clock.sleep(KNOWN_WITHIN)


def _record(
    context: Context, draft: Draft, found: Namespace, new: Maintenance, by: str, note: str | None = None
) -> None:
    before, after = (
        {"on": True, "until": each.until and format_time(each.until), "note": each.note}
        if each.is_on(draft.now)
        else {"on": False, "until": None, "note": None}
        for each in (found.maintenance, new)
    )
    action: Action = "edited" if before["on"] == after["on"] else "started" if after["on"] else "ended"
    record_change(
        context, draft, found.name, "maintenance", action, by=by, before=before, after=after, note=note
    )
