"""Listing changes, newest first. A position is an entry's own."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Final

from duly.core.decisions.change_log import creation_of
from duly.core.errors import WrongState
from duly.core.model.job import JobRef, created_at_in
from duly.core.model.namespace.change import Change, beside, position_at
from duly.core.model.namespace.settings import Namespace
from duly.core.storage.frozen import replace
from duly.core.storage.rows import Key, Range
from duly.engine.operations.listing import indexed_page, page_of
from duly.engine.store import reads
from duly.engine.store.change_log import kept_payload
from duly.engine.store.context import Context
from duly.engine.store.unreadable import passing_over
from duly.ports import IndexEntry, Page

MOST_JOBS_SEARCHED: Final = 10_000


def one_offs(context: Context, namespace: str, prefix: str) -> tuple[list[IndexEntry], bool]:
    """Where their creations belong in the list, newest first, and whether the search reached the last job.

    A plain one-off writes no entry. The keys of the list of jobs say when it was created, so no row is read.
    """
    table, room, found = context.table, MOST_JOBS_SEARCHED + 1, []
    for range in table.refresh(Namespace(name=namespace)).job_ranges(prefix):
        after = None
        while room > 0:
            page = table.with_retries(partial(table.store.query_index, range, room, after))
            room -= len(page.items)
            found += [
                IndexEntry(f"{position_at(at)}#{0:09}#{JobRef.of(entry.key).id}", entry.key)
                for entry in page.items
                if (at := created_at_in(entry.sort))
            ]
            if (after := page.next) is None:
                break
    return sorted(found, key=lambda entry: entry.sort, reverse=True), room > 0


def _unrecorded_creation(context: Context, key: Key) -> Change | None:
    job = reads.live_job(context, JobRef.of(key))
    if job is None or job.restored or context.table.row((creation := creation_of(job)).key):
        return None
    return replace(creation, uid=job.id)  # For the position that `one_offs` gave it.


def in_namespace(
    context: Context,
    namespace: str,
    *,
    since: float | None = None,
    until: float | None = None,
    prefix: str = "",
    keep: Callable[[Change], bool] = bool,
    creations: Sequence[IndexEntry] = (),
    limit: int,
    after: str | None = None,
) -> Page[Change, str]:
    """With a `prefix`, only those of jobs. `creations` are from `one_offs`."""
    now, wanted = context.clock.now(), JobRef(namespace, prefix).partition if prefix else ""
    if not prefix:  # With one, most entries are passed over unread.
        context = reads.for_one_request(context)

    def load(entry: IndexEntry) -> Change | None:
        if not entry.key.partition.startswith(wanted):
            return None
        is_job = entry.key.sort == "job"
        change = _unrecorded_creation(context, entry.key) if is_job else context.table.get(Change, entry.key)
        return change if change and not change.expired(now) and keep(change) else None

    low, high = position_at(max(since or 0, 0)), "~" if until is None else f"{position_at(max(until, 0))}~"
    partitions = context.table.refresh(Namespace(name=namespace)).job_ranges()
    ranges = [Range(beside(each.partition), low, high, descending=True) for each in partitions]
    within = (entry for entry in creations if low <= entry.sort < min(high, after or high))
    return indexed_page(context, ranges, load, limit, after, within)


def of_job(context: Context, ref: JobRef, *, limit: int, after: str | None = None) -> Page[Change, str]:
    job = reads.live_job(context, ref)
    found = {each.position: each for each in ([creation_of(job)] if job else [])}
    reached = ""
    for range in (Change.newest_first(ref), Change.about_runs(ref)):
        page = page_of(context, Change, range, limit, after and f"{range.low}{after}")
        found |= {each.position: each for each in page.items}
        reached = max(reached, (page.next or "").partition("#")[2])
    if not found and not reached and after is None:
        raise reads.no_such_job(ref)
    ready = [each for each in sorted(found, reverse=True) if reached <= each < (after or "~")]
    items = [found[each] for each in ready[:limit]]
    return Page(items, ready[limit - 1] if len(ready) > limit else reached or None)


def with_payloads(context: Context, change: Change) -> Change:
    """With any that have rows of their own."""
    sides = {"before": change.before, "after": change.after}
    for side, snapshot in sides.items():
        if snapshot and (job := snapshot.job) and job.payload_id:
            # One that is lost must not hide the entry.
            with suppress(WrongState), passing_over(context):
                sides[side] = replace(snapshot, job=kept_payload(context, job))
    return replace(change, before=sides["before"], after=sides["after"])
