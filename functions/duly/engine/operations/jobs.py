"""What callers do to jobs. A job that is returned has its payload in its spec, wherever that is stored."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from duly.core.decisions import change_log, edits
from duly.core.decisions.conditions import Conditions, check_version
from duly.core.decisions.draft import Draft
from duly.core.decisions.why.voice import command_line
from duly.core.errors import NotFound, WrongState
from duly.core.model.job import Job, JobRef, StoredPayload
from duly.core.model.namespace.change import Change
from duly.core.model.namespace.remains import Remains
from duly.core.model.namespace.settings import Namespace
from duly.core.model.run import Run
from duly.core.model.spec import JobSpec
from duly.core.storage.frozen import replace
from duly.core.storage.rows import Key
from duly.engine import named_targets
from duly.engine.operations.listing import indexed_page
from duly.engine.operations.revision import RUNS_SETTLED_AT_ONCE, Revise, Revision, Saved
from duly.engine.store import reads
from duly.engine.store.change_log import keep_creation, last_deletion
from duly.engine.store.context import Context
from duly.engine.store.transactions import transact
from duly.engine.store.unreadable import passing_over, passing_over_damage, readable
from duly.ports import Conflict, IndexEntry, Page, Targets


class Jobs:
    def __init__(self, context: Context, targets: Targets) -> None:
        self._context, self._targets = context, targets

    def get(self, ref: JobRef) -> Job:
        if job := self._read(ref):
            return job
        raise reads.no_such_job(ref)

    def put(
        self,
        ref: JobRef,
        spec: JobSpec,
        *,
        by: str,
        paused: bool | None = None,
        conditions: Conditions | None = None,
        restart: bool = False,
        declared: bool = False,
        key: str | None = None,
        dry_run: bool = False,
    ) -> Saved:
        """`declared` says that a jobs file or a stack sent it. `key` is the same in each resend."""
        expected = conditions or Conditions()

        def revise(job: Job | None) -> tuple[JobSpec, bool | None]:
            expected.check(ref, job, spec, paused)
            if restart:
                # A time has only one run, so an `at` that has had it runs again now.
                at = spec.schedule.at
                if job and at is not None and self._context.table.row(Run.key_of(ref, job.run_id(at))):
                    return replace(spec, schedule=replace(spec.schedule, at=None, delay=0)), paused
                return spec, paused
            if not declared:
                expected.check_repeat(job, spec)
            elif job and job.has_spent_its_delay and spec.schedule.delay is not None:
                return replace(spec, schedule=job.spec.schedule), paused
            return spec, paused

        def pruning(draft: Draft) -> Change | None:
            # A new job has no remains, which spares it a query.
            if not (declared and not expected.absent and self._context.table.row(Remains(job=ref).key)):
                return None
            deletion = last_deletion(self._context, ref)
            return (
                deletion if deletion and deletion.pruned and deletion.at > draft.now - draft.history else None
            )

        # A restart needs a key even if its caller gave none, as the table's reply can be lost too.
        # What is declared needs none, as it is neither refused nor run again.
        key = (key or self._context.ids.new()) if restart else None if declared else key
        marks = edits.Marks.of(spec, key, declared=declared, restart=restart)
        saved = Revision(
            self._context,
            self._targets,
            ref,
            revise,
            by,
            dry_run=dry_run,
            action="restarted" if restart else "edited",
            marks=marks,
            deletion_to_undo=pruning,
        ).apply()
        if declared and saved.job.spec.schedule != spec.schedule:
            again = command_line(ref.namespace, "trigger", ref.id)
            warning = f"It has already come due, so it keeps its schedule. To run it again: {again}"
            return replace(saved, warnings=(*saved.warnings, warning))
        return saved

    def revise(
        self, ref: JobRef, revise: Revise, *, by: str, note: str | None = None, dry_run: bool = False
    ) -> Saved:
        """Creates or edits the job."""
        return Revision(self._context, self._targets, ref, revise, by, note, dry_run).apply()

    def undelete(self, ref: JobRef, *, by: str) -> Saved:
        def revise(job: Job | None) -> tuple[JobSpec, bool | None]:
            if job is None:
                raise NotFound(
                    f"There is no deleted job {ref.id} to bring back. Check the id, and its changes."
                )
            # One that has been undeleted already is left as it is, so that the request can be sent again.
            if not job.undeleted_in:
                raise WrongState(f"The job {ref.id} is not deleted. To get earlier settings back, revert it.")
            return job.spec, None

        context = self._context
        return Revision(
            context, self._targets, ref, revise, by, deletion_to_undo=lambda _: last_deletion(context, ref)
        ).apply()

    def set_paused(self, ref: JobRef, paused: bool, *, by: str, note: str | None = None) -> Job:
        return self.revise(ref, pausing(ref, paused), by=by, note=note).job

    def delete(
        self,
        ref: JobRef,
        *,
        by: str,
        if_version: int | None = None,
        pruned: bool = False,
        dry_run: bool = False,
    ) -> edits.Deletion:
        def decide(draft: Draft) -> edits.Deletion:
            job = draft.found_job = reads.require_job(self._context, ref)
            check_version(job, if_version)
            runs = reads.listed_runs(self._context, job, RUNS_SETTLED_AT_ONCE)
            for id, run in zip(job.unfinished, runs, strict=False):
                # `prevented` must not rest on half of a transaction.
                if run is None:
                    draft.check(Run.key_of(ref, id), None)
            keep_creation(self._context, draft)
            payload = None
            with suppress(Conflict), passing_over_damage(self._context.telemetry, ref.key):
                # A job must be deletable when its payload is damaged. An edit meanwhile fails the commit.
                payload = reads.whole_spec(self._context, job).payload
            return edits.delete(draft, [run for run in runs if run], by, payload, pruned=pruned)

        return transact(self._context, ref.namespace, decide, dry_run=dry_run)

    def list(
        self,
        namespace: str,
        *,
        prefix: str = "",
        keep: Callable[[Job], bool] = bool,
        limit: int,
        after: str | None = None,
    ) -> Page[Job, str]:
        """By id, which is also the position. `keep` sees jobs without a payload that has its own row."""

        context = reads.for_one_request(self._context)

        def load(entry: IndexEntry) -> Job | None:
            job = reads.live_job(context, JobRef.of(entry.key))
            return job if job and keep(job) else None

        def whole(job: Job) -> Job | None:
            with passing_over(context, job.key):
                with suppress(Conflict):
                    return replace(job, spec=reads.whole_spec(context, job))
                return self._read(job.ref)
            return None

        ranges = context.table.refresh(Namespace(name=namespace)).job_ranges(prefix)
        page = indexed_page(context, ranges, load, limit, after, in_threads=False)
        context.table.read_ahead(_payloads(page.items))
        return Page([*filter(None, (whole(job) if job.payload_id else job for job in page.items))], page.next)

    def read_ahead(self, refs: Sequence[JobRef], *, dry_run: bool, declared: bool = False) -> None:
        """Gets in a call or two what changes to these jobs would read one by one."""
        table = self._context.table
        jobs = readable(self._context, Job, table.read_ahead(ref.key for ref in refs))
        creations = [change_log.creation_key(job) for job in jobs if not dry_run]
        new = {*refs} - {job.ref for job in jobs} if declared else ()
        table.read_ahead([*_payloads(jobs), *creations, *(Remains(job=ref).key for ref in sorted(new))])

    def check_target(self, ref: JobRef, spec: JobSpec) -> None:
        """Refuses a target that this deployment would not deliver to."""
        named_targets.check_job(self._context, self._targets, ref.namespace, spec, may_be_missing=True)

    def _read(self, ref: JobRef) -> Job | None:
        def decide(_: Draft) -> Job | None:
            job = reads.live_job(self._context, ref)
            return job and replace(job, spec=reads.whole_spec(self._context, job))

        return transact(self._context, ref.namespace, decide)


def pausing(ref: JobRef, paused: bool) -> Revise:
    def revise(job: Job | None) -> tuple[JobSpec, bool | None]:
        if job is None:
            raise reads.no_such_job(ref)
        if paused and not job.paused and job.state == "done":
            raise WrongState(f"The job {ref.id} has no occurrence left to pause. Cancel its run instead.")
        return job.spec, paused

    return revise


def _payloads(jobs: Iterable[Job]) -> list[Key]:
    return [StoredPayload.key_of(job.ref, job.payload_id) for job in jobs if job.payload_id]
