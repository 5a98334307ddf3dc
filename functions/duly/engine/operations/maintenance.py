"""Starting, reading and ending a namespace's maintenance."""

import hashlib
from dataclasses import replace
from typing import Final

from duly.core.decisions.draft import Draft
from duly.core.decisions.maintenance import QUICK_START
from duly.core.errors import Invalid, StaleVersion
from duly.core.model.namespace.change import DULY, Action
from duly.core.model.namespace.maintenance import Maintenance
from duly.core.model.namespace.settings import Namespace
from duly.core.schedule.times import format_time
from duly.engine.gates.entrance import wake_gates
from duly.engine.store.change_log import record_change
from duly.engine.store.context import CACHE_SECONDS, Context
from duly.engine.store.transactions import transact

KNOWN_WITHIN: Final = CACHE_SECONDS + QUICK_START
"""Seconds after maintenance is stored from which no attempt starts."""


def read(context: Context, namespace: str) -> Maintenance:
    return context.table.refresh(Namespace(name=namespace)).maintenance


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
