"""What callers do to runs: read, trigger, cancel and redrive."""

import hashlib
import itertools
from contextlib import suppress

from duly.core.decisions import lifecycle, overlap
from duly.core.decisions.change_log import record_order
from duly.core.decisions.draft import Draft
from duly.core.errors import NotFound, WrongState
from duly.core.model.choices import RunState
from duly.core.model.job import Job, JobRef, Receipt
from duly.core.model.namespace.change import DULY
from duly.core.model.run import Run
from duly.core.schedule.times import DAY
from duly.core.storage.frozen import replace
from duly.core.storage.rows import ABSENT, Range
from duly.engine.gates import successors
from duly.engine.operations.backfills import MAX_BACKFILL_ROWS
from duly.engine.operations.listing import page_of
from duly.engine.operations.namespace.maintenance import refuse_if_retired
from duly.engine.operations.overtaken import settled
from duly.engine.store import reads
from duly.engine.store.context import Context
from duly.engine.store.transactions import CONFLICT_TRIES, transact
from duly.ports import Page, Unavailable

_STILL_CANCELLED = " (you can still cancel a single running run here)"


class Runs:
    def __init__(self, context: Context) -> None:
        self._context = context

    def get(self, ref: JobRef, run_id: str) -> Run:
        return settled(self._context, [self._read(ref, run_id)])[0]

    def _read(self, ref: JobRef, run_id: str) -> Run:
        run = self._context.table.get(Run, Run.key_of(ref, run_id))
        if run is None or run.expired(self._context.clock.now()):
            raise NotFound(f"The job {ref.id} has no run {run_id}. List its runs to find the id.")
        return run

    def history(self, ref: JobRef, *, limit: int, after: str | None = None) -> Page[Run, str]:
        """Newest first. It outlives the job."""
        page = page_of(self._context, Run, Run.due_between(ref, None, None, descending=True), limit, after)
        if not page.items and after is None and not self._context.table.row(ref.key):
            # A deleted job that never ran has an empty history; a misspelt id has none.
            known = self._context.table.page(Range(ref.partition), 1)
            if not known.items and known.next is None:
                raise reads.no_such_job(ref)
        return Page(settled(self._context, page.items), page.next)

    def trigger(self, ref: JobRef, idempotency_key: str | None = None, *, by: str = DULY) -> Run:
        context = self._context
        # Without the caller's key, one of our own still keeps a retried commit from making a second run.
        digest = hashlib.sha256((idempotency_key or context.ids.new()).encode()).hexdigest()[:32]

        def decide(draft: Draft) -> Run:
            job = draft.found_job = reads.require_job(context, ref)
            receipt = context.table.get(Receipt, Receipt.key_of(ref, digest))
            if receipt and not receipt.expired(draft.now):
                earlier = context.table.get(Run, Run.key_of(ref, receipt.run_id))
                if earlier and earlier.job_uid == job.uid:
                    return earlier
                draft.check(Run.key_of(ref, receipt.run_id), earlier)

            due = int(draft.now)
            run = Run(
                job=ref,
                id=f"{job.run_id(due)}-{round(draft.now % 1 * 1000):03}{draft.revision[:12]}",
                job_uid=job.uid,
                epoch=job.epoch,
                origin="trigger",
                due_at=due,
                fire_at=due,
                opened_at=draft.now,
            )
            revision = receipt.revision if receipt else ABSENT
            draft.put(Receipt(job=ref, digest=digest, run_id=run.id, revision=revision, expires_at=due + DAY))
            record_order(draft, ref, "triggered", by, run_id=run.id)
            run, _ = overlap.join(draft, run, reads.unfinished_runs(context, draft))
            return draft.arm(run, draft.now) if run.unfinished else run

        return transact(context, ref.namespace, decide)

    def cancel(self, ref: JobRef, run_id: str, *, by: str = DULY, only: bool = False) -> Run:
        """Unless `only`, also what waits after it in its catch-up or backfill, whose pending run moves on."""
        if not only:
            refuse_if_retired(self._context, _STILL_CANCELLED)
        run = self._cancel(ref, run_id, by)
        cancelled = [run] if run.state == "cancelled" else []
        for _ in range(CONFLICT_TRIES):
            if only or not (waiting := self._waiting_after(run)):
                break
            ended = self._context.parallel.map(lambda later: self._cancel(ref, later.id, by), waiting)
            cancelled += [later for later in ended if later.state == "cancelled"]
        else:
            raise Unavailable("the job's runs kept changing")
        if not cancelled:
            raise WrongState(f"The run is already over: it {_ended(run)}. There is nothing to cancel.")
        return cancelled[0]

    def _cancel(self, ref: JobRef, run_id: str, by: str) -> Run:
        context = self._context

        def decide(draft: Draft) -> tuple[Job | None, Run]:
            draft.found_job = context.table.get(Job, ref.key)
            run = self._read(ref, run_id)
            if run.waiting:
                # It has moved with its job, and would start there. A move waits for one in flight.
                refuse_if_retired(context, _STILL_CANCELLED)
            if run.unfinished:
                record_order(draft, ref, "cancelled", by, run.job_uid, run_id=run.id)
            return draft.found_job, lifecycle.cancel(draft, run, "requested") if run.unfinished else run

        job, run = transact(context, ref.namespace, decide)
        with suppress(Unavailable):
            successors.after_run(context, job, run)
        return run

    def _waiting_after(self, run: Run) -> list[Run]:
        if run.paced_until is None:
            return []
        span = Run.due_between(run.job, run.due_at, run.paced_until, descending=False)
        later = itertools.islice(self._context.table.each(Run, span), MAX_BACKFILL_ROWS)
        return [each for each in later if each.state == "pending" and each.paced_until == run.paced_until]

    def redrive(
        self,
        ref: JobRef,
        run_id: str,
        *,
        by: str = DULY,
        force: bool = False,
        delay: float = 0,
        dry_run: bool = False,
        if_state: RunState | None = None,
    ) -> Run:
        context = self._context
        drafted: list[Run] = []
        hurried: list[Run] = []

        def decide(draft: Draft) -> Run:
            job = draft.found_job = reads.live_job(context, ref)
            run = self._read(ref, run_id)
            if drafted and (run.redrives, run.opened_at) == (drafted[-1].redrives, drafted[-1].opened_at):
                # Reopened by an earlier try whose reply was lost.
                return run
            if hurried and (run.timer == hurried[-1].timer or run.attempt_count > hurried[-1].attempt_count):
                # Likewise hurried already, and it must not be given a second attempt.
                return run
            if job is None or job.uid != run.job_uid:
                raise WrongState(
                    "The run's job has been deleted, so there is nothing to deliver. Trigger a job instead."
                )
            if if_state and run.state != if_state:
                raise WrongState(f"The run is no longer {if_state}, so it was left as it is.")
            if run.state == "retrying":
                # That attempt was to come anyway, so it needs no force and is no new round.
                run = replace(run, held_by=None, hold_count=0, blocker=None, let_through="probe")
                record_order(draft, ref, "redriven", by, run_id=run.id, force=force)
                hurried.append(draft.arm(run, draft.now))
                return hurried[-1]
            if run.unfinished:
                raise WrongState(f"The run is still {run.state}. Wait for it to end, or cancel it first.")
            if run.uncertain and not force:
                doubt = "may have taken effect"
                if run.state == "succeeded":
                    doubt = "was accepted" if run.attempts[-1].outcome == "accepted" else "succeeded"
                raise WrongState(
                    f"The run {doubt}, so a redrive could do its work twice. Set force to do it anyway."
                )
            changes = {"redrives": run.redrives + 1, "paced_until": run.last_due_at}
            record_order(draft, ref, "redriven", by, run_id=run.id, force=force)
            drafted.append(lifecycle.reopen(draft, run, draft.now + delay, **changes))
            return drafted[-1]

        return transact(context, ref.namespace, decide, dry_run=dry_run)


def _ended(run: Run) -> str:
    return "was skipped" if run.state == "skipped" else run.state
