"""Reading jobs and runs for a backup, and putting them back. Putting one back twice changes nothing."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Final

from duly.core.decisions import change_log, edits, lifecycle, restoring
from duly.core.decisions.conditions import Conditions
from duly.core.decisions.draft import Draft
from duly.core.decisions.restoring import CarriedRun, Progress, Traces
from duly.core.errors import BareSecret, WrongState
from duly.core.model.job import Job, JobRef
from duly.core.model.namespace.change import Change
from duly.core.model.namespace.origins import Origins
from duly.core.model.namespace.remains import Tombstone
from duly.core.model.namespace.signing_keys import SigningKeys
from duly.core.model.namespace.subscription import Streak
from duly.core.model.run import Run
from duly.core.model.spec import JobSpec
from duly.core.storage.frozen import replace
from duly.engine.operations.all_runs import RunSelection, runs_across_jobs
from duly.engine.operations.jobs import Jobs
from duly.engine.operations.listing import live_records
from duly.engine.operations.namespace import maintenance
from duly.engine.operations.namespace.named import note_in_use
from duly.engine.store import reads
from duly.engine.store.change_log import keep_creation, record_change
from duly.engine.store.context import Context
from duly.engine.store.transactions import transact
from duly.ports import Page
from duly.wire.backups import Restored

_STOPS_KEPT: Final = 20


def jobs_to_save(
    context: Context, jobs: Jobs, namespace: str, *, limit: int, after: str | None
) -> Page[tuple[Job, Progress], str]:
    context, now = reads.for_one_request(context), context.clock.now()
    stop = maintenance.read(context, namespace)

    def with_progress(job: Job) -> tuple[Job, Progress]:
        runs = [run for run in reads.listed_runs(context, job) if run and _goes_on(context, run, job)]
        streak = context.table.refresh_or_reset(Streak(job=job.ref))
        return job, restoring.progress_of(job, runs, streak, stop, now)

    page = jobs.list(namespace, limit=limit, after=after)
    runs = (Run.key_of(job.ref, id) for job in page.items for id in job.unfinished)
    context.table.read_ahead([*runs, *(Streak(job=job.ref).key for job in page.items)])
    return Page([with_progress(job) for job in page.items], page.next)


def runs_to_save(context: Context, namespace: str, *, limit: int, after: str | None) -> Page[Run, str]:
    """The unfinished runs that are not saved with their jobs."""
    unfinished = RunSelection(states=("waiting", "running"))
    page = runs_across_jobs(context, namespace, unfinished, limit=limit, after=after)
    jobs = live_records(context, Job, [run.job.key for run in page.items])
    runs = [
        run
        for run in page.items
        if (job := jobs.get(run.job.key)) and run.id not in job.unfinished and _goes_on(context, run, job)
    ]
    return Page(runs, page.next)


def _goes_on(context: Context, run: Run, job: Job) -> bool:
    return run.unfinished and not lifecycle.overtaken_by(run, job, context.settings.restored_at)


def _traces(context: Context, ref: JobRef, progress: Progress, job: Job | None) -> Traces:
    table, uid = context.table, progress.uid
    changes = table.each(Change, Change.newest_first(ref))
    runs = table.each(Run, Run.due_between(ref, progress.next_due, None, descending=True), page_size=10)
    scheduled = (run for run in runs if run.origin == "schedule" and (run.job_uid == uid or run.attempts))
    rows = table.rows(Run.key_of(ref, run.id) for run in progress.runs[: restoring.RUNS_WITH_THE_JOB])
    return Traces(
        job=job,
        deletion=next((each for each in changes if (each.action, each.uid) == ("deleted", uid)), None),
        last_run=None if progress.next_due is None else next(scheduled, None),
        runs={run.id: run for run in map(Run.from_row, rows.values())},
    )


def put_signing_keys(context: Context, keys: SigningKeys, by: str) -> None:
    def decide(draft: Draft) -> None:
        record_change(context, draft, keys.namespace, "signing_key", "restored", by=by)
        draft.put(replace(keys, revision=context.table.refresh(keys).revision))

    transact(context, keys.namespace, decide)
    context.cache.forget(keys.key)


@dataclass(frozen=True)
class Restore:
    context: Context
    jobs: Jobs
    namespace: str
    by: str
    cut_off: int | None
    overwrite: bool
    dry_run: bool = False

    def put(self, found: object, wanted: object, write: Callable[[], object]) -> Restored:
        """Writes one thing, unless it is there already. `found` is None if nothing has its name."""
        result = self._result(found, wanted)
        if result != "unchanged" and not self.dry_run:
            write()
        return result

    def _result(self, found: object, wanted: object) -> Restored:
        if found == wanted:
            return "unchanged"
        if found is not None and not self.overwrite:
            raise WrongState("A different one has this name. To replace it, restore with overwrite.")
        return "created" if found is None else "replaced"

    def origins(self, stops: dict[str, str]) -> Restored:
        def decide(draft: Draft) -> Restored:
            found = self.context.table.refresh_or_reset(Origins(namespace=self.namespace))
            latest = dict(sorted((found.stops | stops).items())[-_STOPS_KEPT:])
            if latest == found.stops:
                return "unchanged"
            draft.put(replace(found, stops=latest))
            return "replaced" if found.revision else "created"

        return transact(self.context, self.namespace, decide, dry_run=self.dry_run)

    def read_jobs_ahead(self, ids: list[str]) -> None:
        refs = [JobRef(self.namespace, id) for id in ids]
        self.jobs.read_ahead(refs, dry_run=True)
        self.context.table.read_ahead(
            each.key for ref in refs for each in (Tombstone.of(ref), Streak(job=ref))
        )

    def job(self, id: str, spec: JobSpec, progress: Progress, *, paused: bool) -> Restored:
        context, ref = self.context, JobRef(self.namespace, id)

        def decide(draft: Draft) -> tuple[Restored, Job | None]:
            """Also gives the job if it is only to be edited."""
            tombstone = context.table.refresh(Tombstone.of(ref))
            if tombstone.covers(progress.uid, progress.created_at):
                return "purged", None
            draft.check(tombstone.key, tombstone)
            row = context.table.get(Job, ref.key)
            job = row if row and not row.expired(draft.now) else None
            found = job and (job.uid, reads.whole_spec(context, job))
            result: Restored = "replaced"
            if job and restoring.is_behind(
                job, progress, maintenance.read(context, ref.namespace), draft.now
            ):
                edited_here = job.version > progress.version or job.updated_at > (progress.as_of or math.inf)
                if edited_here and found != (progress.uid, spec) and not self.overwrite:
                    raise WrongState(
                        "It has been edited here, and has run elsewhere since. Restore with overwrite "
                        "before it fires here, or it will repeat those runs."
                    )
            elif (result := self._result(found, (progress.uid, spec))) == "unchanged":
                return result, None
            elif job and job.uid == progress.uid:
                return result, job
            with suppress(BareSecret):  # Stored before that was refused. Once back, it can be edited.
                self.jobs.check_target(ref, spec)
            if job and job.uid != progress.uid:
                # In the same commit, so that a restore which fails has deleted nothing.
                draft.found_job = job
                keep_creation(context, draft)
                edits.delete(draft, (), self.by, reads.whole_spec(context, job).payload)
            self._place(draft, ref, spec, progress, _traces(context, ref, progress, row), paused=paused)
            return result, None

        result, edited = transact(context, self.namespace, decide, dry_run=self.dry_run)
        if result == "purged":
            return result
        if edited:
            # It keeps its place, as going back would run occurrences again.
            self.jobs.put(ref, spec, by=self.by, conditions=Conditions(edited.version), dry_run=self.dry_run)
        if not self.dry_run:
            note_in_use(context, self.namespace)
        for run in progress.runs[restoring.RUNS_WITH_THE_JOB :]:
            self.run(run, listed=True)
        return result

    def _place(
        self, draft: Draft, ref: JobRef, spec: JobSpec, progress: Progress, traces: Traces, *, paused: bool
    ) -> None:
        context = self.context
        closed = reads.closed_days(context, ref.namespace, spec.schedule)
        restoring.restore_job(
            draft, ref, spec, progress, traces, paused=paused, excluded=closed, cut_off=self.cut_off
        )
        draft.update_job(listed_in=reads.namespace(context, ref.namespace).partition_for_job(ref.id))
        change_log.record_edit(draft, "restored", self.by, after=change_log.snapshot(draft.job))
        restoring.restore_streak(draft, progress, context.table.refresh_or_reset(Streak(job=ref)))

    def run(self, run: CarriedRun, *, listed: bool = False) -> Restored:
        context, ref = self.context, JobRef(self.namespace, run.job_id)

        def decide(draft: Draft) -> Restored:
            job = draft.found_job = reads.live_job(context, ref)
            if job is None or job.uid != run.job_uid:
                if context.table.row(Tombstone.of(ref).key):
                    return "purged"
                if self.dry_run:
                    return "created"  # As its job would have been.
                raise WrongState(f"Its job, {ref.id}, has not been restored. Put that right, and repeat.")
            found = context.table.get(Run, Run.key_of(ref, run.id))
            draft.check(job.key, job)
            if not restoring.restore_run(draft, run, found, self.cut_off, listed=listed):
                return "unchanged"
            return "replaced" if found else "created"

        return transact(context, self.namespace, decide, dry_run=self.dry_run)
