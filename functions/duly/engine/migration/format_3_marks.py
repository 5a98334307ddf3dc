"""Keeps new marks out of an ordinary job's row until the deploy has settled, and then moves them in."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from duly.core.decisions import edits
from duly.core.decisions.draft import Draft
from duly.core.model.job import Job, JobRef
from duly.core.model.migration import Migration
from duly.core.storage.record import Record
from duly.core.storage.rows import ANY, Key, Row
from duly.engine.store.context import Context
from duly.engine.store.rollout import has_settled
from duly.engine.store.transactions import transact
from duly.engine.store.unreadable import passing_over


@dataclass(frozen=True, kw_only=True)
class ToBeDeclared(Record):
    job: JobRef
    job_uid: str

    @property
    def key(self) -> Key:
        return Key(self.job.partition, "declared")


def allowed(context: Context, draft: Draft, ref: JobRef, uid: str, marks: edits.Marks) -> edits.Marks:
    """A request's digest is dropped. At worst, a resend is then told that its job has already come due."""
    if marks == edits.UNMARKED or has_settled(context):
        return marks
    if (state := context.table.refresh_or_reset(Migration())).settled:
        return marks
    if marks.declared:
        draft.check(state.key, state)  # Or the row could land after the pass has gone by.
        draft.put(ToBeDeclared(job=ref, job_uid=uid, revision=ANY))
    return edits.UNMARKED


def step(context: Context, rows: Sequence[Row]) -> bool:
    def move(waiting: ToBeDeclared, draft: Draft) -> None:
        job = draft.found_job = context.table.get(Job, waiting.job.key)
        if job and job.uid == waiting.job_uid:
            edits.mark(draft, edits.Marks(declared=True))
        draft.delete(waiting.key, ANY)

    found = False
    for row in rows:
        if row.key.partition.startswith("job#") and row.key.sort == "declared":
            with passing_over(context, row.key):
                waiting = ToBeDeclared.from_row(row)
                transact(context, waiting.job.namespace, partial(move, waiting))
                found = True
    return found
