"""What callers do to runs: read, trigger, cancel, redrive and backfill."""

import hashlib
import itertools
import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Final

from duly.core.decisions import backfill, lifecycle, occurrence, overlap
from duly.core.decisions.backfill import Plan, Stretch
from duly.core.decisions.draft import Draft
from duly.core.errors import Invalid, NotFound, Refusal, WrongState
from duly.core.model.gate import BULK_REDRIVES
from duly.core.model.job import Job, JobRef, Receipt, time_stamp
from duly.core.model.run import Run, failed_index
from duly.core.schedule.times import DAY
from duly.core.storage.rows import ABSENT, Range
from duly.engine.gates import rates, successors
from duly.engine.operations.listing import indexed_page, page_of
from duly.engine.operations.overtaken import settled
from duly.engine.store import reads
from duly.engine.store.context import Context
from duly.engine.store.transactions import CONFLICT_TRIES, commit, new_draft, transact
from duly.ports import Conflict, IndexEntry, Page, Unavailable

REDRIVES_PER_SECOND: Final = 10
MAX_BACKFILL_ROWS: Final = 20_000


@dataclass(frozen=True)
class Redriven:
    run: Run
    refusal: str | None = None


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

    def trigger(self, ref: JobRef, idempotency_key: str | None = None) -> Run:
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
            run, _ = overlap.join(draft, run, reads.unfinished_runs(context, draft))
            return draft.arm(run, draft.now) if run.unfinished else run

        return transact(context, ref.namespace, decide)

    def cancel(self, ref: JobRef, run_id: str) -> Run:
        """Also cancels what waits after it in its catch-up or backfill, whose pending run keeps moving on."""
        run = self._cancel(ref, run_id)
        cancelled = [run] if run.state == "cancelled" else []
        for _ in range(CONFLICT_TRIES):
            if not (waiting := self._waiting_after(run)):
                break
            ended = self._context.parallel.map(lambda later: self._cancel(ref, later.id), waiting)
            cancelled += [later for later in ended if later.state == "cancelled"]
        else:
            raise Unavailable("the job's runs kept changing")
        if not cancelled:
            raise WrongState(f"The run is already over: it {_ended(run)}. There is nothing to cancel.")
        return cancelled[0]

    def _cancel(self, ref: JobRef, run_id: str) -> Run:
        context = self._context

        def decide(draft: Draft) -> tuple[Job | None, Run]:
            draft.found_job = context.table.get(Job, ref.key)
            run = self._read(ref, run_id)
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
        force: bool = False,
        delay: float = 0,
        dry_run: bool = False,
        only_failed: bool = False,
    ) -> Run:
        context = self._context
        drafted: list[Run] = []

        def decide(draft: Draft) -> Run:
            job = draft.found_job = reads.live_job(context, ref)
            run = self._read(ref, run_id)
            if drafted and (run.redrives, run.opened_at) == (drafted[-1].redrives, drafted[-1].opened_at):
                # Reopened by an earlier try whose reply was lost.
                return run
            if job is None or job.uid != run.job_uid:
                raise WrongState(
                    "The run's job has been deleted, so there is nothing to deliver. Trigger a job instead."
                )
            if run.unfinished:
                raise WrongState(f"The run is still {run.state}. Wait for it to end, or cancel it first.")
            if only_failed and run.state != "failed":
                raise WrongState("The run is no longer failed, so it was left as it is.")
            if run.uncertain and not force:
                doubt = "succeeded" if run.state == "succeeded" else "may have taken effect"
                raise WrongState(
                    f"The run {doubt}, so a redrive could do its work twice. Set force to do it anyway."
                )
            changes = {"redrives": run.redrives + 1, "paced_until": run.last_due_at}
            drafted.append(lifecycle.reopen(draft, run, draft.now + delay, **changes))
            return drafted[-1]

        return transact(context, ref.namespace, decide, dry_run=dry_run)

    def failed(
        self,
        namespace: str,
        *,
        prefix: str = "",
        since: int | None = None,
        limit: int,
        after: str | None = None,
    ) -> Page[Run, str]:
        """The failed runs, last to fail first. A run's position is `run.index.sort`."""
        context = self._context

        def load(entry: IndexEntry) -> Run | None:
            run = context.table.get(Run, entry.key) if JobRef.of(entry.key).id.startswith(prefix) else None
            # The index trails the table.
            listed = (
                run and run.index and run.index.sort == entry.sort and not run.expired(context.clock.now())
            )
            return run if listed else None

        start = None
        if after is not None:
            job_id, _, run_id = after.partition("#")[2].partition("#")
            start = IndexEntry(after, Run.key_of(JobRef(namespace, job_id), run_id))
        range = Range(
            failed_index(namespace), None if since is None else time_stamp(since), "~", descending=True
        )
        return indexed_page(context, [range], load, limit, start)

    def redrive_failed(
        self,
        namespace: str,
        *,
        prefix: str = "",
        since: int | None = None,
        force: bool = False,
        dry_run: bool = False,
        limit: int,
        after: str | None = None,
    ) -> Page[Redriven, str]:
        """Redrives one page of failed runs, at a pace that holds across pages and callers."""
        page = self.failed(namespace, prefix=prefix, since=since, limit=limit, after=after)
        now = self._context.clock.now()
        wanted = [({BULK_REDRIVES: float(REDRIVES_PER_SECOND)}, now, math.inf)] * len(page.items)
        turns = [None] * len(wanted) if dry_run else rates.book_turns(self._context, namespace, wanted)
        delays = [(at or now) - now for at in turns]

        def redrive(item: tuple[Run, float]) -> Redriven:
            run, delay = item
            try:
                reopened = self.redrive(
                    run.job, run.id, force=force, delay=delay, dry_run=dry_run, only_failed=True
                )
            except (Refusal, Unavailable) as refusal:
                return Redriven(run, str(refusal))
            return Redriven(run if dry_run else reopened)

        return Page(
            self._context.parallel.map(redrive, list(zip(page.items, delays, strict=True))), page.next
        )

    def backfill(
        self, ref: JobRef, start: int, end: int, *, force: bool = False, dry_run: bool = False
    ) -> Plan:
        """Each stretch commits by itself. A request that is cut short is finished by repeating it."""
        context = self._context
        queued: list[Stretch] = []
        for tries in range(CONFLICT_TRIES):
            job, plan = self._plan_backfill(ref, start, end, force=force)
            if dry_run:
                return plan
            try:
                self._queue_backfill(job, plan, queued)
            except Conflict:
                context.table.back_off(tries)
            else:
                earlier = sum(stretch.count for stretch in queued) - plan.count
                return Plan(tuple(queued), plan.already_run - earlier, plan.excluded)
        raise Unavailable("the job's runs kept changing")

    def _plan_backfill(self, ref: JobRef, start: int, end: int, *, force: bool) -> tuple[Job, Plan]:
        context = self._context
        job = reads.require_job(context, ref)
        dues = backfill.occurrences(job, start, end, context.clock.now())
        runs: list[Run] = []
        if dues:
            earlier = reads.runs_reaching(context, ref, dues[0])
            within = context.table.each(Run, Run.due_between(ref, dues[0], dues[-1], descending=False))
            runs = [*earlier, *itertools.islice(within, MAX_BACKFILL_ROWS)]
        if len(runs) >= MAX_BACKFILL_ROWS:
            raise Invalid(f"the span holds more than {MAX_BACKFILL_ROWS:,} runs; backfill it in parts", "end")
        scheduled = settled(context, [run for run in runs if run.origin != "trigger"])
        return job, backfill.plan(
            job, dues, scheduled, reads.closed_days(context, job.namespace, job.spec.schedule), force=force
        )

    def _queue_backfill(self, job: Job, plan: Plan, queued: list[Stretch]) -> None:
        context = self._context
        if plan.stretches and job.next_due is not None and plan.stretches[-1].last >= job.next_due:
            # The pause so far is recorded first, or the resume would record these occurrences again.
            draft = new_draft(context, job.namespace)
            draft.found_job = job
            occurrence.skip_due(draft, "paused")
            commit(context, draft)
            raise Conflict({})

        remainders: dict[str, Run | None] = {}
        for stretch in plan.stretches:
            draft = new_draft(context, job.namespace)
            draft.found_job = job
            skipped = stretch.skipped and remainders.get(stretch.skipped.id, stretch.skipped)
            if skipped is None:
                _guard_gap(context, draft, stretch.first)
            wake = draft.now + lifecycle.PACE * sum(earlier.count for earlier in queued)
            remainder = backfill.queue(draft, stretch, skipped, wake, plan.stretches[-1].last)
            commit(context, draft)
            job = draft.job
            queued.append(stretch)
            if stretch.skipped:
                remainders[stretch.skipped.id] = remainder


def _guard_gap(context: Context, draft: Draft, first: int) -> None:
    """A read that saw half of a span's split took the part that it missed for a gap."""
    job = draft.job
    if (before := reads.run_before(context, job.ref, first - 1, triggered=False)) is None:
        return
    if before.covers(first):
        raise Conflict({})
    following = (before.timeline or job.timeline).after(before.last_due)
    if following is not None and following < first:
        draft.check(Run.key_of(job.ref, job.run_id(following)), None)


def _ended(run: Run) -> str:
    return "was skipped" if run.state == "skipped" else run.state
