"""What a backup says of a job beyond its document, and how another deployment carries on from there."""

from dataclasses import dataclass, replace
from typing import Final

from duly.core.decisions import attempts, edits, lifecycle, occurrence
from duly.core.decisions.draft import Draft
from duly.core.model.choices import Origin, RunState
from duly.core.model.delivery import Result
from duly.core.model.job import Job, JobRef
from duly.core.model.run import BY_MAINTENANCE, Attempt, Run
from duly.core.model.spec import JobSpec
from duly.core.schedule.calendars import ClosedDays, Moves
from duly.core.schedule.timeline import Timeline
from duly.core.storage.codec import stored
from duly.core.storage.rows import ABSENT

RUNS_WITH_THE_JOB: Final = 30
"""Each takes up to three of a transaction's 100 writes."""


@dataclass(frozen=True, kw_only=True)
class CarriedRun:
    """An unfinished run, without its timer, lease or hold. Names mean what they do in `Run`."""

    id: str
    job_id: str
    job_uid: str
    origin: Origin = "schedule"
    state: RunState = "pending"
    due_at: int
    fire_at: int
    last_due_at: int | None = None
    timeline: Timeline | None = None
    paced_until: int | None = None
    started_at: float | None = None
    attempts: tuple[Attempt, ...] = ()
    spent_attempts: int = 0
    redrives: int = 0
    uncertain: bool = False
    checkpoint: str | None = None
    next_attempt_at: float | None = None
    """None if it was only being held."""
    age: float | None = None
    """How much of its `max_age` it will have used by its next attempt."""


@dataclass(frozen=True, kw_only=True)
class Progress:
    """How far a job has got. Names mean what they do in `Job`."""

    uid: str
    version: int = 1
    anchor: int
    counted_from: int | None = None
    spent: int = stored(0, since=3)
    moves: Moves | None = None
    look_at: int | None = None
    next_due: int | None = None
    created_at: float
    created_by: str
    edited_at: float | None = None
    rescheduled_at: float | None = None
    declared: bool = stored(False, since=3)
    stopped: bool = False
    """Maintenance was on, so nothing from `next_due` on has run."""
    runs: tuple[CarriedRun, ...] = ()
    """Those that its overlap policy reckons with. They must be there before the job next fires."""


_OF_A_JOB: Final = [name for name in Progress.__dataclass_fields__ if name in Job.__dataclass_fields__]
_OF_A_RUN: Final = [name for name in CarriedRun.__dataclass_fields__ if name in Run.__dataclass_fields__]


def progress_of(job: Job, runs: list[Run], now: float, *, stopped: bool) -> Progress:
    own = {name: getattr(job, name) for name in _OF_A_JOB}
    return Progress(**own, stopped=stopped, runs=tuple(carried(run, now) for run in runs))


def carried(run: Run, now: float) -> CarriedRun:
    own = {name: getattr(run, name) for name in _OF_A_RUN}
    own["attempts"] = tuple(replace(attempt, lease_id="") for attempt in run.attempts)
    ages_until = (run.wake_at if run.parked else run.starts_at) or now
    age = None if run.round_started_at is None else round(ages_until - run.round_started_at, 3)
    return CarriedRun(**own, job_id=run.job.id, next_attempt_at=run.starts_at, age=age)


def restore_job(
    draft: Draft,
    ref: JobRef,
    spec: JobSpec,
    progress: Progress,
    *,
    paused: bool,
    over: Job | None,
    excluded: ClosedDays,
    cut_off: int | None,
) -> None:
    """`over` is an expired job that TTL has not yet removed. Before `cut_off`, anything may have run."""
    own = {name: getattr(progress, name) for name in _OF_A_JOB}
    revision = over.revision if over else ABSENT
    job = Job(namespace=ref.namespace, id=ref.id, spec=spec, paused=paused, revision=revision, **own)
    draft.found_job = job if paused else replace(job.under(excluded), look_at=None)
    edits.place_payload(draft, spec.payload)
    for run in progress.runs[:RUNS_WITH_THE_JOB]:
        restore_run(draft, run, cut_off, listed=True)
    if not paused and cut_off is not None:
        occurrence.skip_due(draft, "restored", _first_to_fire(draft.job, cut_off))
    elif not paused and progress.stopped:
        _catch_up(draft)
    draft.arm_job()


def restore_run(draft: Draft, carried: CarriedRun, cut_off: int | None, *, listed: bool) -> None:
    job, now = draft.job, draft.now
    wake = max(carried.next_attempt_at or now, now)
    run = Run(
        **{name: getattr(carried, name) for name in _OF_A_RUN},
        job=job.ref,
        epoch=job.epoch,
        opened_at=now,
        round_started_at=None if carried.age is None else round(wake - carried.age, 3),
    )
    if run.key in draft.taken:
        return
    if run.timeline:
        run = lifecycle.ending_at(run, run.last_due, run.timeline)
    if cut_off is not None and (carried.next_attempt_at or 0) < cut_off:
        _give_up(draft, run)
    elif run.state == "running":
        attempts.end(draft, run, Result("lost", detail="it was in flight when the backup was made"))
    else:
        draft.arm(run, wake)
    if listed:
        draft.update_job(unfinished=(*draft.job.unfinished, run.id))


def _give_up(draft: Draft, run: Run) -> None:
    if run.attempts:
        lifecycle.cancel(draft, run, "restored")
    else:
        lifecycle.finish(draft, run, "skipped", "restored")


def _first_to_fire(job: Job, time: float) -> int:
    """The due time from which occurrences fire at `time` or later."""
    return int(time) - (0 if job.next_due is None else job.fire_at(job.next_due) - job.next_due)


def _catch_up(draft: Draft) -> None:
    """A move leaves no gap: what came due in it runs, as under `missed: all`."""
    job = draft.job
    if job.next_due is None or job.fire_at(job.next_due) >= draft.now:
        return
    last = max(job.next_due, job.timeline.latest(_first_to_fire(job, draft.now)) or 0)
    if not job.spec.schedule.recurring:
        draft.update_job(excused_until=draft.now)
        return
    oldest = max(job.next_due, job.timeline.nth_latest(last, job.spec.catch_up_limit) or 0)
    if oldest > job.next_due:
        too_many = job.timeline.latest(oldest - 1) or job.next_due
        lifecycle.skip(draft, job.next_due, too_many, "missed", blocker=BY_MAINTENANCE)
    if run := lifecycle.open_run(draft, oldest, last, paced_until=last):
        draft.arm(run, draft.now)
    draft.update_job(next_due=job.timeline.after(last))
