"""Reading jobs and runs for a backup, and putting them back. Putting one back twice changes nothing."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from duly.core.decisions import lifecycle, restoring
from duly.core.decisions.conditions import Conditions
from duly.core.decisions.draft import Draft
from duly.core.decisions.restoring import CarriedRun, Progress
from duly.core.errors import WrongState
from duly.core.model.job import Job, JobRef
from duly.core.model.job_index import JobIndex
from duly.core.model.namespace.signing_keys import SigningKeys
from duly.core.model.run import Run
from duly.core.model.spec import JobSpec
from duly.engine.operations import maintenance
from duly.engine.operations.all_runs import RunSelection, runs_across_jobs
from duly.engine.operations.jobs import Jobs
from duly.engine.operations.listing import live_records
from duly.engine.store import reads
from duly.engine.store.context import Context
from duly.engine.store.transactions import transact
from duly.ports import Page
from duly.wire.backups import Restored


def jobs_to_save(
    context: Context, jobs: Jobs, namespace: str, *, limit: int, after: str | None
) -> Page[tuple[Job, Progress], str]:
    now = context.clock.now()
    stopped = maintenance.read(context, namespace).is_on(now)

    def with_progress(job: Job) -> tuple[Job, Progress]:
        runs = [run for run in reads.listed_runs(context, job) if run and _goes_on(context, run, job)]
        return job, restoring.progress_of(job, runs, now, stopped=stopped)

    page = jobs.list(namespace, limit=limit, after=after)
    return Page(context.parallel.map(with_progress, page.items), page.next)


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


def _is_behind(job: Job, spec: JobSpec, progress: Progress, now: float) -> bool:
    """Whether the job has yet to fire an occurrence that the backup's copy of it has passed."""
    if job.next_due is None or (job.uid, job.spec.schedule) != (progress.uid, spec.schedule):
        return False
    return job.next_due <= now and (progress.next_due is None or job.next_due < progress.next_due)


def put_signing_keys(context: Context, keys: SigningKeys) -> None:
    def decide(draft: Draft) -> None:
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

    def put(self, found: object, wanted: object, write: Callable[[], object]) -> Restored:
        """Writes one thing, unless it is there already. `found` is None if nothing has its name."""
        if found == wanted:
            return "unchanged"
        if found is not None and not self.overwrite:
            raise WrongState("A different one has this name. To replace it, restore with overwrite.")
        write()
        return "created" if found is None else "replaced"

    def job(self, id: str, spec: JobSpec, progress: Progress, *, paused: bool) -> Restored:
        ref = JobRef(self.namespace, id)
        job = reads.live_job(self.context, ref)
        if job and _is_behind(job, spec, progress, self.context.clock.now()):
            raise WrongState(
                "This deployment has an earlier copy of the job, which would repeat what has run since. "
                "Do not let it fire: restore into a deployment that has never had the job."
            )
        found = job and (job.uid, reads.whole_spec(self.context, job))

        def write() -> None:
            if job and job.uid == progress.uid:
                # It has been edited since. It keeps its place, as going back would run occurrences again.
                self.jobs.put(ref, spec, by=self.by, conditions=Conditions(job.version))
                return
            self.jobs.check_target(ref, spec)
            if job:
                self.jobs.delete(ref, by=self.by, if_version=job.version)
            transact(self.context, self.namespace, partial(self._create, ref, spec, progress, paused))

        result = self.put(found, (progress.uid, spec), write)
        for run in progress.runs[restoring.RUNS_WITH_THE_JOB :]:
            self.run(run, listed=True)
        return result

    def _create(self, ref: JobRef, spec: JobSpec, progress: Progress, paused: bool, draft: Draft) -> None:
        context = self.context
        over = context.table.get(Job, ref.key)
        if over and not over.expired(draft.now):
            if over.uid != progress.uid:
                raise WrongState("Someone has just created a job with this id. Repeat the restore.")
            return  # Restored by an earlier try whose reply was lost.
        closed = reads.closed_days(context, ref.namespace, spec.schedule)
        restoring.restore_job(
            draft, ref, spec, progress, paused=paused, over=over, excluded=closed, cut_off=self.cut_off
        )
        index = reads.cached(context, JobIndex(namespace=ref.namespace))
        draft.update_job(listed_in=index.partition_for(ref.id))

    def run(self, run: CarriedRun, *, listed: bool = False) -> Restored:
        context, ref = self.context, JobRef(self.namespace, run.job_id)

        def decide(draft: Draft) -> Restored:
            job = draft.found_job = reads.live_job(context, ref)
            if job is None or job.uid != run.job_uid:
                raise WrongState(f"Its job, {ref.id}, has not been restored. Put that right, and repeat.")
            if context.table.row(Run.key_of(ref, run.id)):
                return "unchanged"
            draft.check(job.key, job)
            restoring.restore_run(draft, run, self.cut_off, listed=listed)
            return "created"

        return transact(context, self.namespace, decide)
