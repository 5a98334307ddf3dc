"""Erasing jobs with all of their history, and listing those that have been deleted.

A purge deletes a job, empties its partition, and only then unlists it. So one that is cut short finds the
job again, and counts it once.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Final

from duly.core.decisions import edits
from duly.core.decisions.draft import Draft
from duly.core.decisions.room import destination_name
from duly.core.errors import WrongState
from duly.core.model.gate import GateId, Waiter, limit_of
from duly.core.model.job import Job, JobRef
from duly.core.model.namespace.change import Change, Snapshot, changes_index
from duly.core.model.namespace.remains import Remains, Tombstone, remains_index
from duly.core.model.namespace.settings import Namespace
from duly.core.model.namespace.subscription import Streak
from duly.core.model.run import Run
from duly.core.model.spec import has_tag
from duly.core.storage.frozen import replace
from duly.core.storage.rows import ABSENT, ANY, MAX_WRITES, Check, Delete, Key, Range, Row
from duly.engine.operations.history.changes import with_payloads
from duly.engine.operations.listing import indexed_page
from duly.engine.store import reads
from duly.engine.store.change_log import last_deletion, record_change
from duly.engine.store.context import Context
from duly.engine.store.transactions import commit, new_draft, transact
from duly.engine.store.unreadable import passing_over, passing_over_damage
from duly.ports import Conflict, IndexEntry, Page

BUDGET: Final = 15
"""Seconds after which a request starts nothing more."""
JOBS_AT_ONCE: Final = 24
"""Each takes four of the 100 writes of the commit that counts them."""
IDS_AT_ONCE: Final = 10_000


def deleted_jobs(
    context: Context,
    namespace: str,
    *,
    prefix: str = "",
    keep: Callable[[Job], bool] = bool,
    limit: int,
    after: str | None = None,
) -> Page[Job, str]:
    """By id, each as it was when it was deleted."""

    def load(entry: IndexEntry) -> Job | None:
        ref = JobRef.of(entry.key)
        if (last := last_deletion(context, ref)) is None:
            return None
        if not (last.before and last.before.job and keep(last.before.job)) or context.table.row(ref.key):
            return None
        before = with_payloads(context, last).before
        return before.job if before else None

    return indexed_page(context, _ranges(context, namespace, prefix)[1], load, limit, after)


def _ranges(context: Context, namespace: str, prefix: str) -> tuple[list[Range], list[Range]]:
    """Of the index: those with jobs, and those with remains."""
    jobs = context.table.refresh(Namespace(name=namespace)).job_ranges(prefix)
    return jobs, [replace(each, partition=remains_index(each.partition)) for each in jobs]


def _gates_of(context: Context, ref: JobRef) -> tuple[GateId, ...]:
    """Those at which a deleted job's runs may have waited."""
    with passing_over(context):
        if (last := last_deletion(context, ref)) and last.before and (job := last.before.job):
            return limit_of(job.spec.flow), GateId("destination", destination_name(job.spec))
    return ()


def _rows_elsewhere(run: Run, gates: Sequence[GateId]) -> list[Key]:
    """Its timer, and its places among waiters, which a cancel leaves behind."""
    waited_at = gates if run.held_by or run.state == "cancelled" else ()
    places = [Key(Waiter.all_at(run.job.namespace, gate).partition, run.id) for gate in waited_at]
    return [run.timer, *places] if run.timer else places


@dataclass(frozen=True)
class _Emptied:
    remains: Remains
    job: Row | None
    """Its row, if that has expired and is still there."""


class Purge:
    """One request's share of a purge. `entry` is the position of its entry in the change log, so far."""

    def __init__(self, context: Context, namespace: str, by: str, entry: str = "") -> None:
        self._context, self._namespace, self._by, self.entry = context, namespace, by, entry
        self._deadline = context.clock.monotonic() + BUDGET

    def deleted_job(self, id: str) -> bool:
        """False if time ran out, so that it must be called again."""
        while self._has_time():
            with suppress(Conflict):
                if emptied := self._empty(JobRef(self._namespace, id)):
                    self._finish([emptied])
                    return True
        return False

    def matching(
        self, prefix: str, tag: str | None, *, after: str = "", dry_run: bool = False
    ) -> Page[str, str]:
        """Gives the ids that it has erased, and the id to go on after, which is empty for the start."""
        context, erased = self._context, list[str]()
        jobs, remains = _ranges(context, self._namespace, prefix)

        def load(entry: IndexEntry) -> JobRef | None:
            ref = JobRef.of(entry.key)
            return ref if self._matches(ref, context.table.row(ref.key), tag) else None

        def erase(ref: JobRef) -> _Emptied | None:
            return self._empty(ref) if self._delete(ref, tag) else None

        while self._has_time() and len(erased) < IDS_AT_ONCE:
            page = indexed_page(context, jobs + remains, load, JOBS_AT_ONCE, after or None)
            done = list(page.items)
            if page.items and not dry_run:
                try:
                    emptied = list(filter(None, context.parallel.map(erase, page.items)))
                    self._finish(emptied)
                except (Conflict, WrongState):
                    continue  # One has been created again, and is listed afresh.
                done = [each.remains.job for each in emptied]
            erased += [ref.id for ref in done]
            if len(done) == len(page.items):
                if page.next is None:
                    return Page(erased, None)
                after = page.next
        return Page(erased, after)

    def _has_time(self) -> bool:
        return self._context.clock.monotonic() < self._deadline

    def _matches(self, ref: JobRef, job: Row | None, tag: str | None) -> bool:
        """By the tags that it had last. A job that cannot be read can still be purged by its id."""
        row = job or self._context.table.row(Remains(job=ref).key)
        if row is None or tag is None:
            return row is not None
        return has_tag(Job.from_row(row).spec.tags if job else Remains.from_row(row).tags, tag)

    def _delete(self, ref: JobRef, tag: str | None) -> bool:
        """False if it no longer matches."""

        def decide(draft: Draft) -> bool:
            row = self._context.table.row(ref.key)
            if not (matches := self._matches(ref, row, tag)) or row is None:
                return matches
            with passing_over_damage(self._context.telemetry):
                draft.found_job = Job.from_row(row)
            if draft.found_job:
                edits.delete(draft, (), self._by, None)
            else:
                draft.delete(row.key, row.revision)
                draft.put(Remains(job=ref, revision=ANY))
            return True

        return transact(self._context, ref.namespace, decide)

    def _empty(self, ref: JobRef) -> _Emptied | None:
        """None if time ran out."""
        context, table, blank = self._context, self._context.table, Remains(job=ref)
        gates = _gates_of(context, ref)
        # Each pass reads from the start, as an attempt that was in flight can store its outcome meanwhile.
        while self._has_time():
            remains, job = table.refresh_or_reset(blank), table.row(ref.key)
            if job and reads.live_job(context, ref):
                raise WrongState(f"The job {ref.id} has been created again, so its history is kept.")
            history = table.each_row(Range(ref.partition), MAX_WRITES + 1)
            rows = list(
                islice((row for row in history if row.key not in (ref.key, blank.key)), MAX_WRITES - 1)
            )
            if not rows:
                return _Emptied(remains, job)
            table.commit(
                [Check(ref.key, job.revision if job else ABSENT), *(Delete(r.key, ANY) for r in rows)]
            )
            for row in rows:
                with passing_over(context):
                    if row.key.sort.startswith("run#"):
                        for key in _rows_elsewhere(Run.from_row(row), gates):
                            table.discard(key)
        return None

    def _finish(self, emptied: Sequence[_Emptied]) -> None:
        if not emptied:
            return
        context, draft = self._context, new_draft(self._context, self._namespace)
        for each in emptied:
            ref = each.remains.job
            # The guards fail if the job has come back, even if it has since been deleted again.
            draft.delete(ref.key, each.job.revision if each.job else ABSENT)
            draft.delete(each.remains.key, each.remains.revision)
            draft.delete(Streak(job=ref).key, ANY)
            # A second purge finds no remains, and must not lose the uid that the first one stored.
            uid = each.remains.uid or context.table.refresh_or_reset(Tombstone.of(ref)).uid
            draft.put(replace(Tombstone.of(ref), uid=uid, at=draft.now, revision=ANY))
        entry = context.table.get(Change, Key(changes_index(self._namespace), f"change#{self.entry}"))
        if entry and (entry.action, entry.by) == ("purged", self._by) and entry.after and entry.after.values:
            draft.put(
                replace(entry, after=Snapshot(values={"jobs": entry.after.values["jobs"] + len(emptied)}))
            )
        else:
            count = {"jobs": len(emptied)}
            entry = record_change(
                context, draft, self._namespace, "namespace", "purged", by=self._by, after=count
            )
        commit(context, draft)
        self.entry = entry.position if entry else ""
